"""The contract of a backbone."""

import inspect
import warnings
from functools import partial
from typing import Any

from torch import Tensor, nn

from cp_plugins.backbones.listed import FusedGraph, graph_of, is_listed
from cp_plugins.errors import InputWarning
from cp_plugins.graph import Graph
from cp_plugins.kernels.runtime import reference


def _reset_children(module: nn.Module) -> None:
    for child in module.children():
        getattr(child, "reset_parameters", partial(_reset_children, child))()


class Backbone(nn.Module):
    """Maps node representations to smoothed ones of the same shape, and keeps no state."""

    linear = False
    """Set if the output is a fixed matrix times ``x``. Evaluation then applies the head first."""

    def __call__(
        self, x: Tensor, graph: Any = None, edge_weight: Any = None, edge_index: Any = None
    ) -> Tensor:
        """It takes a ``Graph`` or, as PyG's layers do, ``adj_t`` or ``edge_index``."""
        graph = edge_index if graph is None else graph
        if not is_listed(graph):
            return super().__call__(x, graph)
        graph = graph_of(x, graph, edge_weight)
        if isinstance(graph, FusedGraph):
            return super().__call__(x, graph)
        with reference():
            return super().__call__(x, graph)

    def reset_parameters(self) -> None:
        """As in PyG. One that has parameters of its own overrides this."""
        _reset_children(self)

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


class FromPyG(Backbone):
    """Wraps ``layer``, a module that takes ``(x, edge_index)``, and perhaps ``edge_weight``."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        for module in layer.modules():  # or the target would get the source's edges
            if getattr(module, "cached", None) is True:
                vars(module).update({k: None for k in vars(module) if k.startswith("_cached")})
                vars(module)["cached"] = False
        self.weighted = "edge_weight" in inspect.signature(layer.forward).parameters

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if graph.edge_weight is None:
            return self.layer(x, graph.edge_index)
        if self.weighted:
            return self.layer(x, graph.edge_index, edge_weight=graph.edge_weight)
        message = f"{type(self.layer).__name__} takes no edge_weight, so the weights are not used"
        warnings.warn(message, InputWarning, stacklevel=2)
        return self.layer(x, graph.edge_index)


def smoothness(h: Tensor, graph: Graph) -> Tensor:
    """tr(Hᵀ L H), with L = I - Â."""
    return (h * (h - graph.adjacency @ h)).sum()
