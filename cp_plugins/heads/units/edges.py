"""The unit edge. Its label is given, or else whether its ends share a label (DGASN's task)."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, LabelledGraph, inputs, pyg
from cp_plugins.graph.items import count_items, distinct_edges, nodes_of, pair_keys
from cp_plugins.graph.labels import UNLABELLED, class_shares, classes_of, hold_out, labelled, single
from cp_plugins.graph.large import CHUNK, is_large
from cp_plugins.heads.labels.several import label_matrix
from cp_plugins.heads.units.base import ReadOut
from cp_plugins.heads.units.measures import Frozen, pair_table
from cp_plugins.heads.units.tabled import Tabled
from cp_plugins.nn.layers import Linear, mlp

AGREEMENT = ("heterophilous", "homophilous")
_TELLING = 0.5  # of the edge labels' entropy, which the ends' classes must remove
_UNITS = 32  # of the read-out's hidden layer


def agreement(node_labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Positions in ``AGREEMENT``, from a matrix of labels."""
    first, second = node_labels[pairs]
    return np.where(labelled(first) & labelled(second), (first * second).any(1), UNLABELLED)


def _ends(items: Graph) -> Tensor:
    graph = nodes_of(items)
    return graph.cached("pairs", lambda: torch.as_tensor(graph.pairs, device=graph.device))


class PairReadOut(ReadOut):
    """An MLP on the two ends' outputs and the pair's measurements."""

    def __init__(self, codes: int, measures: int, classes: int) -> None:
        super().__init__(codes)
        self.measures = Linear(measures, _UNITS)
        self.direct = Linear(measures, classes)
        self.codes = Linear(3 * codes, _UNITS)
        self.rest = mlp([_UNITS, classes])

    def pool(self, embedding: Tensor, items: Graph) -> Tensor:
        first, second = (embedding.index_select(0, end) for end in _ends(items))
        return (first + second) / 2

    def forward(self, outputs: Tensor, items: Graph) -> Tensor:
        ends, x = _ends(items), items.x
        if not (is_large(items.num_nodes) and isinstance(x, Tensor)):
            return self._scores(outputs, ends, x)
        chunks = zip(ends.split(CHUNK, 1), x.split(CHUNK), strict=True)
        return torch.cat([self._scores(outputs, *chunk) for chunk in chunks])

    def _scores(self, outputs: Tensor, ends: Tensor, x: Any) -> Tensor:
        u, v = (outputs.index_select(0, end) for end in ends)
        h = self.codes(torch.cat([u + v, u * v, (u - v).abs()], 1)) + self.measures(x)
        return self.rest(h.relu()) + self.direct(x)


class ByClasses(PairReadOut):
    """p(k | u, v) = Σ_ab q_ua q_vb T_abk, for the nodes' class probabilities q.

    T is counted on the source. Only the nodes' labels train q, and the edges' set its sharpness.
    """

    on_nodes = True
    no_decay = True
    table: Tensor

    def __init__(self, table: Any) -> None:
        ReadOut.__init__(self, len(table))
        self.register_buffer("table", torch.tensor(table), persistent=False)
        self.sharpness = nn.Parameter(torch.zeros(()))
        self.bias = nn.Parameter(torch.zeros(len(table[0][0])))

    def forward(self, outputs: Tensor, items: Graph) -> Tensor:
        q = (outputs.detach() * self.sharpness.exp()).softmax(1)
        u, v = (q.index_select(0, end) for end in _ends(items))
        given_first = (u @ self.table.flatten(1)).unflatten(1, self.table.shape[1:])
        return (given_first * v[:, :, None]).sum(1).log() + self.bias

    def node_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """A node with several labels has an equal part of each."""
        shares = labels.clamp(min=0).to(outputs.dtype)
        shares = shares / shares.sum(1, keepdim=True).clamp(min=1)
        return -(shares * outputs.log_softmax(1)).sum() / shares.sum().clamp(min=1)


def _by_classes(
    pairs: np.ndarray, labels: np.ndarray, node_labels: np.ndarray, directed: bool
) -> list | None:
    """T, if the ends' classes say enough of an edge's."""
    a, b = single(node_labels)[pairs]
    classes = int(labels.max()) + 1
    rows = (labels >= 0) & (a >= 0) & (b >= 0)
    if rows.sum() < max((labels >= 0).sum() / 2, node_labels.shape[1] ** 2):
        return None
    if (alone := rows & (node_labels.sum(1)[pairs] == 1).all(0)).sum() > rows.sum() / 2:
        rows = alone
    counts = np.zeros((node_labels.shape[1], node_labels.shape[1], classes))
    np.add.at(counts, (a[rows], b[rows], labels[rows]), 1)
    counts += 0 if directed else counts.transpose(1, 0, 2)
    prior = class_shares(labels, classes) + 1e-6
    table = (counts + prior) / (counts.sum(2, keepdims=True) + prior.sum())
    left = np.log(table[a[rows], b[rows], labels[rows]]).sum() / np.log(prior[labels[rows]]).sum()
    return table.tolist() if 1 - left > _TELLING else None


class Edges(Tabled):
    noun = "edges"
    has_edges = True
    """Whether its rows are edges of the graph, which then have a direction."""

    def graph(self, data: Any, role: str) -> Graph:
        """Its items are ``edge_label_index`` or, as they are listed, its edges."""
        if isinstance(data, Graph | LabelledGraph):
            graph = Graph.of(data)
            return (
                graph
                if graph.pairs is not None
                else self._asking(graph, distinct_edges(graph), role)
            )
        data = pyg.homogeneous(data)
        pairs = getattr(data, "edge_label_index", None)
        own = None
        if pairs is None and (own := getattr(data, "edge_attr", None)) is not None:
            own = inputs.on_host(own).reshape(len(own), -1)
            data = pyg.without(data, "edge_attr")
        graph = Graph.of(data, role)
        pairs = getattr(data, "edge_index", None) if pairs is None else pairs
        return self._asking(graph, distinct_edges(graph) if pairs is None else pairs, role, own)

    def _asking(self, graph: Graph, pairs: Any, role: str, own: Any = None) -> Graph:
        pairs = inputs.on_host(pairs)
        inputs.links(pairs, None, graph.num_nodes)  # which checks them
        if not pairs.size:
            raise InputError(f"{role} has no {self.noun} to classify")
        return graph.with_items(pairs=pairs.astype(np.int64), features=own)

    def _given(self, data: Any) -> Any:
        if isinstance(data, LabelledGraph):
            return data.y if data.graph.pairs is not None else None
        return getattr(pyg.homogeneous(data), "edge_label", None)

    def parse(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        graph = self.graph(data, role)
        if (given := self._given(data)) is not None:
            return graph, *self.parse_labels(SimpleNamespace(y=given), count_items(graph), role)
        if (nodes := self.node_labels(data)) is None:
            raise InputError(f"{role} has no labels: give edge_label, or the nodes' y")
        assert graph.pairs is not None
        return graph, np.array(AGREEMENT), agreement(nodes[1], graph.pairs)

    def node_labels(self, data: Any) -> tuple[np.ndarray, np.ndarray] | None:
        if isinstance(data, LabelledGraph):
            y = data.y if data.graph.pairs is None else data.node_y
            nodes = data.graph.num_nodes
        else:
            data = pyg.homogeneous(data)
            y = getattr(data, "y", None)
            nodes = np.shape(getattr(data, "x", [0]))[0]
        return None if y is None else label_matrix(SimpleNamespace(y=y), nodes, "the nodes")

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        self.state["arcs"] = self.has_edges and graph.flow is not None
        self.state["by_ids"] = True
        if is_large(graph.num_nodes):
            self.state["lean"] = True
        super().fit(graph, labels, node_labels)
        if node_labels is not None and graph.pairs is not None:
            self.state["by_classes"] = _by_classes(
                graph.pairs, labels, node_labels, self.state["directed"]
            )

    def table(self, graph: Graph, frozen: Frozen) -> Any:
        return pair_table(graph, self.state, frozen)

    def split(self, items: Graph, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
        """An edge goes with its reverse or, if nodes' labels are trained on, with its node."""
        pairs: Any = nodes_of(items).pairs
        if self.state.get("by_classes"):
            drawn = np.random.default_rng(seed).random(pairs.max() + 1) < 1 - np.sqrt(1 - share)
            held = drawn[pairs].any(0) & (labels >= 0)
            if len(classes_of(labels[~held])) == len(classes_of(labels)):
                return np.flatnonzero(held)
        keys = pair_keys(pairs, nodes_of(items).num_nodes)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        if not (labels[first] >= 0).any():
            return hold_out(labels, share, seed)
        return np.flatnonzero(np.isin(which, hold_out(labels[first], share, seed)) & (labels >= 0))

    def read_out(self, classes: int) -> ReadOut:
        if (table := self.state.get("by_classes")) and len(table[0][0]) == classes:
            return ByClasses(table)
        return PairReadOut(self.codes, self.state["width"], classes)

    def of_nodes(self, items: Graph, labels: Tensor, node_labels: Tensor | None) -> Tensor:
        """A node's label is hidden if it has edges, and training has none of their labels."""
        ends = _ends(items)
        nodes = nodes_of(items).num_nodes
        if node_labels is None:
            return labels.new_full((nodes,), UNLABELLED, dtype=torch.long)
        seen, any_edge = (
            labels.new_zeros(nodes).index_add_(0, ends.flatten(), which.long().repeat(2))
            for which in (labels >= 0, labels >= UNLABELLED)
        )
        return node_labels.masked_fill(((seen == 0) & (any_edge > 0))[:, None], UNLABELLED)
