"""A domain classifier behind a gradient reversal (Ganin and Lempitsky 2015)."""

import math
from typing import Any

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context
from cp_plugins.nn.layers import mlp
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "adversarial")


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return h.view_as(h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return -ctx.strength * grad, None


class Adversarial(Alignment):
    """The classifier's cross-entropy. It descends that, and the encoder ascends it."""

    def __init__(
        self,
        width: int,
        units: int = _DEFAULT.units,
        layers: int = _DEFAULT.layers,
        dropout: float = _DEFAULT.dropout,
        schedule: str = _DEFAULT.schedule,
        pooled: bool = _DEFAULT.pooled,
        rate: float = _DEFAULT.rate,
    ) -> None:
        super().__init__()
        self.classifier = mlp([width, *[units] * layers, 2], dropout=dropout)
        self.schedule, self.pooled, self.lr_scale = schedule, pooled, rate

    def strength(self, progress: float) -> float:
        if self.schedule == "capped":
            return min(progress, 0.05)
        return 2 / (1 + math.exp(-10 * progress)) - 1

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        strength = self.strength(context.progress)
        errors = [
            -self.classifier(_Reverse.apply(h, strength)).log_softmax(1)[:, domain]
            for domain, h in enumerate((source, target))
        ]
        return torch.cat(errors).mean() if self.pooled else errors[0].mean() + errors[1].mean()
