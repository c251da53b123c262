"""ADAlign's loss (ICLR 2026): the gap between characteristic functions, at learnt frequencies."""

import torch
from torch import Tensor, nn

from cp_plugins.alignments.base import Alignment, Context, sample

_LEAST = 1e-12
_SLOPE = 0.2


def characteristic_gap(source: Tensor, target: Tensor, waves: Tensor, amplitude: float) -> Tensor:
    """The mean over the frequencies of √(a · amplitude term + (1 − a) · phase term)."""
    s, t = (
        torch.stack([f(h @ waves.T).mean(0) for f in (torch.cos, torch.sin)])
        for h in (source, target)
    )
    size_s, size_t = ((phi.square().sum(0) + _LEAST).sqrt() for phi in (s, t))
    phase = (2 * (size_s * size_t - (s * t).sum(0))).clamp(min=_LEAST)
    return (amplitude * (size_s - size_t).square() + (1 - amplitude) * phase + _LEAST).sqrt().mean()


class _Sampler(nn.Sequential):
    self_trained = True

    def __init__(self, width: int) -> None:
        super().__init__()
        for last in (nn.LeakyReLU(_SLOPE), nn.LeakyReLU(_SLOPE), nn.Tanh()):
            norm = nn.BatchNorm1d(width, track_running_stats=False)
            self.extend([nn.Linear(width, width), norm, last])


class ADAlign(Alignment):
    """In each step, a network first moves the frequencies to where the domains differ more."""

    _optimiser: torch.optim.Optimizer | None = None

    def __init__(
        self, width: int, amplitude: float, frequencies: int, rate: float, samples: int
    ) -> None:
        super().__init__()
        self.sampler = _Sampler(width)
        self.amplitude = amplitude
        self.frequencies = frequencies
        self.rate = rate
        self.samples = samples

    def _waves(self, like: Tensor) -> Tensor:
        return self.sampler(like.new_empty(self.frequencies, like.shape[1]).normal_())

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        source, target = sample(source, self.samples), sample(target, self.samples)
        if self.training and torch.is_grad_enabled():
            self._optimiser = self._optimiser or torch.optim.Adam(
                self.sampler.parameters(), self.rate, maximize=True
            )
            self._optimiser.zero_grad()
            waves = self._waves(source)
            characteristic_gap(source.detach(), target.detach(), waves, self.amplitude).backward()
            with torch.device("cpu"):  # where Adam counts its steps, whatever the default device
                self._optimiser.step()
        return characteristic_gap(source, target, self._waves(source).detach(), self.amplitude)
