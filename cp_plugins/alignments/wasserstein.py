"""The Wasserstein distance, estimated by a critic with a gradient penalty (Shen et al. 2018)."""

import torch
from torch import Tensor, nn

from cp_plugins.alignments.base import Alignment, Context, sample
from cp_plugins.layers import mlp


class Wasserstein(Alignment):
    """|mean g(s) - mean g(t)|. In training, each call first updates the critic g.

    The penalty keeps the critic's slope from passing through 0, so it cannot turn round when the
    encoder overshoots. -g is as good a critic as g, and the magnitude takes the better of the two.
    """

    self_trained = True

    def __init__(
        self,
        width: int,
        units: int = 16,
        layers: int = 1,
        activation: str = "tanh",
        critic_steps: int = 5,
        critic_lr: float = 5e-3,
        penalty: float = 10.0,
        interpolate: bool = True,
        samples: int = 1000,
    ) -> None:
        super().__init__()
        bend = nn.Tanh if activation == "tanh" else nn.ReLU
        # A bias on the output would cancel in the distance.
        self.critic = nn.Sequential(
            mlp([width, *[units] * layers], activation=bend),
            bend(),
            nn.Linear(units, 1, bias=False),
        )
        self.critic_steps, self.critic_lr = critic_steps, critic_lr
        self.penalty, self.interpolate, self.samples = penalty, interpolate, samples
        self._optimiser: torch.optim.Optimizer | None = None

    def distance(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.critic(source).mean() - self.critic(target).mean()).abs()

    def gradient_penalty(self, source: Tensor, target: Tensor) -> Tensor:
        """mean (‖∇g‖ - 1)² over both sets of rows and, if asked, random points between them."""
        points = [source, target]
        if self.interpolate:
            small, large = sorted(points, key=len)
            for other in (large[: len(small)], large[-len(small) :]):
                points.append(torch.lerp(small, other, torch.rand_like(small[:, :1])))
        z = torch.cat(points).detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(z).sum(), z, create_graph=True)
        return (slope.norm(dim=1) - 1).square().mean()

    def _train_critic(self, source: Tensor, target: Tensor) -> None:
        if self._optimiser is None:  # made late, when the critic is on its device
            self._optimiser = torch.optim.Adam(self.critic.parameters(), self.critic_lr, fused=True)
        for _ in range(self.critic_steps):
            s, t = sample(source, self.samples), sample(target, self.samples)
            self._optimiser.zero_grad()
            (self.penalty * self.gradient_penalty(s, t) - self.distance(s, t)).backward()
            self._optimiser.step()

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        if self.training and torch.is_grad_enabled():
            self._train_critic(source.detach(), target.detach())
        return self.distance(source, target)
