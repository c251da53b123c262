"""The unit graph. A set of graphs is held as one graph with many components."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, LabelledGraph, inputs, pyg
from cp_plugins.graph.items import count_items, nodes_of, part
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.heads.units.base import ReadOut
from cp_plugins.heads.units.measures import Frozen, graph_table, membership
from cp_plugins.heads.units.tabled import Tabled
from cp_plugins.nn.layers import Linear

_DEGREES = 16  # places of the one-hot degree; larger ones share the last


def _is_one(data: Any) -> bool:
    """PyG's datasets pass for their joined data, but are indexed by number."""
    return not isinstance(data, list | tuple) and not hasattr(data, "index_select")


def _joined(graphs: list[Any], role: str) -> Graph:
    """Without features, a node has its degree."""
    counts = [len(g.x) if getattr(g, "x", None) is not None else g.num_nodes for g in graphs]
    if not graphs or not all(counts):
        raise InputError(
            f"{role}: " + (f"graph {counts.index(0)} is empty" if graphs else "there are no graphs")
        )
    blank = getattr(graphs[0], "x", None) is None
    x = [
        np.ones((n, 1)) if blank else inputs.on_host(g.x)
        for g, n in zip(graphs, counts, strict=True)
    ]
    if len({part.shape[1:] for part in x}) > 1:
        raise InputError(f"{role}: its graphs differ in their number of features")
    ends = [np.zeros((2, 0), np.int64)]
    weights = [np.zeros(0)]
    for number, (data, start) in enumerate(zip(graphs, np.cumsum([0, *counts]), strict=False)):
        own, values = pyg.edges(data, role, counts[number])
        if own is not None and own.size:
            if not 0 <= own.min() <= own.max() < counts[number]:
                raise InputError(f"{role}: edge_index of graph {number} is out of range")
            ends.append(own + start)
            weights.append(
                np.ones(own.shape[1]) if values is None else inputs.on_host(values).ravel()
            )
    whole = Graph(np.vstack(x), np.hstack(ends), np.concatenate(weights))
    if blank:
        degrees = np.minimum(np.diff(whole.links.indptr), _DEGREES - 1)
        whole = whole.with_features(np.eye(_DEGREES)[degrees])
    return whole.with_items(members=np.arange(len(graphs)).repeat(counts))


class Pooling(ReadOut):
    """A linear layer on the mean of the nodes' rectified outputs."""

    def __init__(self, codes: int, classes: int) -> None:
        super().__init__(codes)
        self.classify = Linear(codes, classes)

    def pool(self, embedding: Tensor, items: Graph) -> Tensor:
        graph = nodes_of(items)
        return graph.operator("pooling", lambda: normalise_rows(membership(graph))) @ embedding

    def forward(self, outputs: Tensor, items: Graph) -> Tensor:
        return self.classify(self.pool(outputs.relu(), items))


class Graphs(Tabled):
    noun = "graphs"

    def __init__(self, codes: int, batch: int) -> None:
        super().__init__(codes)
        self.batch = batch

    def graph(self, data: Any, role: str) -> Graph:
        """From a list of ``Data``, a PyG dataset or a ``Batch``."""
        data = pyg.as_list(data)
        if not _is_one(data):
            return _joined(list(data), role)
        graph = Graph.of(data, role)
        if graph.members is None:
            raise InputError(f"{role} is one graph, and the head graph needs a list or a dataset")
        return graph

    def parse(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        data = pyg.as_list(data)
        graph = self.graph(data, role)
        if not _is_one(data):
            cells: list[Any] = [getattr(one, "y", None) for one in data]
            if any(np.prod(np.shape(cell)) != 1 for cell in cells):
                raise InputError(f"{role}: each graph's y must be one label")
            data = SimpleNamespace(y=[c.item() if hasattr(c, "item") else c for c in cells])
        return graph, *self.parse_labels(data, count_items(graph), role)

    def several(self, source: Any) -> list[Any]:
        """A list of single graphs is one source."""
        listed = isinstance(source, list | tuple) and len(source) > 0
        sets = listed and (
            not _is_one(pyg.as_list(source[0])) or isinstance(source[0], LabelledGraph)
        )
        return list(source) if sets else [source]

    def table(self, graph: Graph, frozen: Frozen) -> Any:
        return graph_table(graph, self.state["columns"])

    def batches(self, items: Graph) -> list[tuple[Graph, Any]]:
        """They are drawn once, so that each keeps its operators from epoch to epoch."""

        def build() -> list[tuple[Graph, Any]]:
            members = nodes_of(items).members
            count = math.ceil(items.num_nodes / self.batch)
            batch = np.random.default_rng(0).permutation(items.num_nodes) % count
            chosen = [
                (np.flatnonzero(batch[members] == k), np.flatnonzero(batch == k))
                for k in range(count)
            ]
            return [
                (part(items, nodes, rows), torch.as_tensor(rows, device=items.device))
                for nodes, rows in chosen
            ]

        return items.cached(("batches", self.batch), build)

    def read_out(self, classes: int) -> ReadOut:
        return Pooling(self.codes, classes)

    def of_nodes(self, items: Graph, labels: Tensor, node_labels: Tensor | None) -> Tensor:
        return self.coarse(labels)[torch.as_tensor(nodes_of(items).members, device=labels.device)]
