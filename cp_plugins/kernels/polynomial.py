"""Σ c_k S^k x, in memory that does not grow with the degree. Every linear backbone is one.

The adjoint is the same polynomial in Sᵀ, so the backward pass needs no stored iterates.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cp_plugins.kernels import sparse, tiles
from cp_plugins.kernels.buffers import scratch
from cp_plugins.kernels.operands import Matrix
from cp_plugins.kernels.rows import LANES
from cp_plugins.kernels.runtime import BLOCK, fused


def polynomial(operator: Matrix, x: Tensor, coefficients: Tensor | Sequence[float]) -> Tensor:
    """Apply the filter with these coefficients, lowest power first. They may be learnable."""
    operator.check(x)
    return _Polynomial.apply(x, coefficients, operator)


def _horner(operator: Matrix, x: Tensor, coefficients: Any) -> Tensor:
    if len(coefficients) == 1:
        return coefficients[0] * x
    if not fused(x):
        h = coefficients[-1] * x
        for k in range(len(coefficients) - 2, -1, -1):
            h = operator.product(h) + coefficients[k] * x
        return h
    if len(x) <= tiles.MAX_ROWS:
        out, weights = scratch(x), torch.as_tensor(coefficients, dtype=x.dtype, device=x.device)
        tiles.horner(*operator.by_degree(square=True), x, weights, out)
        return out
    *lower, scale = (float(c) for c in coefficients)
    h, buffers = x, (scratch(x), scratch(x))
    for k, weight in enumerate(reversed(lower)):
        sparse.step(*operator.arrays, h, scale, x, weight, buffers[k % 2])
        h, scale = buffers[k % 2], 1.0
    return h


def _series(operator: Matrix, grad: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Σ w_k S^k grad and every ⟨S^k grad, x⟩, from one sweep over the powers."""
    if fused(x) and len(x) <= tiles.MAX_ROWS:
        out, parts = scratch(x), x.new_empty(-(-x.shape[1] // LANES), len(weights))
        tiles.series(*operator.by_degree(square=True), grad, weights.to(x.dtype), x, out, parts)
        return out, parts.sum(0)
    power, series = grad, weights[0] * grad
    dots = [torch.dot(grad.flatten(), x.flatten())]
    if fused(x):
        buffers, parts = (scratch(x), scratch(x)), scratch(x, -(-len(x) // BLOCK))
        for k, weight in enumerate(weights[1:].tolist()):
            sparse.power_step(*operator.arrays, power, weight, x, buffers[k % 2], series, parts)
            power = buffers[k % 2]
            dots.append(parts.sum())
    else:
        for weight in weights[1:]:
            power = operator.product(power)
            series += weight * power
            dots.append(torch.dot(power.flatten(), x.flatten()))
    return series, torch.stack(dots)


class _Polynomial(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, coefficients: Any, operator: Matrix) -> Tensor:
        ctx.operator = operator
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(x, coefficients)
        else:
            ctx.coefficients = coefficients
        return _horner(operator, x.contiguous(), coefficients)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        grad = grad.contiguous()
        if torch.is_grad_enabled():  # for a second derivative
            return _Polynomial.recorded(ctx, grad)
        if ctx.needs_input_grad[1]:
            x, coefficients = ctx.saved_tensors
            return *_series(ctx.operator.T, grad, x.contiguous(), coefficients), None
        return _horner(ctx.operator.T, grad, ctx.coefficients), None, None

    @staticmethod
    def recorded(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        """The same as ``backward``, in steps that autograd can follow."""
        if not ctx.needs_input_grad[1]:
            return polynomial(ctx.operator.T, grad, ctx.coefficients), None, None
        x, coefficients = ctx.saved_tensors
        powers = [grad]
        for _ in coefficients[1:]:
            powers.append(ctx.operator.T @ powers[-1])
        stacked = torch.stack(powers)
        series = torch.tensordot(coefficients.to(grad.dtype), stacked, 1)
        return series, (stacked * x).sum((1, 2)), None
