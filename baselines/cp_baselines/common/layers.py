"""Layers that several baselines share."""

import torch
from torch import Tensor, nn

from cp_plugins.graph.operators import Operator
from cp_plugins.kernels.polynomial import polynomial
from cp_plugins.nn.layers import Linear


def power(operator: Operator, h: Tensor, steps: int) -> Tensor:
    """S^steps h, without forming the power."""
    if steps < 2:
        return operator @ h if steps else h
    return polynomial(operator, h, [0.0] * steps + [1.0])


class Convolution(Linear):
    """S^steps (x W) + b. The weights come first, so few columns are propagated."""

    def forward(self, x: Tensor | Operator, operator: Operator, steps: int = 1) -> Tensor:  # type: ignore[override]
        h = power(operator, self.project(x), steps)
        return h if self.bias is None else h.add_(self.bias)


class Attention(nn.Module):
    """Mixes two views of each node by a softmax over their scores."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = Linear(width, 1, bias=False)  # a bias would cancel in the softmax

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.lerp(second, first, self.score(first - second).sigmoid())
