"""Rows as points, dense or sparse. Predicting needs these, and must not load scikit-learn."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def _squared_lengths(x: Any) -> np.ndarray:
    if not sp.issparse(x):
        return np.einsum("ij,ij->i", x, x)
    x = sp.csr_array(x)
    return np.bincount(np.arange(x.shape[0]).repeat(np.diff(x.indptr)), x.data**2, x.shape[0])


def unit_rows(x: Any) -> Any:
    """Each row at length 1. One that is zero, or only rounding error, stays as it is."""
    x = x if x.dtype.kind == "f" else x.astype(float)
    lengths = np.sqrt(_squared_lengths(x))
    lengths[lengths < 10 * np.finfo(lengths.dtype).eps] = 1
    if not sp.issparse(x):
        return x / lengths[:, None]
    x = sp.csr_array(x, copy=True)
    x.data /= lengths.repeat(np.diff(x.indptr))
    return x


def squared_distances(points: Any, centres: np.ndarray) -> np.ndarray:
    """Points × centres, in double precision. The centres are dense."""
    points, centres = points.astype(float), centres.astype(float)
    lengths = _squared_lengths(points)[:, None] + _squared_lengths(centres)
    return (lengths - 2 * (points @ centres.T)).clip(0)
