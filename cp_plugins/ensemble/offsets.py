"""Shifts logits to given class shares."""

import numpy as np

from cp_plugins.nn.softmax import softmax

_ROWS = 20_000  # plenty for a mean
_ITERATIONS = 100  # of proportional fitting, which has settled long before
_HALF_RELIABLE = 30  # rows, whose bias is as likely chance as not


def offsets(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What must be added to each class's logit for the mean probabilities to be ``shares``."""
    p = softmax(logits[:: 1 + len(logits) // _ROWS]) + 1e-12
    factors = np.ones(len(shares))
    for _ in range(_ITERATIONS):
        factors *= shares * len(p) / (factors * (p.T @ (1 / (p @ factors))))
    return np.log(factors) - np.log(factors).mean()


def reliability(rows: int) -> float:
    """From 0 to 1: how much of a correction that this many rows suggest is applied."""
    return rows / (rows + _HALF_RELIABLE)


def debiasing(scores: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    """The offsets that remove the bias that a shift gives these scores, times ``strength``."""
    if not strength:
        return np.zeros(len(shares))
    return strength * offsets(scores + np.log(shares), shares)
