"""TWIRLS (Yang et al. 2021): smoothing that stops where neighbours differ much."""

from torch import Tensor

from cp_plugins.backbones.base import Backbone
from cp_plugins.graph import Graph
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "twirls")


class TWIRLS(Backbone):
    """It descends ‖H − X‖² + λτ Σₑ log(1 + ‖(ΔH)ₑ‖² / τ), by weighting the edges at each step.

    Since ΔᵀΔ = I − Â, an infinite τ gives APPNP with α = 1 / (1 + λ).
    """

    def __init__(
        self,
        steps: int = _DEFAULT.steps,
        lambda_smooth: float = _DEFAULT.lambda_smooth,
        tau: float = _DEFAULT.tau,
    ) -> None:
        super().__init__()
        self.steps = steps
        self.lambda_smooth = lambda_smooth
        self.tau = tau

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        rate = 1 / (1 + self.lambda_smooth)
        h = x
        for _ in range(self.steps):
            gaps = graph.incidence @ h
            weights = 1 / (1 + gaps.square().sum(1, keepdim=True) / self.tau)
            h = h - rate * (h - x + self.lambda_smooth * (graph.incidence.T @ (weights * gaps)))
        return h

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        gaps = (graph.incidence @ h).square().sum(1)
        penalty = self.tau * (gaps / self.tau).log1p().sum()
        return (h - anchor).square().sum() + self.lambda_smooth * penalty

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        return self.steps * graph.num_edges * width, 3 * (graph.num_edges + graph.num_nodes) * width
