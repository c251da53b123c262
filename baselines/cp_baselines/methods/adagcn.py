"""AdaGCN (Dai et al. 2022): a graph convolutional encoder against a Wasserstein critic."""

from itertools import pairwise

from torch import Tensor, nn

from cp_baselines.common.layers import Convolution
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method, Output, Parts, Role
from cp_plugins.nn.layers import Dropout, Linear


class AdaGCN(Method):
    """The improved form propagates in the first layer only; a backbone replaces that."""

    def __init__(self, parts: Parts, middle: int, embedding: int, form: str, hops: int) -> None:
        super().__init__(parts)
        widths = [parts.features, parts.hidden, *([middle] if middle else []), embedding]
        self.layers = nn.ModuleList(Convolution(*pair, bias=False) for pair in pairwise(widths))
        self.drop, self.backbone = Dropout(parts.dropout), parts.backbone(parts.hidden)
        self.steps = [1] * 3 if form == "plain" else [hops, 0, 0]
        self.head, self.align = Linear(embedding, parts.classes), parts.alignments(embedding)

    def forward(self, graph: Graph, domain: Role) -> Output:
        h = self.inputs(graph)
        for number, layer in enumerate(self.layers):
            if number == 0 and self.backbone:
                h = self.backbone(layer(self.drop(h), graph.adjacency, 0), graph).relu()
            else:
                h = layer(self.drop(h), graph.adjacency, self.steps[number]).relu()
        assert isinstance(h, Tensor)
        return Output(h, self.head(h))
