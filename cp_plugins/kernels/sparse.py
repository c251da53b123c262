"""Sparse products, alone and fused with the rest of a propagation step.

Arguments are NumPy arrays; ``indptr``, ``indices`` and ``values`` are a CSR matrix S.
"""

from typing import Any

import numpy as np
from numba import prange

from cp_plugins.kernels.rows import expect, gather
from cp_plugins.kernels.runtime import BLOCK, kernel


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
