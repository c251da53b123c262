"""Keeps values that only a few rows have out of saved models."""

import hashlib
from functools import lru_cache

import numpy as np

FEW = 5
"""A value is stored as it is only if at least this many rows have it."""
_MARK = "\0"  # no cell starts with it
_BYTES = 6  # enough that no two words of a table share a hash
_STEPS = 30  # a blurred quantile is off by at most this fraction of the way to the next


@lru_cache(maxsize=2**16)
def concealed(value: str) -> str:
    """Stands for a rare value. It can confirm a guess, but cannot be read."""
    raw = value.encode(errors="backslashreplace")
    return _MARK + hashlib.blake2b(raw, digest_size=_BYTES).hexdigest()


def shown(value: str) -> str:
    return "(a rare value)" if is_concealed(value) else value


def is_concealed(value: str) -> bool:
    return value.startswith(_MARK)


def blurred(quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Ascending quantiles, rounded a little finer than their spacing unless many rows have them."""
    distinct = np.unique(quantiles)
    gaps = np.diff(distinct)
    spacing = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    spacing = np.where(np.isinf(spacing), np.abs(distinct) + 1, spacing)
    ordered = np.sort(values)
    counts = np.searchsorted(ordered, distinct, "right") - np.searchsorted(ordered, distinct)
    step = 2.0 ** np.floor(np.log2(spacing / _STEPS))
    rounded = (np.floor(distinct / step) + 1 / np.e) * step  # which is no round number either
    return np.where(counts >= FEW, distinct, rounded)[np.searchsorted(distinct, quantiles)]
