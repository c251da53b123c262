"""UDAGCN (Wu et al. 2020): a local and a global convolution with shared weights."""

from torch import Tensor

from cp_baselines.layers import Attention, Convolution
from cp_baselines.ppmi import walk_operator
from cp_plugins.graph import Graph
from cp_plugins.layers import Dropout, Linear, entropy
from cp_plugins.method import Domain, Method, Output, Parts, Step, Terms
from cp_plugins.operators import Operator


class UDAGCN(Method):
    """A backbone replaces the local branch only: PPMI is not symmetric, so has no objective."""

    def __init__(self, parts: Parts, embedding: int, entropy_weight: float) -> None:
        super().__init__(parts)
        self.first = Convolution(parts.features, parts.hidden)
        self.second = Convolution(parts.hidden, embedding)
        self.drop, self.attention = Dropout(parts.dropout), Attention(embedding)
        self.backbone, self.head = parts.backbone(embedding), Linear(embedding, parts.classes)
        self.align, self.entropy_weight = parts.alignments(embedding), entropy_weight

    def _branch(self, projected: Tensor, operator: Operator) -> Tensor:
        return self.second(self.drop((operator @ projected + self.first.bias).relu_()), operator)

    def forward(self, graph: Graph, domain: Domain) -> Output:
        projected = self.first.project(self.inputs(graph))
        if self.backbone is None:
            local = self._branch(projected, graph.adjacency)
        else:
            h = self.drop((projected + self.first.bias).relu_())
            local = self.backbone(self.second.project(h), graph) + self.second.bias
        z = self.attention(local, self._branch(projected, walk_operator(graph)))
        return Output(z, self.head(z))

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        if target is None:
            return {}
        return {"entropy": self.entropy_weight * step.progress * entropy(target.logits)}
