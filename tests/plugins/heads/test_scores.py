import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve, roc_auc_score

from cp_plugins.heads.labels.scores import average_precision, f1_scores, precision_recall, roc_auc


@pytest.mark.parametrize("shape", [(1,), (5,), (200,), (9, 1), (2, 6), (200, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_f1_is_scikit_learns(shape, seed):
    values = [0, 2, 3, 7] if len(shape) == 1 else [0, 0, 0, 1]
    truth, predicted = np.random.default_rng(seed).choice(values, (2, *shape))
    expected = {
        f"{mean}_f1": 100 * f1_score(truth, predicted, average=mean, zero_division=0)
        for mean in ("macro", "micro")
    }
    assert f1_scores(truth, predicted) == pytest.approx(expected)


@pytest.mark.parametrize("digits", [0, 1, 6])
def test_ranking_scores_are_scikit_learns_with_ties_too(digits):
    rng = np.random.default_rng(0)
    members = rng.random(300) < 0.2
    scores = (members + rng.normal(size=300)).round(digits)
    assert roc_auc(members, scores) == pytest.approx(100 * roc_auc_score(members, scores))
    expected = 100 * average_precision_score(members, scores)
    assert average_precision(members, scores) == pytest.approx(expected)
    curve = precision_recall_curve(members, scores)[:2]
    np.testing.assert_allclose(precision_recall(members, scores), curve)
