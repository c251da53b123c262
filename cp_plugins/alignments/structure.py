"""MMD between the two graphs' edges, each of which is the pair of its ends' representations.

It sees what a loss on single rows cannot: which kinds of row are linked to which.
"""

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context, sample
from cp_plugins.alignments.mmd import exact_mmd
from cp_plugins.errors import ConfigError


class EdgeMMD(Alignment):
    def __init__(self, samples: int) -> None:
        super().__init__()
        self.samples = samples

    def _pairs(self, h: Tensor, edge_index: Tensor) -> Tensor:
        first, second = sample(edge_index.T, self.samples).T
        return torch.cat([h.index_select(0, first), h.index_select(0, second)], 1)

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        if context.source_rows is None or context.target_rows is None:
            raise ConfigError("edge-mmd needs a context with the rows of both graphs")
        edges = context.source_rows.edge_index, context.target_rows.edge_index
        if not all(own.shape[1] for own in edges):  # as may happen in a batch
            return 0 * (source.sum() + target.sum())
        return exact_mmd(self._pairs(source, edges[0]), self._pairs(target, edges[1]))
