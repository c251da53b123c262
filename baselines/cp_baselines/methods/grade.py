"""GRADE (Wu, He and Ainsworth 2023): one discrepancy on all layers' outputs side by side."""

import torch
from torch import nn

from cp_baselines.common.layers import Convolution
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method, Output, Parts, Role
from cp_plugins.nn.layers import Dropout, Linear


class GRADE(Method):
    """With a backbone there are two depths: before and after its propagation."""

    def __init__(self, parts: Parts, layers: int) -> None:
        super().__init__(parts)
        self.backbone, self.drop = parts.backbone(parts.hidden), Dropout(parts.dropout)
        widths = [parts.features] + [parts.hidden] * (0 if self.backbone else layers - 1)
        self.layers = nn.ModuleList(Convolution(width, parts.hidden) for width in widths)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(
            (2 if self.backbone else layers) * parts.hidden + parts.classes
        )

    def forward(self, graph: Graph, domain: Role) -> Output:
        h, depths = self.inputs(graph), []
        for layer in self.layers:
            h = layer(self.drop(h), graph.adjacency, 0 if self.backbone else 1).relu_()
            depths.append(h)
        if self.backbone:
            depths.append(self.backbone(h, graph))
        logits = self.head(depths[-1])
        subtree = torch.cat([*depths, logits], dim=1) if self.training else None
        return Output(depths[-1], logits, aligned=subtree)
