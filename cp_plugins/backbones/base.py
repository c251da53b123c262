"""The contract of a backbone."""

from torch import Tensor, nn

from cp_plugins.graph import Graph


class Backbone(nn.Module):
    """Maps node representations to smoothed ones of the same shape, and keeps no state."""

    linear = False
    """Set if the output is a fixed matrix times ``x``. Evaluation then applies the head first."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        """The lower-level objective at ``h``, for the input ``anchor``."""
        raise NotImplementedError

    def solve(self, x: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """The output, and the anchor of the problem that it solves."""
        return self(x, graph), x

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        """Numbers that one call keeps for the backward pass, and numbers it needs briefly."""
        size = graph.num_nodes * width
        return getattr(self, "steps", 8) * size, 3 * size


def smoothness(h: Tensor, graph: Graph) -> Tensor:
    """tr(Hᵀ L H), with L = I - Â."""
    return (h * (h - graph.adjacency @ h)).sum()
