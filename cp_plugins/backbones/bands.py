"""A fidelity weight for each band of channels, around any backbone.

Eq. 2 becomes Σ_c α_c ‖h_c − x_c‖² + (1 − α_c) h_cᵀ L h_c. The first band has α = 1, so a node's
own features survive however far the others are smoothed. The sum splits by channel, so CP and
Theorem 1 hold for it as they do for the backbone alone.
"""

import torch
from torch import Tensor

from cp_plugins.backbones.base import Backbone
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.graph import Graph


class Bands(Backbone):
    """The first ``own`` channels stay as they are, and ``inner`` propagates the rest."""

    def __init__(self, inner: Backbone, own: int) -> None:
        super().__init__()
        self.inner = inner
        self.own = own

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.solve(x, graph)[0]

    def solve(self, x: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        own = x[:, : self.own]
        h, anchor = self.inner.solve(x[:, self.own :].contiguous(), graph)
        return torch.cat([own, h], dim=1), torch.cat([own, anchor], dim=1)

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        fidelity = (h - anchor)[:, : self.own].square().sum()
        return fidelity + self.inner.energy(h[:, self.own :], anchor[:, self.own :], graph)

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        kept, brief = self.inner.memory(graph, width - self.own)
        return kept + graph.num_nodes * width, brief


def smoothing_part(backbone: Backbone) -> Backbone:
    """The backbone without any band that skips it."""
    return backbone.inner if isinstance(backbone, Bands) else backbone


def cascaded(backbone: Backbone, passes: int) -> Backbone:
    """CP with this many extra passes. Bands stay outermost, where batches look for them."""
    if isinstance(backbone, Bands):
        return Bands(Cascade(backbone.inner, passes), backbone.own)
    return Cascade(backbone, passes)
