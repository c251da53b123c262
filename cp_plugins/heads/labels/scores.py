"""The scores that ``predict`` prints, without scikit-learn, whose import takes longer than it."""

import numpy as np


def _counts(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's correct predictions, and its true and predicted members together."""
    if truth.ndim > 1 and truth.shape[1] > 1:
        truth, predicted = truth > 0, predicted > 0
        return (truth & predicted).sum(0), truth.sum(0) + predicted.sum(0)
    present, codes = np.unique(np.append(truth, predicted), return_inverse=True)
    truth, predicted = np.split(codes, [len(truth)])
    return np.bincount(truth[truth == predicted], minlength=len(present)), np.bincount(codes)


def f1_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """In percent, over the classes that occur or, with several labels a row, over all columns."""
    hits, members = _counts(np.asarray(truth), np.asarray(predicted))
    return {
        "macro_f1": 100 * float(np.mean(2 * hits / np.maximum(members, 1))),
        "micro_f1": 100 * float(2 * hits.sum() / max(members.sum(), 1)),
    }


def roc_auc(members: np.ndarray, scores: np.ndarray) -> float:
    """In percent: the pairs of a member and another row that are in order. A tie counts half."""
    own, others = np.sort(scores[members]), np.sort(scores[~members])
    below, not_above = np.searchsorted(others, own), np.searchsorted(others, own, "right")
    return 50 * float(np.mean(below + not_above)) / len(others)


def precision_recall(members: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows at or above each distinct score, from the lowest up, and then of no rows."""
    levels, counts = np.unique(scores, return_counts=True)
    hits = members.sum() - np.searchsorted(np.sort(scores[members]), levels)
    return np.append(hits / counts[::-1].cumsum()[::-1], 1), np.append(hits / hits[0], 0)


def average_precision(members: np.ndarray, scores: np.ndarray) -> float:
    """In percent: each precision, weighted by the recall that it adds."""
    precision, recall = precision_recall(members, scores)
    return 100 * float(-np.diff(recall) @ precision[:-1])
