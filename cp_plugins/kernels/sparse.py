"""Sparse products, alone and fused with the rest of a propagation step.

Arguments are NumPy arrays; ``indptr``, ``indices`` and ``values`` are a CSR matrix S.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import prange

from cp_plugins.kernels.rows import expect, gather
from cp_plugins.kernels.runtime import BLOCK, compiled, kernel


@kernel
def step(
    indptr: Any, indices: Any, values: Any, h: Any, scale: float, x: Any, weight: float, out: Any
) -> None:
    """out = scale · S h + weight · x. With a weight of 0, x is not read."""
    rows, width = out.shape
    a, b = out.dtype.type(scale), out.dtype.type(weight)
    for block in prange((rows + BLOCK - 1) // BLOCK):
        total = np.empty(width, out.dtype)
        for i in range(block * BLOCK, min(rows, (block + 1) * BLOCK)):
            expect(out, i)
            gather(indptr[i], indptr[i + 1], indices, values, h, total)
            if weight == 0:
                for c in range(width):
                    out[i, c] = a * total[c]
            else:
                expect(x, i)
                for c in range(width):
                    out[i, c] = a * total[c] + b * x[i, c]


@kernel
def power_step(
    indptr: Any,
    indices: Any,
    values: Any,
    power: Any,
    weight: float,
    x: Any,
    out: Any,
    series: Any,
    dots: Any,
) -> None:
    """out = S power; series += weight · out; dots[block] = that block's part of ⟨out, x⟩."""
    rows, width = out.shape
    b = out.dtype.type(weight)
    for block in prange((rows + BLOCK - 1) // BLOCK):
        total = np.empty(width, out.dtype)
        dots[block] = 0
        for i in range(block * BLOCK, min(rows, (block + 1) * BLOCK)):
            gather(indptr[i], indptr[i + 1], indices, values, power, total)
            dot = out.dtype.type(0)
            for c in range(width):
                out[i, c] = total[c]
                series[i, c] += b * total[c]
                dot += total[c] * x[i, c]
            dots[block] += dot


@partial(compiled, nogil=True)
def scatter(indptr: Any, indices: Any, values: Any, h: Any, out: Any) -> None:
    """out += Sᵀ h, for an S that serves once, and so is not worth transposing."""
    for i in range(len(h)):
        for entry in range(indptr[i], indptr[i + 1]):
            row, value = out[indices[entry]], values[entry]
            for c in range(len(row)):
                row[c] += value * h[i, c]


@partial(compiled, nogil=True)
def submatrix(indptr: Any, indices: Any, values: Any, rows: Any) -> Any:
    """S[rows][:, rows] as a dense array."""
    places, out = np.full(len(indptr), -1, np.int32), np.zeros((len(rows), len(rows)))
    places[rows] = np.arange(len(rows))
    for i, row in enumerate(rows):
        for entry in range(indptr[row], indptr[row + 1]):
            if places[indices[entry]] >= 0:
                out[i, places[indices[entry]]] = values[entry]
    return out
