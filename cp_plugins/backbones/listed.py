"""PyG's ``edge_index`` and ``edge_weight``, as the graph that a backbone takes.

All of it is plain torch, so it has gradients for the weights, of any order, and takes autocast.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Entries:
    """A sparse matrix."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    def __matmul__(self, h: Tensor) -> Tensor:
        terms = self.values.to(h.dtype)[:, None] * h.index_select(0, self.columns)
        return h.new_zeros(self.shape[0], h.shape[1]).index_add(0, self.rows, terms)

    @property
    def T(self) -> "Entries":
        return Entries(self.columns, self.rows, self.values, self.shape[::-1])


@dataclass(frozen=True)
class ListedGraph:
    """As in PyG, a message goes from an edge's first end to its second."""

    edge_index: Tensor
    edge_weight: Tensor | None
    num_nodes: int
    dtype: torch.dtype

    @cached_property
    def _looped(self) -> tuple[Tensor, Tensor, Tensor]:
        """The edges with a self-loop at each node, their weights, and 1 / √degree."""
        from torch_geometric.utils import add_remaining_self_loops

        weights = self.edge_weight
        if weights is None:
            weights = self.edge_index.new_ones(self.edge_index.shape[1], dtype=self.dtype)
        ends, weights = add_remaining_self_loops(self.edge_index, weights, 1.0, self.num_nodes)
        degrees = weights.new_zeros(self.num_nodes).index_add(0, ends[1], weights)
        return ends, weights, degrees.masked_fill(degrees == 0, torch.inf).rsqrt()

    @cached_property
    def adjacency(self) -> Entries:
        (start, end), weights, factors = self._looped
        return Entries(end, start, factors[start] * weights * factors[end], (self.num_nodes,) * 2)

    @cached_property
    def incidence(self) -> Entries:
        """Each edge must be listed in both directions."""
        ends, weights, factors = self._looped
        once = ends[0] < ends[1]
        if 2 * once.sum() != (ends[0] != ends[1]).sum():
            raise ValueError("this backbone needs each edge in both directions: use to_undirected")
        ends, roots = ends[:, once], weights[once].sqrt()
        values = torch.cat([roots * factors[ends[0]], -roots * factors[ends[1]]])
        rows = torch.arange(len(roots), device=ends.device).repeat(2)
        return Entries(rows, ends.flatten(), values, (len(roots), self.num_nodes))

    @property
    def num_edges(self) -> int:
        return self.incidence.shape[0]
