"""ElasticGNN (Liu et al. 2021): Eqs. 11 and 15."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cp_plugins.backbones.base import Backbone, smoothness
from cp_plugins.backbones.listed import FusedGraph
from cp_plugins.graph import Graph
from cp_plugins.kernels.elastic import ElasticPass
from cp_plugins.kernels.runtime import fused
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "elastic")

RECOMPUTE_ABOVE = 2**28
"""A pass whose dual iterates hold more numbers than this (1 GiB) is redone for its gradient."""


class Elastic(Backbone):
    """Smooths within clusters, and keeps the jumps between them.

    Args:
        steps: K, the number of steps.
        lambda_smooth: The weight of the Laplacian term.
        lambda_tv: The weight of the total-variation term.
    """

    def __init__(
        self,
        steps: int = _DEFAULT.steps,
        lambda_smooth: float = _DEFAULT.lambda_smooth,
        lambda_tv: float = _DEFAULT.lambda_tv,
    ) -> None:
        super().__init__()
        self.steps, self.lambda_smooth, self.lambda_tv = steps, lambda_smooth, lambda_tv
        self.gamma = 1 / (1 + lambda_smooth)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        training = torch.is_grad_enabled() and x.requires_grad
        large = self.steps * graph.num_edges * x.shape[1] > RECOMPUTE_ABOVE
        is_lopsided = isinstance(graph, FusedGraph) and not graph.adjacency.symmetric
        if fused(x) and self.lambda_tv > 0 and not is_lopsided:
            graph.adjacency.check(x)
            untaped = large or not training
            settings = self.steps, self.gamma, self.lambda_tv, untaped
            return ElasticPass.apply(x, graph, *settings, self._steps)
        if training and large:
            return checkpoint(self._steps, x, graph, use_reentrant=False)
        return self._steps(x, graph)

    def _steps(self, x: Tensor, graph: Graph) -> Tensor:
        gamma, beta, delta = self.gamma, 1 / (2 * self.gamma), graph.incidence
        h, z = x, x.new_zeros(graph.num_edges, x.shape[1])
        for _ in range(self.steps):
            y = gamma * x + (1 - gamma) * (graph.adjacency @ h)
            z = z + beta * (delta @ (y - gamma * (delta.T @ z)))
            length = z.norm(dim=1, keepdim=True).clamp(min=self.lambda_tv or 1.0)
            z = z * (self.lambda_tv / length)
            h = y - gamma * (delta.T @ z)
        return h

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        # Projecting whole rows of Z makes the penalty the ℓ2,1 norm, not the printed ℓ1.
        return (
            (h - anchor).square().sum() / 2
            + self.lambda_smooth / 2 * smoothness(h, graph)
            + self.lambda_tv * (graph.incidence @ h).norm(dim=1).sum()
        )

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        primal, dual = graph.num_nodes * width, graph.num_edges * width
        tape = self.steps * dual
        if tape > RECOMPUTE_ABOVE:
            return primal, tape + 2 * dual + 6 * primal
        return tape, dual + 5 * primal
