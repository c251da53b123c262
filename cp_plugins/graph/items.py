"""Graphs whose rows are not nodes, and the joining and cutting of graphs of both kinds."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.large import in_chunks
from cp_plugins.graph.relations import side_by_side


class Items(Graph):
    """A row of measurements for each edge, pair or small graph of ``base``, and no edges.

    So whatever works on a table of nodes works on these too.
    """

    rows_are_nodes = False
    given: Graph

    def __init__(self, base: Graph, table: Graph) -> None:
        """It shares what the ``table``, a graph without edges, has worked out and kept."""
        vars(self).update(vars(table))
        self.base = self.given = base
        """The nodes and edges, which an encoding replaces."""
        self.device, self.dtype = base.device, base.dtype

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Graph:
        view: Any = super().to(device, dtype)
        view.base = self.base.to(device, dtype)
        return view

    def _fingerprint(self) -> str:
        both = super()._fingerprint() + self.given.fingerprint
        return hashlib.sha256(both.encode()).hexdigest()


def nodes_of(graph: Graph) -> Graph:
    return graph.base if isinstance(graph, Items) else graph


def behind(graph: Graph) -> Graph:
    """The graph as it was given, if this is a table of measurements of it."""
    return graph if graph.rows_are_nodes else graph.given or graph


def count_items(graph: Graph) -> int:
    if graph.members is not None:
        return int(graph.members.max()) + 1
    return graph.num_nodes if graph.pairs is None else graph.pairs.shape[1]


def distinct_edges(graph: Graph) -> np.ndarray:
    return np.array(sp.triu(graph.links, format="csr").nonzero(), np.int64)


def pair_keys(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """A number for each pair, which its reverse shares, and which sorts by the lower end first."""
    return np.minimum(*pairs).astype(np.int64) * nodes + np.maximum(*pairs)


def stacked(parts: Sequence[Any]) -> Any:
    if any(map(sp.issparse, parts)):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def _flow(graph: Graph) -> np.ndarray:
    half = np.diff(graph.links.indptr)[:, None] / 2
    return np.tile(half, 2) if graph.flow is None else graph.flow


def union(graphs: Sequence[Graph]) -> Graph:
    """Side by side, with no edge between them. All have the same kinds of features and items."""
    first = graphs[0]
    if len(graphs) == 1:
        return first
    links = sp.block_diag([g.links for g in graphs], format="csr")
    whole = first.with_links(links, stacked([g.matrix for g in graphs]))
    directed = any(g.flow is not None for g in graphs)
    whole.flow = np.vstack([_flow(g) for g in graphs]) if directed else None
    if directed:
        whole.listed = sp.csr_array(sp.block_diag([g.arcs for g in graphs]), dtype=bool)
    whole.relations = side_by_side([g.relations for g in graphs], [g.num_nodes for g in graphs])
    if first.members is not None:
        starts = np.cumsum([0, *map(count_items, graphs)])
        whole.members = np.hstack([g.members + k for g, k in zip(graphs, starts, strict=False)])
    if first.pairs is not None:
        starts = np.cumsum([0, *(g.num_nodes for g in graphs)])
        whole.pairs = np.hstack([g.pairs + k for g, k in zip(graphs, starts, strict=False)])
    if first.item_features is not None:
        whole.item_features = stacked([g.item_features for g in graphs])
    return whole


def induced(graph: Graph, nodes: np.ndarray, rows: np.ndarray | None = None) -> Graph:
    """These nodes, the edges among them, and these items on them. Both lists are ascending."""
    result = graph.with_links(graph.links[nodes][:, nodes], graph.rows(nodes).matrix)
    result.flow, result.given = None if graph.flow is None else graph.flow[nodes], None
    if graph.flow is not None and graph.listed is not None:
        result.listed = graph.listed[nodes][:, nodes]
    result.relations = graph.relations and graph.relations.among(nodes)
    if graph.visible is not None and rows is None:
        result.visible = graph.visible[nodes]
    result.origin = None if graph.origin is None else induced(graph.origin, nodes, rows)
    if graph.members is not None and rows is not None:
        result.members = np.searchsorted(rows, graph.members[nodes])
    if graph.pairs is not None and rows is not None:
        result.pairs = np.searchsorted(nodes, graph.pairs[:, rows])
    if graph.item_features is not None:
        result.item_features = graph.item_features[rows]
    return result


def part(graph: Graph, nodes: np.ndarray, rows: np.ndarray) -> Graph:
    """``induced``, for a graph of either kind."""
    if not isinstance(graph, Items):
        return induced(graph, nodes)
    result = graph.with_links(sp.csr_array((len(rows),) * 2), graph.matrix[rows])
    vars(result).update(
        base=induced(graph.base, nodes, rows), given=induced(graph.given, nodes, rows)
    )
    return result


def detached(graph: Graph) -> Graph:
    """With its own copy of any features that may still be the caller's."""
    if isinstance(graph, Items):
        own: Any = copy.copy(graph)
        own.base = own.given = detached(graph.given)
        return own
    if sp.issparse(graph.matrix):  # which was copied as it was read
        return graph
    return graph.with_features(in_chunks(graph.num_nodes, lambda rows: graph.matrix[rows].copy()))
