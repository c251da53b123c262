"""Where one class is sought, such as fraud: how well the rows are ordered by its probability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from cp_benchmark.data.readers.cells import folded
from cp_plugins.errors import ConfigError, unknown

RARE = 0.2
"""Of two classes, one with under this share of the source's labels is sought by itself."""
_POINTS = 100  # of a curve


def named_class(positive: object, classes: Sequence[str]) -> int:
    name = str(positive)
    alike = [k for k, own in enumerate(classes) if folded(own) == folded(name)]
    if name not in classes and len(alike) != 1:
        raise ConfigError(f"--positive: {unknown('class', name, classes)}")
    return classes.index(name) if name in classes else alike[0]


def sought(
    classes: Sequence[str], shares: Mapping[str, float], positive: object, budget: int | None
) -> int | None:
    """The class to rank by, if any."""
    if positive is not None:
        return named_class(positive, classes)
    if len(classes) == len(shares) == 2:
        rarer = min(shares, key=shares.__getitem__)
        if budget or shares[rarer] < RARE:
            return classes.index(rarer)
    elif budget:
        raise ConfigError("--budget needs --positive, to say which class is sought")
    return None


def likeliest(scores: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def measured(is_positive: np.ndarray, scores: np.ndarray, share: float) -> dict[str, Any] | None:
    """In percent. Precision and recall are those of the likeliest ``share`` of these rows."""
    is_positive = np.asarray(is_positive, bool)
    if not is_positive.any() or is_positive.all():
        return None
    count = int(np.clip(round(share * len(scores)), 1, len(scores)))
    hits = is_positive[likeliest(scores, np.arange(len(scores)), count)].sum()
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    places = np.unique(np.linspace(0, len(recall) - 2, _POINTS).astype(int))
    by_recall = np.searchsorted(-recall[:-1], -np.linspace(0, 1, _POINTS), "right") - 1
    places = np.union1d(places, by_recall)
    return {
        "rows": len(scores),
        "chance": 100 * float(is_positive.mean()),
        "average_precision": 100 * float(average_precision_score(is_positive, scores)),
        "roc_auc": 100 * float(roc_auc_score(is_positive, scores)),
        "first": count,
        "precision": 100 * float(hits / count),
        "recall": 100 * float(hits / is_positive.sum()),
        "curve": (100 * np.array([recall, precision])[:, places]).round(1).tolist(),
    }


def of_target(
    truth: np.ndarray | None, probabilities: np.ndarray, positive: int, share: float
) -> dict[str, Any] | None:
    if truth is None or not len(truth):
        return None
    rows = truth >= 0
    return measured(truth[rows] == positive, probabilities[rows, positive], share)
