"""The unit pair: it hides some of the source's edges, to be told from random pairs."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, LabelledGraph, inputs, pyg
from cp_plugins.graph.items import count_items, distinct_edges, pair_keys
from cp_plugins.graph.large import in_threads, is_large
from cp_plugins.graph.operators import inverse
from cp_plugins.graph.sampling import sample_of_nodes
from cp_plugins.heads.units.edges import Edges
from cp_plugins.heads.units.measures import directions, sketch

TO_TRAIN = 0.2
"""The share of the edges that is hidden for training."""
TO_SCORE = 0.1
"""The same for scoring, which should leave the graph nearly as it is."""
_MOST_HIDDEN = 100_000  # edges, which are plenty to train on and to score
_EACH = 5  # suggestions of each kind for a node
_ALIKE = 20  # nodes of its own side, whose neighbours are suggested
_CYCLIC = 1.2  # edges for each node
_RAREST = 0.02  # of all pairs join the two sides, for the count of draws
_PATHS = 2_000_000  # of two steps that are followed at once, which bounds the memory
_HUB = 1000  # neighbours, beyond which sharing a node says nothing
_SEARCHED = 50_000  # nodes, beyond which an exact search for like features takes too long


def without(graph: Graph, pairs: np.ndarray) -> Graph:
    """The graph that asks about these pairs, and has no edge between any of them."""
    asked = inputs.links(pairs, None, graph.num_nodes)
    if (hidden := graph.links * asked).nnz:
        graph = graph.with_links(graph.links - hidden)
    result = graph.with_items(pairs=pairs)
    result.forget_direction()  # directed degrees would count the hidden edges
    return result


def _two_sides(links: sp.csr_array) -> np.ndarray | None:
    """With two sides, no walk leads from a node's first copy to its second."""
    doubled = sp.block_array([[None, links], [links, None]])
    first, second = np.split(connected_components(doubled, directed=False)[1], 2)
    return None if (first == second).any() else (first < second).astype(int)


def sides(graph: Graph) -> np.ndarray | None:
    """0 or 1 for each node, if every edge joins the two kinds, as customers and products are."""

    def find() -> np.ndarray | None:
        linked = np.diff(graph.links.indptr) > 0
        if graph.num_edges < _CYCLIC * linked.sum():  # any forest has two sides, by chance
            return None
        if is_large(graph.num_nodes) and _two_sides(sample_of_nodes(graph).links) is None:
            return None
        return _two_sides(graph.links)

    return graph.cached("sides", find)


def _absent(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """Those that are not edges and could be, each once."""
    if (side := sides(graph)) is not None:
        pairs = pairs[:, side[pairs[0]] != side[pairs[1]]]
    keys = np.sort(pd.unique(pair_keys(pairs[:, pairs[0] != pairs[1]], graph.num_nodes)))
    pairs = np.array(np.divmod(keys, graph.num_nodes))
    return pairs[:, graph.links[tuple(pairs)] == 0] if pairs.size else pairs


def hide(graph: Graph, share: float, role: str) -> LabelledGraph:
    """That share of the edges, labelled 1, among as many pairs that have none."""
    rng = np.random.default_rng(0)
    edges = distinct_edges(graph)
    count = min(max(round(share * edges.shape[1]), 2), _MOST_HIDDEN)
    side = sides(graph)
    across = 1 if side is None else max(2 * side.mean() * (1 - side.mean()), _RAREST)
    draws = round((3 * count + 100) / across)
    absent = _absent(graph, rng.integers(graph.num_nodes, size=(2, draws)))
    if edges.shape[1] <= count or not absent.size:
        raise InputError(f"{role} has too few edges, or too few pairs without one, to hide some")
    both = [rng.permutation(own, axis=1)[:, :count] for own in (absent, edges)]
    order = rng.permutation(both[0].shape[1] + count)
    labels = np.repeat([0, 1], [both[0].shape[1], count])
    return LabelledGraph(without(graph, np.hstack(both)[:, order]), labels[order])


def _largest(matrix: Any, count: int) -> sp.csr_array:
    """With only so many entries in each row."""
    own = sp.coo_array(matrix)
    order = np.lexsort((-own.data, own.row))
    best = order[np.arange(len(order)) - np.searchsorted(own.row[order], own.row[order]) < count]
    return sp.csr_array((own.data[best], (own.row[best], own.col[best])), own.shape)


def candidates(graph: Graph) -> np.ndarray:
    """For each node, those that share the most neighbours with it, and those most like it.

    With two sides, they are the neighbours of those instead.
    """
    links = sp.csr_array(graph.links.sign())
    degrees = np.diff(links.indptr)
    weights = inverse(np.log(np.maximum(degrees, 1))) * (degrees < _HUB)
    through = sp.csr_array(links @ sp.diags_array(weights))
    through.eliminate_zeros()
    cost = np.cumsum(through.sign() @ degrees) // _PATHS
    looped, has_sides = sp.csr_array(graph.looped.sign()), sides(graph) is not None

    def nearest(rows: np.ndarray) -> list[np.ndarray]:
        near = through[rows] @ links
        if has_sides:
            near = _largest(near, _ALIKE) @ links
        best = _largest(near - near * looped[rows], _EACH).tocoo()
        return [rows[best.row], best.col]

    chunks = np.split(np.arange(graph.num_nodes), np.flatnonzero(np.diff(cost)) + 1)
    found = in_threads(nearest, chunks)
    if graph.num_nodes <= _SEARCHED:
        x = directions(graph)
        count = min(_EACH, graph.num_nodes - 1)
        search = NearestNeighbors(n_neighbors=count, metric="cosine").fit(sketch(x))
        alike = search.kneighbors(return_distance=False)
        found.append([np.arange(graph.num_nodes).repeat(count), alike.ravel()])
    return _absent(graph, np.hstack(found).astype(np.int64))


class Pairs(Edges):
    """The classes are 0 and 1. Half of the training pairs are edges, so probabilities only rank."""

    noun = "pairs"
    has_edges = False

    def _split_up(self, data: Any, role: str) -> tuple[Graph, Any]:
        graph = Graph.of(data, role)
        asked = getattr(pyg.homogeneous(data), "edge_label_index", graph.pairs)
        return graph, None if asked is None else self._asking(graph, asked, role).pairs

    def graph(self, data: Any, role: str) -> Graph:
        """Its items are ``edge_label_index`` or else the likeliest pairs that lack an edge."""
        graph, pairs = self._split_up(data, role)
        if pairs is None:
            pairs = self._asking(
                graph, graph.cached("candidates", lambda: candidates(graph)), role
            ).pairs
        return without(graph, pairs)

    def as_target(self, data: Any) -> Graph:
        """Training sees pairs that are drawn as the source's are, and not those asked about."""
        graph, pairs = self._split_up(data, "target")
        return hide(graph if pairs is None else without(graph, pairs), TO_TRAIN, "target").graph

    def as_source(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        graph, pairs = self._split_up(data, role)
        if pairs is None or self._given(data) is None:
            data = hide(graph, TO_TRAIN, role)
        return self.parse(data, role)

    def parse(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        graph, pairs = self._split_up(data, role)
        if pairs is None or (given := self._given(data)) is None:
            hidden = hide(graph, TO_SCORE, role)
            graph, given = hidden.graph, hidden.y
        else:
            graph = without(graph, pairs)
        labels = inputs.labels(SimpleNamespace(y=given), count_items(graph), role)
        if labels.max() > 1:
            raise InputError(f"{role}: edge_label must be 0 or 1. For classes, use the head edge")
        return graph, np.arange(2), labels

    def node_labels(self, data: Any) -> None:
        return None
