"""Losses that match moments."""

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context, sample
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "cmd")


def _covariance(h: Tensor) -> Tensor:
    centred = h - h.mean(0)
    return centred.T @ centred / max(len(h) - 1, 1)


class CORAL(Alignment):
    """‖Cov(s) - Cov(t)‖² / 4d² (Sun and Saenko 2016)."""

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        return (_covariance(source) - _covariance(target)).square().mean() / 4


class CMD(Alignment):
    """Σ_k ‖c_k(s) - c_k(t)‖ / r^k (Zellinger et al. 2017).

    c_1 is the mean and c_k the k-th central moment of each column. The original assumes bounded
    activations; here r is the range of the pooled values, and carries no gradient.
    """

    def __init__(self, moments: int = _DEFAULT.moments, samples: int = _DEFAULT.samples) -> None:
        super().__init__()
        self.moments, self.samples = moments, samples

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        source, target = sample(source, self.samples), sample(target, self.samples)
        low, high = torch.cat([source, target]).detach().aminmax()
        span = (high - low).clamp(min=1e-12)
        gaps = self._moments(source / span) - self._moments(target / span)
        return gaps.norm(dim=1).sum()

    def _moments(self, h: Tensor) -> Tensor:
        moments = [h.mean(0)]
        power = centred = h - moments[0]
        for _ in range(self.moments - 1):
            power = power * centred
            moments.append(power.mean(0))
        return torch.stack(moments)
