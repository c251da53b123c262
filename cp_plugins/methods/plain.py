"""The paper's model (Eq. 3): p_pre, the lower-level problem, then p_pos."""

from torch import Tensor

from cp_plugins.backbones.walked import propagated, read_out
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method, Output, Parts, Role
from cp_plugins.nn.layers import Dropout, Linear


class Plain(Method):
    walked = True

    def __init__(self, parts: Parts, balance: float = 0.0) -> None:
        super().__init__(parts)
        self.balance = balance
        self.encoder = Linear(parts.features, parts.hidden)
        self.drop = Dropout(parts.dropout)
        self.backbone = parts.backbone(parts.hidden)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)

    def encode(self, graph: Graph) -> Tensor:
        return self.drop(self.encoder(self.inputs(graph)).relu_())

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        h = propagated(self.backbone, self.encode, graph)
        return Output(h, self.head(h))

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        return read_out(self.backbone, self.encode, self.head.weight, graph) + self.head.bias

    def energy(self, graph: Graph) -> Tensor:
        """The lower-level objective that the last pass reaches on this graph."""
        return self.backbone.energy(*self.backbone.solve(self.encode(graph), graph), graph)
