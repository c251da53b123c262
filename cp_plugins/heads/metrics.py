"""The scores that a suite can ask for beside a head's own."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score


def _indicators(truth: np.ndarray, classes: int) -> np.ndarray:
    return truth > 0 if truth.ndim > 1 else truth[:, None] == np.arange(classes)


def auc(truth: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Over the classes that some rows have and others lack."""
    columns = zip(_indicators(truth, probabilities.shape[1]).T, probabilities.T, strict=False)
    areas = [roc_auc_score(has, p) for has, p in columns if has.any() and not has.all()]
    return 100 * float(np.mean(areas)) if areas else None


def average_precision(truth: np.ndarray, probabilities: np.ndarray) -> float | None:
    members = _indicators(truth, probabilities.shape[1]).T
    classes = [k for k, has in enumerate(members) if has.any() and not has.all()]
    if len(members) == 2 and truth.ndim == 1:
        classes = sorted(classes, key=lambda k: members[k].sum())[:1]
    areas = [average_precision_score(members[k], probabilities[:, k]) for k in classes]
    return 100 * float(np.mean(areas)) if areas else None


def top_k(truth: np.ndarray, probabilities: np.ndarray, label_sets: np.ndarray | None) -> float:
    """Each row predicts as many labels as it truly has, so precision, recall and F1 are equal."""
    classes = probabilities.shape[1]
    sets = _indicators(truth if label_sets is None else label_sets, max(classes, truth.max() + 1))
    places = np.argsort(np.argsort(-probabilities, axis=1, kind="stable"), axis=1)
    predicted = places < sets.sum(1, keepdims=True)
    return 100 * float((predicted & sets[:, :classes]).sum() / sets.sum())
