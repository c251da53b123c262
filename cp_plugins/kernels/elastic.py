"""One pass of ElasticGNN (Eq. 15) as three sweeps a step, and its adjoint.

With G = ΔᵀZ kept from the step before, a forward step is

    predict   H̄ = γX + (1-γ)ÂH - γG
    ascend    Z = project(Z + βΔH̄)
    correct   H = H̄ - γ(ΔᵀZ - G),  G = ΔᵀZ

The adjoint has the same shape. With B the gradient of the unprojected Z, and Q = ΔᵀB:

    descend   B = J(B - γΔW)
    correct   Y' = W + β(ΔᵀB - Q),  Q = ΔᵀB,  X' += γY'
    predict   W = (1-γ)ÂY' + βQ

J, the projection's Jacobian, is the identity inside the ball. So the tape holds only the rows
that were clipped, packed at the start of their block, and the rest of it is never touched.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from cp_plugins.kernels.buffers import scratch
from cp_plugins.kernels.operands import Edges
from cp_plugins.kernels.rows import expect, gather
from cp_plugins.kernels.runtime import BLOCK, kernel

_EDGE_BLOCK = 16 * BLOCK


@kernel
def _predict(
    indptr: Any,
    indices: Any,
    values: Any,
    h: Any,
    gamma: float,
    x: Any,
    g: Any,
    g_weight: float,
    adjoint: bool,
    out: Any,
) -> None:
    """out = (1-γ)Âh + g_weight·g + γx. The adjoint adds γh to x instead of reading it."""
    rows, width = out.shape
    real = out.dtype.type
    a, b, d = real(1 - gamma), real(gamma), real(g_weight)
    for block in prange((rows + BLOCK - 1) // BLOCK):
        total = np.empty(width, out.dtype)
        for i in range(block * BLOCK, min(rows, (block + 1) * BLOCK)):
            expect(x, i)
            expect(g, i)
            expect(out, i)
            gather(indptr[i], indptr[i + 1], indices, values, h, total)
            if adjoint:
                for c in range(width):
                    out[i, c] = a * total[c] + d * g[i, c]
                    x[i, c] += b * h[i, c]
            else:
                for c in range(width):
                    out[i, c] = a * total[c] + d * g[i, c] + b * x[i, c]


@kernel
def _correct(indptr: Any, indices: Any, values: Any, z: Any, weight: float, g: Any, h: Any) -> None:
    """h += weight·(Δᵀz - g), then g = Δᵀz."""
    rows, width = h.shape
    a = h.dtype.type(weight)
    for block in prange((rows + BLOCK - 1) // BLOCK):
        total = np.empty(width, h.dtype)
        for i in range(block * BLOCK, min(rows, (block + 1) * BLOCK)):
            expect(h, i)
            expect(g, i)
            gather(indptr[i], indptr[i + 1], indices, values, z, total)
            for c in range(width):
                h[i, c] += a * (total[c] - g[i, c])
                g[i, c] = total[c]


@kernel
def _ascend(
    ends: Any, values: Any, h: Any, beta: float, radius: float, z: Any, scales: Any, tape: Any
) -> None:
    """z = project(z + βΔh). Writes each row's scale and, if there is a tape, the clipped rows."""
    edges, width = z.shape
    real = z.dtype.type
    b = real(beta)
    for block in prange((edges + _EDGE_BLOCK - 1) // _EDGE_BLOCK):
        total = np.empty(width, z.dtype)
        slot = np.int64(block) * _EDGE_BLOCK
        for e in range(block * _EDGE_BLOCK, min(edges, (block + 1) * _EDGE_BLOCK)):
            expect(z, e)
            gather(2 * e, 2 * e + 2, ends, values, h, total)
            square = real(0)
            for c in range(width):
                value = z[e, c] + b * total[c]
                z[e, c] = value
                square += value * value
            scale = real(radius / np.sqrt(square)) if square > radius * radius else real(1)
            scales[e] = scale
            if scale < 1:
                for c in range(width):
                    z[e, c] *= scale
                if len(tape):
                    expect(tape, slot)
                    for c in range(width):
                        tape[slot, c] = z[e, c]
                    slot += 1


@kernel
def _descend(
    ends: Any, values: Any, w: Any, gamma: float, radius: float, b: Any, scales: Any, tape: Any
) -> None:
    """b = J(b - γΔw), where a clipped row z has J = scale·(I - zzᵀ/radius²)."""
    edges, width = b.shape
    real = b.dtype.type
    a = real(gamma)
    for block in prange((edges + _EDGE_BLOCK - 1) // _EDGE_BLOCK):
        total = np.empty(width, b.dtype)
        slot = np.int64(block) * _EDGE_BLOCK
        for e in range(block * _EDGE_BLOCK, min(edges, (block + 1) * _EDGE_BLOCK)):
            expect(b, e)
            gather(2 * e, 2 * e + 2, ends, values, w, total)
            for c in range(width):
                b[e, c] -= a * total[c]
            scale = scales[e]
            if scale < 1:
                expect(tape, slot)
                along = real(0)
                for c in range(width):
                    along += b[e, c] * tape[slot, c]
                along = real(along / (radius * radius))
                for c in range(width):
                    b[e, c] = scale * (b[e, c] - along * tape[slot, c])
                slot += 1


def _take(h: Tensor, rows: Tensor) -> Tensor:
    return torch.index_select(h.detach(), 0, rows, out=scratch(h))


def _solve(
    x: Tensor, graph: Edges, steps: int, gamma: float, radius: float, taped: bool
) -> tuple[Tensor, Tensor, Tensor]:
    edges, width = graph.num_edges, x.shape[1]
    order, place, graph = graph.clustered
    delta, x = graph.incidence, _take(x, order)
    g, z = scratch(x).zero_(), scratch(x, edges, width).zero_()
    scales, tape = scratch(x, steps, edges), scratch(x, steps, edges if taped else 0, width)
    h, buffers = x, (scratch(x), scratch(x))
    for k in range(steps):
        _predict(*graph.adjacency.arrays, h, gamma, x, g, -gamma, False, buffers[k % 2])
        h = buffers[k % 2]
        _ascend(delta.indices, delta.values, h, 0.5 / gamma, radius, z, scales[k], tape[k])
        _correct(*delta.T.arrays, z, -gamma, g, h)
    return _take(h, place), scales, tape


class ElasticPass(torch.autograd.Function):
    """K steps from Z = 0. With ``recompute``, the tape exists only during the backward pass.

    ``plain`` is the same in torch, which gives second derivatives.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        graph: Edges,
        steps: int,
        gamma: float,
        radius: float,
        recompute: bool,
        plain: Callable[[Tensor, Any], Tensor],
    ) -> Tensor:
        ctx.problem, ctx.recompute, ctx.plain = (graph, steps, gamma, radius), recompute, plain
        h, scales, tape = _solve(x, graph, steps, gamma, radius, taped=not recompute)
        ctx.save_for_backward(x, *(() if recompute else (scales, tape)))
        return h

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph, steps, gamma, radius = ctx.problem
        x, *saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *torch.autograd.grad(ctx.plain(x, graph), x, grad, create_graph=True), *[
                None
            ] * 6
        if ctx.recompute:
            _, *saved = _solve(x, graph, steps, gamma, radius, taped=True)
        scales, tape = saved
        order, place, graph = graph.clustered
        delta, beta = graph.incidence, 0.5 / gamma
        w, spare = _take(grad, order), scratch(grad)
        q, grad_x = scratch(grad).zero_(), scratch(grad).zero_()
        b = scratch(grad, graph.num_edges, grad.shape[1]).zero_()
        for k in reversed(range(steps)):
            _descend(delta.indices, delta.values, w, gamma, radius, b, scales[k], tape[k])
            _correct(*delta.T.arrays, b, beta, q, w)
            # The first step starts from H = X and a constant Z, so nothing flows on through Q.
            _predict(*graph.adjacency.arrays, w, gamma, grad_x, q, beta if k else 0.0, True, spare)
            w, spare = spare, w
        return _take(grad_x.add_(w), place), *[None] * 6
