from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fits import METHODS, REGISTRY, TINY, tiny
from helpers import normal
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score

from cp_plugins import ConfigError, Graph, GraphAdapter, LabelledGraph
from cp_plugins.selection import rules


def evidence(logits=None, target=None, source=None, **more):
    return SimpleNamespace(
        logits=lambda domain: logits,
        embedding={"source": source, "target": target}.get,
        graph=lambda domain: SimpleNamespace(num_nodes=len(logits)),
        of_target=lambda values: values,
        target_rows=None,
        **more,
    )


def test_infomax_and_nuclear_norm():
    logits = normal(50, 4)
    p = softmax(logits.numpy(), axis=1)
    assert rules.infomax(evidence(logits)) == pytest.approx(
        entropy(p.mean(0)) - entropy(p, axis=1).mean()
    )
    assert rules.nuclear_norm(evidence(logits)) == pytest.approx(
        np.linalg.norm(p, "nuc") / np.sqrt(200)
    )


def test_cluster_agreement_at_100_000_nodes():
    classes = torch.arange(100_000) % 3
    points = 10 * torch.eye(3)[classes] + normal(100_000, 3)
    assert rules.cluster_agreement(evidence(points.roll(1, 1), points)) == pytest.approx(1)
    assert rules.cluster_agreement(evidence(normal(100_000, 3, seed=1), points)) == pytest.approx(
        0, abs=0.01
    )
    assert rules.cluster_agreement(evidence(torch.zeros(100_000, 3), points)) == 0


def test_weighted_validation_estimates_the_targets_accuracy_at_100_000_nodes():
    source, target = normal(100_000, 2), normal(100_000, 2, seed=1) + torch.tensor([1.0, 0])
    seen = evidence(
        None,
        target,
        source,
        held_out=torch.arange(20_000),
        correct=lambda: (source[:20_000, 0] > 0).float(),
    )
    assert rules.weighted_validation(seen) == pytest.approx(
        (target[:, 0] > 0).numpy().mean(), abs=0.05
    )


def test_ensemble_agreement():
    first = np.array([[0.9, 0.1], [0.4, 0.6], [0.4, 0.6]])
    second = np.array([[0.4, 0.6], [0.9, 0.1], [0.3, 0.7]])
    third = np.array([[0.2, 0.8], [0.1, 0.9], [0.6, 0.4]])
    # The mean of the four is (0.6, 0.45, 0.425) for class 0, so the vote is 0, 1, 1.
    scores = rules.ensemble_agreement([first, second, first, third])
    assert scores == pytest.approx([1, 1 / 3, 1, 1 / 3])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_every_rule_with_every_method(method):
    source, target = TINY
    for rule in REGISTRY.names("rule"):
        model = tiny(method, eval_every=1).set_params(select=rule)
        seen = [
            model.fit(source, t).history_.scores
            for t in (target, LabelledGraph(target.graph, 1 - target.y))
        ]
        assert np.isfinite(seen).all()
        assert model.oracle_ == (rule == "oracle")
        expected = 1 - np.array(seen[0]) if rule == "oracle" else seen[0]
        np.testing.assert_allclose(seen[1], expected, atol=1e-6)


def test_a_rule_that_looks_at_the_target_needs_one():
    with pytest.raises(ConfigError, match="infomax needs a target"):
        GraphAdapter(select="infomax").fit(TINY[0])


def guarded(logits, points, ends=None, accuracy=1.0):
    seen = evidence(logits, points, correct=lambda: torch.tensor([accuracy]))
    seen.graph = lambda domain: Graph(points, ends)
    return rules.guarded_agreement(seen)


CLASSES = torch.arange(300) % 3
POINTS = 10 * torch.eye(3)[CLASSES] + normal(300, 3)


def test_the_guard_trades_a_point_of_validation_for_about_a_tenth_of_the_score():
    whole, less = (guarded(POINTS, POINTS, accuracy=a) for a in (0.86, 0.85))
    assert whole == pytest.approx(0.8**0.5 * 0.86**8)
    assert less / whole == pytest.approx(0.91, abs=0.005)


@pytest.mark.parametrize("wrong", [0, 3, 60])
def test_the_guard_counts_cluster_agreement_up_to_its_ceiling(wrong):
    predicted = torch.where(torch.arange(300) < wrong, (CLASSES + 1) % 3, CLASSES)
    agreement = adjusted_mutual_info_score(predicted, CLASSES)
    assert (agreement < 0.8) == (wrong == 60)
    assert guarded(torch.eye(3)[predicted], POINTS) == pytest.approx(min(agreement, 0.8) ** 0.5)


@pytest.mark.parametrize(("steps", "gain"), [([3], 3), ([1], 1.5), ([1, 3, 1], 1)])
def test_the_guard_rewards_classes_that_the_edges_bear_out(steps, gain):
    starts = np.arange(0, 300, dtype=np.int64)
    ends = np.hstack([[starts, (starts + step + 3 * n) % 300] for n, step in enumerate(steps)])
    both = CLASSES.numpy()[np.hstack([ends, ends[::-1]])]
    measured = guarded(POINTS, POINTS, ends) / guarded(POINTS, POINTS)
    assert measured == pytest.approx(np.exp(mutual_info_score(*both)))
    assert measured == pytest.approx(gain)
