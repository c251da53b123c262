"""Releases up to 0.2 held a number as a whole one: its 64 bits without the last, or -1 for none."""

import numpy as np


def as_whole_numbers(labels: np.ndarray) -> np.ndarray:
    """The form in which labels are hashed, so that stored runs and checkpoints keep their keys."""
    if labels.dtype.kind != "f":
        return labels
    bits = np.ascontiguousarray(labels, np.float64).view(np.uint64) >> np.uint64(1)
    return np.where(np.isnan(labels), -1, bits.astype(np.int64))


def as_values(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, np.nan, (codes << 1).view(np.float64))
