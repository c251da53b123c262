"""PyG's ``edge_index`` or ``adj_t``, as the graph that a backbone takes.

``FusedGraph`` serves the kernels. ``ListedGraph`` is plain torch, so it also has gradients for the
weights, and can be compiled, traced or autocast.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from cp_plugins.graph.operators import Operator
from cp_plugins.kernels.runtime import FUSED_TYPES

_PREPARED = WeakIdKeyDictionary()
"""By the tensor of edges, for as long as its owner keeps that."""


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

    def to_scipy(self) -> sp.csr_array:
        values, *places = (own.cpu().numpy() for own in (self.values, self.rows, self.columns))
        return sp.csr_array((values, tuple(places)), self.shape)


class ListedGraph:
    """As in PyG, a message goes from an edge's first end to its second."""

    def __init__(
        self, edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int, dtype: torch.dtype
    ) -> None:
        self.edge_index, self.edge_weight, self.num_nodes = edge_index, edge_weight, num_nodes
        start, end = edge_index[0], edge_index[1]
        weights = torch.ones_like(start, dtype=dtype) if edge_weight is None else edge_weight
        # Each node gets a loop, with the weight of any that it has. No shape depends on the edges.
        is_loop, nodes = start == end, torch.arange(num_nodes, device=start.device)
        places = torch.where(is_loop, start, num_nodes).long()
        loops = weights.new_ones(num_nodes + 1).scatter(0, places, weights)[:num_nodes]
        start, end = torch.cat([start, nodes]), torch.cat([end, nodes])
        weights = torch.cat([weights.masked_fill(is_loop, 0), loops])
        degrees = weights.new_zeros(num_nodes).index_add(0, end, weights)
        factors = degrees.masked_fill(degrees == 0, torch.inf).rsqrt()
        self._looped = torch.stack([start, end]), weights, factors
        values = factors[start] * weights * factors[end]
        self.adjacency = Entries(end, start, values, (num_nodes, num_nodes))
        self._incidence: Entries | None = None

    @property
    def incidence(self) -> Entries:
        """Each edge must be listed in both directions."""
        if self._incidence is None:
            ends, weights, factors = self._looped
            once = ends[0] < ends[1]
            if not torch.compiler.is_compiling() and once.sum() != (ends[0] > ends[1]).sum():
                raise ValueError(
                    "this backbone needs each edge in both directions: use to_undirected"
                )
            ends, roots = ends[:, once], weights[once].sqrt()
            values = torch.cat([roots * factors[ends[0]], -roots * factors[ends[1]]])
            rows = torch.arange(roots.shape[0], device=ends.device).repeat(2)
            shape = roots.shape[0], self.num_nodes
            self._incidence = Entries(rows, ends.flatten(), values, shape)
        return self._incidence

    @property
    def num_edges(self) -> int:
        return self.incidence.shape[0]


class FusedGraph:
    """The same matrices as operators. It keeps a copy of the edges, to see if they change."""

    def __init__(self, edge_index: Tensor, edge_weight: Tensor | None, x: Tensor) -> None:
        self.edge_index = edge_index.clone()
        self.edge_weight = None if edge_weight is None else edge_weight.detach().clone()
        self.num_nodes, self.device, self.dtype = len(x), x.device, x.dtype
        self._listed = ListedGraph(self.edge_index, self.edge_weight, len(x), x.dtype)
        matrix = self._listed.adjacency.to_scipy()
        gaps = abs(matrix - matrix.T)
        is_symmetric = gaps.max() <= 8 * torch.finfo(x.dtype).eps
        self.adjacency = Operator.from_scipy(matrix, x.device, x.dtype, bool(is_symmetric))

    def suits(self, edge_index: Tensor, edge_weight: Tensor | None, x: Tensor) -> bool:
        if (len(x), x.device, x.dtype) != (self.num_nodes, self.device, self.dtype):
            return False
        if edge_weight is None or self.edge_weight is None:
            same_weights = edge_weight is self.edge_weight
        else:
            same_weights = torch.equal(edge_weight, self.edge_weight)
        return same_weights and torch.equal(edge_index, self.edge_index)

    @cached_property
    @torch.inference_mode(False)
    def incidence(self) -> Operator:
        return Operator.from_scipy(self._listed.incidence.to_scipy(), self.device, self.dtype)

    @property
    def num_edges(self) -> int:
        return self.incidence.shape[0]

    @cached_property
    @torch.inference_mode(False)
    def clustered(self) -> tuple[Tensor, Tensor, "FusedGraph"]:
        """As a ``Graph``'s."""
        matrix, other = self.adjacency.to_scipy(), copy.copy(self)
        order = reverse_cuthill_mckee(matrix, symmetric_mode=True).astype("int64")
        other.adjacency = Operator.from_scipy(
            matrix[order][:, order], self.device, self.dtype, True
        )
        other.incidence = Operator.from_scipy(
            self.incidence.to_scipy()[:, order], self.device, self.dtype
        )
        return torch.from_numpy(order), torch.from_numpy(order.argsort()), other


def is_listed(edges: Any) -> bool:
    """Whether these are PyG's edges. ``coo`` is a method of torch_sparse's matrices."""
    return isinstance(edges, Tensor) or hasattr(edges, "coo")


def _as_ends(edges: Any, weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """A row of ``adj_t`` has the edges that lead to its node."""
    if isinstance(edges, Tensor) and edges.layout == torch.strided:
        return edges, weights
    if weights is not None:
        raise ValueError("adj_t has its own weights, so it takes no edge_weight")
    if isinstance(edges, Tensor):
        entries = edges.to_sparse_coo().coalesce()
        (rows, columns), values = entries.indices(), entries.values()
    else:
        rows, columns, values = edges.coo()
    is_plain = values is None or (not values.requires_grad and bool((values == 1).all()))
    return torch.stack([columns, rows]), None if is_plain else values


def _needs_plain_torch(x: Tensor, weights: Tensor | None) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    if x.dtype not in FUSED_TYPES or torch.is_autocast_enabled(x.device.type) or not x.numel():
        return True
    is_transformed = torch._C._are_functorch_transforms_active()
    is_dual = torch.autograd.forward_ad._current_level >= 0
    learns = weights is not None and weights.requires_grad and torch.is_grad_enabled()
    return is_transformed or is_dual or learns


def graph_of(x: Tensor, edges: Any, weights: Tensor | None) -> ListedGraph | FusedGraph:
    ends, weights = _as_ends(edges, weights)
    if _needs_plain_torch(x, weights):
        return ListedGraph(ends, weights, x.shape[0], torch.promote_types(x.dtype, torch.float32))
    if (graph := _PREPARED.get(edges)) is None or not graph.suits(ends, weights, x):
        with torch.inference_mode(False):  # since training may follow an evaluation
            graph = _PREPARED[edges] = FusedGraph(ends, weights, x)
    return graph
