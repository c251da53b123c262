"""Shifts logits to given class shares."""

import numpy as np
from scipy.special import softmax

_ROWS = 20_000


def offsets(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What must be added to each class's logit for the mean probabilities to be ``shares``."""
    p, factors = softmax(logits[:: 1 + len(logits) // _ROWS], axis=1) + 1e-12, np.ones(len(shares))
    for _ in range(100):
        factors *= shares * len(p) / (factors * (p.T @ (1 / (p @ factors))))
    return np.log(factors) - np.log(factors).mean()
