"""UDAGCN (Wu et al. 2020): local and global convolutions with shared weights."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from cp_baselines.common.layers import Attention, Convolution, power
from cp_baselines.common.ppmi import walk_operator
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.information import entropy
from cp_plugins.nn.layers import Dropout, Linear


class UDAGCN(Method):
    """A backbone replaces the local branch only: PPMI is not symmetric, so has no objective."""

    def __init__(self, parts: Parts, layers: int, embedding: int, entropy_weight: float) -> None:
        super().__init__(parts)
        widths = [parts.features, *[parts.hidden] * (layers - 1), embedding]
        self.layers: Any = nn.ModuleList(Convolution(*pair) for pair in pairwise(widths))
        self.drop, self.attention = Dropout(parts.dropout), Attention(embedding)
        self.backbone, self.head = parts.backbone(embedding), Linear(embedding, parts.classes)
        self.align, self.entropy_weight = parts.alignments(embedding), entropy_weight

    def _branch(self, projected: Tensor, operator: Operator, steps: int = 1) -> Tensor:
        h = power(operator, projected, steps) + self.layers[0].bias
        for layer in self.layers[1:]:
            h = layer(self.drop(h.relu_()), operator, steps)
        return h

    def forward(self, graph: Graph, domain: Role) -> Output:
        projected = self.layers[0].project(self.inputs(graph))
        local = self._branch(projected, graph.adjacency, 0 if self.backbone else 1)
        if self.backbone:
            local = self.backbone(local, graph)
        z = self.attention(local, self._branch(projected, walk_operator(graph)))
        return Output(z, self.head(z))

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        if target is None:
            return {}
        return {
            "entropy": self.entropy_weight * step.progress * entropy(step.of_target(target.logits))
        }
