"""GPRGNN (Chien et al. 2021): Eq. 13. It shares APPNP's objective, and starts equal to APPNP."""

import torch
from torch import Tensor, nn

from cp_plugins.backbones.appnp import APPNP, pagerank_weights
from cp_plugins.graph import Graph
from cp_plugins.kernels.polynomial import polynomial
from cp_plugins.kernels.runtime import in_reference
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "gprgnn")


class GPRGNN(APPNP):
    """H = Σₖ γₖ Âᵏ X, where γ is learnt.

    Args:
        steps: K, the number of steps.
        alpha: γ starts as APPNP has it under this α.
        gamma_rate: γ's share of the learning rate; 0 freezes it.
    """

    no_decay = True

    def __init__(
        self,
        steps: int = _DEFAULT.steps,
        alpha: float = _DEFAULT.alpha,
        gamma_rate: float = _DEFAULT.gamma_rate,
    ) -> None:
        super().__init__(steps, alpha)
        start = torch.tensor(pagerank_weights(alpha, steps))
        self.gamma = nn.Parameter(start, requires_grad=gamma_rate > 0)
        self.lr_scale = gamma_rate

    def reset_parameters(self) -> None:
        with torch.no_grad():
            self.gamma.copy_(torch.tensor(pagerank_weights(self.alpha, self.steps)))

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if not in_reference():
            return polynomial(graph.adjacency, x, self.gamma)
        power, h = x, self.gamma[0] * x
        for gamma in self.gamma[1:]:
            power = graph.adjacency @ power
            h = h + gamma * power
        return h

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        return graph.num_nodes * width, 4 * graph.num_nodes * width
