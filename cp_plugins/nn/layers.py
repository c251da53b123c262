"""Small building blocks that accept sparse and dense inputs alike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from cp_plugins.graph.operators import Operator


class Linear(nn.Module):
    """x W + b, with Glorot weights and a zero bias. ``x`` may be sparse."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias: Any = nn.Parameter(torch.zeros(outputs)) if bias else None

    def project(self, x: Tensor | Operator) -> Tensor:
        """x W, for when something comes between the weights and the bias."""
        return x @ self.weight

    def forward(self, x: Tensor | Operator) -> Tensor:
        h = self.project(x)
        return h if self.bias is None else h.add_(self.bias)


class Dropout(nn.Module):
    """Dropout for tensors, and for the stored entries of sparse features."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor | Operator) -> Tensor | Operator:
        if not self.training or self.rate == 0:
            return x
        if isinstance(x, Operator):
            return x.with_values(self(x.values))
        # Four 16-bit draws from each random word: several times faster than torch's own on a CPU.
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.to(x.dtype).ge_(self.rate * 2**16 - 2**15)
        return x * keep.div_(1 - self.rate)


def mlp(
    widths: Sequence[int], activation: type[nn.Module] = nn.ReLU, dropout: float = 0.0
) -> nn.Sequential:
    """Linear layers, with the activation and dropout between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [activation(), Dropout(dropout), Linear(inputs, outputs)]
    return nn.Sequential(*layers[2:])
