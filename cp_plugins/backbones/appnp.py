"""APPNP (Gasteiger, Bojchevski and Günnemann 2019): Eqs. 1 and 2."""

from torch import Tensor

from cp_plugins.backbones.base import Backbone, smoothness
from cp_plugins.graph import Graph
from cp_plugins.kernels.polynomial import polynomial
from cp_plugins.kernels.runtime import fused
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "appnp")


def pagerank_weights(alpha: float, steps: int) -> list[float]:
    """The weight of each power of Â after ``steps`` steps of Eq. 1."""
    return [alpha * (1 - alpha) ** k for k in range(steps)] + [(1 - alpha) ** steps]


class APPNP(Backbone):
    """Personalised PageRank: H ← (1 − α) Â H + α X.

    Args:
        steps: K, the number of steps.
        alpha: α, the weight of a node's own features.
    """

    linear = True

    def __init__(self, steps: int = _DEFAULT.steps, alpha: float = _DEFAULT.alpha) -> None:
        super().__init__()
        self.steps, self.alpha = steps, alpha

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if fused(x):
            return polynomial(graph.adjacency, x, pagerank_weights(self.alpha, self.steps))
        h = x
        for _ in range(self.steps):
            h = (1 - self.alpha) * (graph.adjacency @ h) + self.alpha * x
        return h

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        return self.alpha * (h - anchor).square().sum() + (1 - self.alpha) * smoothness(h, graph)

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        return 0, 3 * graph.num_nodes * width
