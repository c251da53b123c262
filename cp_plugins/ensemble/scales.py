"""For each type of label, the scale on which answers are added up, and their loss."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from cp_plugins.graph.large import in_chunks, in_threads
from cp_plugins.nn.softmax import log_softmax

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the pooled scores of some rows to their mean loss, and its slope in each score."""

_FLOOR = 1e-5  # on a probability, so that no one candidate can veto a class
_IMAGINED = 2  # held-out labels of each class, so that a rare one's few are not weighted up wildly
_ROUNDED = 1e-4  # squared; below it, the absolute error is made smooth


def centred(logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Log probabilities over the prior, with a mean of 0 in each row."""
    scores = np.logaddexp(log_softmax(logits), np.log(_FLOOR)) - np.log(prior)
    return scores - scores.mean(1, keepdims=True)


class Scale:
    """``prior`` has the classes' shares, and means nothing to the other types of label."""

    caution = 0.04
    """A pull on each weight to its start that no number of labels removes: the target differs."""
    prior_labels = 4
    """The labels that a weight's start is worth."""
    averages = False
    """Set if weights must add up to 1."""
    cross_validates = False
    """Set if further folds are worth their time where the first is small."""

    def scores(self, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return logits

    def logits(self, scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return scores

    def loss(
        self, labels: np.ndarray, counts: np.ndarray, prior: np.ndarray, start: np.ndarray
    ) -> Loss:
        """Each label counts as often as ``counts`` says. ``start`` has the scores to improve on."""
        raise NotImplementedError

    def accuracy(self, logits: np.ndarray, labels: np.ndarray) -> float:
        raise NotImplementedError


class LogProbabilities(Scale):
    """For classes that exclude each other."""

    cross_validates = True

    def scores(self, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
        def some(rows: slice) -> np.ndarray:
            return centred(logits[rows], prior).astype(np.float32)

        return in_chunks(len(logits), some, in_threads)

    def logits(self, scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return scores + np.log(prior)

    def loss(
        self, labels: np.ndarray, counts: np.ndarray, prior: np.ndarray, start: np.ndarray
    ) -> Loss:
        """Cross-entropy, in which each class counts as its prior says."""
        counts = counts * (prior / (np.bincount(labels, counts, len(prior)) + _IMAGINED))[labels]
        shares = counts / counts.sum()
        rows = np.arange(len(labels))

        def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = log_softmax(scores + np.log(prior))
            slope = np.exp(log_p)
            slope[rows, labels] -= 1
            return -shares @ log_p[rows, labels], shares[:, None] * slope

        return loss

    def accuracy(self, logits: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean(logits.argmax(1) == labels))


class LogOdds(Scale):
    """For several labels a row, each of which is a decision of its own."""

    caution = 0.003

    def loss(
        self, labels: np.ndarray, counts: np.ndarray, prior: np.ndarray, start: np.ndarray
    ) -> Loss:
        shares = counts[:, None] / (counts.sum() * labels.shape[1])

        def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
            each = np.logaddexp(0, scores) - labels * scores
            return (shares * each).sum(), shares * (expit(scores) - labels)

        return loss

    def accuracy(self, logits: np.ndarray, labels: np.ndarray) -> float:
        return float(np.mean((logits > 0) == labels))


class Values(Scale):
    """For numbers, on the head's standard scale."""

    caution = 0.02
    prior_labels = 10
    averages = True

    def loss(
        self, labels: np.ndarray, counts: np.ndarray, prior: np.ndarray, start: np.ndarray
    ) -> Loss:
        """The absolute error, as a share of that at the start."""
        shares = counts / counts.sum()
        unit = max(shares @ np.abs(start[:, 0] - labels), 1e-9)

        def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
            gaps = (scores[:, 0] - labels) / unit
            sizes = np.sqrt(gaps**2 + _ROUNDED)
            return shares @ sizes, (shares * gaps / sizes / unit)[:, None]

        return loss
