"""Sparse products on graphs small enough that 16 columns of all nodes fit a core's cache.

A thread takes one such tile through every step, so main memory is read and written once. Rows
are visited by degree, which keeps the inner loop's branch predictable. ``place`` gives each
node's position in that order, and the CSR arrays are renumbered to match.
"""

from typing import Any

import numpy as np
from numba import prange

from cp_plugins.kernels.rows import LANES, expect_tile, gather_tile
from cp_plugins.kernels.runtime import compiled, kernel

MAX_ROWS = 2**15


@compiled
def _tiles(count: int, rows: int, like: Any) -> Any:
    raw = np.empty((count * rows + 1) * LANES, like.dtype)
    start = np.int64(64 - raw.ctypes.data % 64) % 64 // raw.itemsize
    return raw[start : start + count * rows * LANES].reshape(count, rows, LANES)


@compiled
def _pack(x: Any, place: Any, tile: int, out: Any) -> None:
    first = tile * LANES
    lanes = min(LANES, x.shape[1] - first)
    if lanes < LANES:
        out[:] = 0
    for i in range(len(x)):
        expect_tile(x, i, first)
        row = np.uint64(place[i])
        for c in range(np.uint64(lanes)):
            out[row, c] = x[i, np.uint64(first) + c]


@compiled
def _unpack(h: Any, place: Any, tile: int, out: Any) -> None:
    first = tile * LANES
    lanes = min(LANES, out.shape[1] - first)
    for i in range(len(out)):
        expect_tile(out, i, first)
        row = np.uint64(place[i])
        for c in range(np.uint64(lanes)):
            out[i, np.uint64(first) + c] = h[row, c]


@compiled
def _step(indptr: Any, indices: Any, values: Any, h: Any, weight: Any, x: Any, out: Any) -> None:
    stride = 1 if weight != 0 else 0  # with a weight of 0, one row of x will do
    for i in range(len(out)):
        gather_tile(indptr[i], indptr[i + 1], indices, values, h, weight, x, i * stride, out, i)


@compiled
def _scale(weight: Any, h: Any, out: Any) -> None:
    flat, total = h.reshape(-1), out.reshape(-1)
    for p in range(len(flat)):
        total[p] = weight * flat[p]


@kernel
def product(indptr: Any, indices: Any, values: Any, place: Any, h: Any, out: Any) -> None:
    """out = S h, where only the rows of S are renumbered."""
    for tile in prange((h.shape[1] + LANES - 1) // LANES):
        packed, result = _tiles(1, len(h), h)[0], _tiles(1, len(out), h)[0]
        _pack(h, np.arange(len(h)), tile, packed)
        _step(indptr, indices, values, packed, h.dtype.type(0), packed, result)
        _unpack(result, place, tile, out)


@kernel
def horner(
    indptr: Any, indices: Any, values: Any, place: Any, x: Any, weights: Any, out: Any
) -> None:
    """out = Σ weights[k] S^k x."""
    for tile in prange((x.shape[1] + LANES - 1) // LANES):
        work = _tiles(3, len(x), x)
        _pack(x, place, tile, work[2])
        degree = len(weights) - 1
        _scale(weights[degree], work[2], work[degree % 2])
        for k in range(degree - 1, -1, -1):
            _step(indptr, indices, values, work[(k + 1) % 2], weights[k], work[2], work[k % 2])
        _unpack(work[0], place, tile, out)


@compiled
def _add_and_dot(weight: Any, h: Any, x: Any, out: Any) -> Any:
    """out += weight · h, and ⟨h, x⟩ from the same sweep."""
    flat, other, total, dot = h.reshape(-1), x.reshape(-1), out.reshape(-1), h.dtype.type(0)
    for p in range(len(flat)):
        value = flat[p]
        total[p] += weight * value
        dot += value * other[p]
    return dot


@kernel
def series(
    indptr: Any,
    indices: Any,
    values: Any,
    place: Any,
    g: Any,
    weights: Any,
    x: Any,
    out: Any,
    dots: Any,
) -> None:
    """out = Σ weights[k] S^k g; dots[tile, k] = that tile's part of ⟨S^k g, x⟩."""
    for tile in prange((x.shape[1] + LANES - 1) // LANES):
        work = _tiles(4, len(x), x)
        _pack(g, place, tile, work[0])
        _pack(x, place, tile, work[2])
        work[3] = 0
        for k in range(len(weights)):
            power = work[k % 2]
            if k:
                _step(indptr, indices, values, work[(k + 1) % 2], x.dtype.type(0), work[2], power)
            dots[tile, k] = _add_and_dot(weights[k], power, work[2], work[3])
        _unpack(work[3], place, tile, out)
