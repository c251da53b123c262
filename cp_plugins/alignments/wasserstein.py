"""The Wasserstein distance, estimated by a critic with a gradient penalty (Shen et al. 2018)."""

from typing import Any

import torch
from torch import Tensor, nn

from cp_plugins.alignments.base import Alignment, Context, sample
from cp_plugins.nn.layers import mlp
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "wasserstein")


class Wasserstein(Alignment):
    """|mean g(s) - mean g(t)|. In training, each call first updates the critic g.

    The penalty keeps the critic's slope from passing through 0, so it cannot turn round when the
    encoder overshoots. -g is as good a critic as g, and the magnitude takes the better of the two.
    """

    self_trained = True

    def __init__(
        self,
        width: int,
        units: int = _DEFAULT.units,
        layers: int = _DEFAULT.layers,
        activation: str = _DEFAULT.activation,
        critic_steps: int = _DEFAULT.critic_steps,
        critic_lr: float = _DEFAULT.critic_lr,
        penalty: float = _DEFAULT.penalty,
        interpolate: bool = _DEFAULT.interpolate,
        samples: int = _DEFAULT.samples,
    ) -> None:
        super().__init__()
        bend = nn.Tanh if activation == "tanh" else nn.ReLU
        # A bias on the output would cancel in the distance.
        self.critic: Any = nn.Sequential(
            mlp([width, *[units] * layers], activation=bend),
            bend(),
            nn.Linear(units, 1, bias=False),
        )
        self.critic_steps, self.critic_lr = critic_steps, critic_lr
        self.penalty, self.interpolate, self.samples = penalty, interpolate, samples
        self._optimiser: torch.optim.Optimizer | None = None

    @property
    def _first(self) -> Any:
        return self.critic[0][0]

    def _rest(self, z: Tensor) -> Tensor:
        return self.critic[1:](self.critic[0][1:](z))

    def distance(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.critic(source).mean() - self.critic(target).mean()).abs()

    def gradient_penalty(self, source: Tensor, target: Tensor) -> Tensor:
        """mean (‖∇g‖ - 1)² over both sets of rows and, if asked, random points between them."""
        return self._penalty(self._first(source), self._first(target))

    def _penalty(self, *projected: Tensor) -> Tensor:
        """The same from the first layer's outputs, which are far narrower than the rows.

        With u the gradient there, ∇g = u Wᵀ, so ‖∇g‖² = u WᵀW uᵀ.
        """
        points = list(projected)
        if self.interpolate:
            small, large = sorted(points, key=len)
            for other in (large[: len(small)], large[-len(small) :]):
                points.append(torch.lerp(small, other, torch.rand_like(small[:, :1])))
        z, weight = torch.cat(points), self._first.weight
        (u,) = torch.autograd.grad(self._rest(z).sum(), z, create_graph=True)
        slope = (u @ (weight.T @ weight) * u).sum(1).clamp(min=1e-12).sqrt()
        return (slope - 1).square().mean()

    def _train_critic(self, source: Tensor, target: Tensor) -> None:
        if self._optimiser is None:  # made late, when the critic is on its device
            self._optimiser = torch.optim.Adam(self.critic.parameters(), self.critic_lr, fused=True)
        for _ in range(self.critic_steps):
            s, t = (self._first(sample(h, self.samples)) for h in (source, target))
            self._optimiser.zero_grad()
            distance = (self._rest(s).mean() - self._rest(t).mean()).abs()
            (self.penalty * self._penalty(s, t) - distance).backward()
            self._optimiser.step()

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        if self.training and torch.is_grad_enabled():
            self._train_critic(source.detach(), target.detach())
        return self.distance(source, target)
