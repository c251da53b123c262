"""A2GNN (Liu et al. 2024) and TDSS (Chen et al. 2025): deep propagation on the target alone."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor, nn

from cp_baselines.common.layers import Convolution, power
from cp_baselines.common.walks import random_walks
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.gate import Depth, safe_repeats
from cp_plugins.graph.operators import normalise_symmetric
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.layers import Dropout, Linear

MOST_STEPS, _KEPT = 10, 1 / 3


def safe_steps(graph: Graph, later: int = 0) -> int:
    """The most steps that, with ``later`` more, keep a third of what one leaves of noise."""

    def count() -> int:
        more = safe_repeats(graph, lambda h, g: g.adjacency @ h, MOST_STEPS + later - 1, _KEPT)
        return max(1 + more - later, 1)

    return graph.cached(("safe-steps", later), count)


class A2GNN(Method):
    """A backbone replaces Â^k on each graph whose number of steps k is not 0."""

    head_steps = 1

    def __init__(
        self, parts: Parts, layers: int, dense_layers: int, source_steps: int, target_steps: int
    ) -> None:
        super().__init__(parts)
        widths = [parts.features] + [parts.hidden] * (dense_layers + layers - 1)
        self.layers: Any = nn.ModuleList(Linear(width, parts.hidden) for width in widths)
        self.dense_layers, self.drop = dense_layers, Dropout(parts.dropout)
        self.steps = {"source": source_steps, "target": target_steps}
        self.backbone = parts.backbone(parts.hidden)
        self.head = Convolution(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)
        self.depth = Frozen(Depth)
        learns = self.backbone and any(p.requires_grad for p in self.backbone.parameters())
        if learns and source_steps == 0:
            raise ConfigError(
                f"{parts.recipe.method.name} does not propagate on the source, so no gradient from "
                "the labels reaches the backbone's own weights (GPRGNN's γ). Set source_steps=1 to "
                "propagate there too, or freeze them (gamma_rate=0)"
            )

    def _safe_depth(self, graph: Graph) -> Depth:
        return Depth(1 if self.backbone else safe_steps(graph, self.head_steps))

    def freeze(self, graph: Graph) -> None:
        if not self.steps["target"]:
            self.depth.state = self._safe_depth(graph)

    def _propagate(self, h: Tensor, graph: Graph, steps: int) -> Tensor:
        if self.backbone is not None and steps:
            return self.backbone(h, graph)
        return power(graph.adjacency, h, steps)

    def forward(self, graph: Graph, domain: Role) -> Output:
        h, depth = self.inputs(graph), self.steps[domain]
        if domain == "target" and not depth:
            depth = self.depth.or_else(lambda: self._safe_depth(graph)).repeats
            self.effective = {} if self.backbone else {"target_steps": depth}
        for number, layer in enumerate(self.layers):
            steps = depth if number >= self.dense_layers else 0
            h = self.drop((self._propagate(layer.project(h), graph, steps) + layer.bias).relu_())
        assert isinstance(h, Tensor)
        return Output(h, self.head(h, graph.adjacency, self.head_steps))


def smoothing_graph(links: sp.csr_array, walks: int, length: int) -> sp.csr_array:
    """Links each node with itself and all that its walks visit; symmetric and normalised."""
    starts = np.arange(links.shape[0]).repeat(walks)
    visited = random_walks(links, starts, length, seed=0)
    walk, position = np.nonzero(visited >= 0)
    joined = sp.csr_array(
        (np.ones(len(walk)), (starts[walk], visited[walk, position])), links.shape
    )
    return normalise_symmetric((joined + joined.T).sign())


class TDSS(A2GNN):
    head_steps = 0

    def __init__(
        self, parts: Parts, smooth_weight: float, walks: int, length: int, **network: int
    ) -> None:
        super().__init__(parts, **network)
        self.smooth_weight, self.sampling = smooth_weight, (walks, length)

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        if target is None or step.target is None:
            return {}
        links, h = step.target.links, target.embedding
        operator = step.target.operator(
            ("tdss", self.sampling), lambda: smoothing_graph(links, *self.sampling), symmetric=True
        )
        return {"smoothness": self.smooth_weight * (h * (h - operator @ h)).sum()}
