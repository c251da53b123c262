"""For each kind of item, where a graph's tables and PyG's objects have its rows and labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, named, table_of
from cp_benchmark.data.readers import edges as edge_table
from cp_benchmark.data.readers.edges import Edges
from cp_benchmark.data.readers.graph_sets import as_set
from cp_benchmark.data.readers.nodes import Nodes, read_nodes
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import column_for, wanted, within_graphs
from cp_benchmark.data.readers.table import Table
from cp_plugins.errors import InputError
from cp_plugins.graph.items import count_items
from cp_plugins.graph.pyg import as_list
from cp_plugins.heads.labels.several import label_matrix
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import NUMBER_HEADS

Place = tuple[Path, pd.DataFrame | None]
"""A file; or a data frame, and what messages call it."""


def _head(name: str) -> Any:
    return make_registry().get("head", name).build()


def _graph_of(name: str, data: Any, head: str) -> Dataset:
    return Dataset(
        name, _head(head).graph(data, name), train_mask=getattr(data, "train_mask", None)
    )


def _with_label_sets(dataset: Dataset, data: Any) -> Dataset:
    if getattr(data, "y", None) is not None:
        classes, matrix = label_matrix(data, dataset.graph.num_nodes, dataset.name)
        dataset.label_sets = list(map(str, classes)), matrix
    return dataset


def _with_items(dataset: Dataset, data: Any, given: Any, head: str, numeric: bool) -> Dataset:
    """With a table of edges or graphs. It has labels unless ``given`` is None."""
    labels: Any = None
    if given is not None and numeric:
        labels = _head(NUMBER_HEADS[head]).parse(data, dataset.name)[2]
    elif given is not None:
        labels = named(*_head(head).parse(data, dataset.name)[1:])
    dataset.items = table_of(dataset.name, count_items(dataset.graph), labels)
    return dataset


class NodeReader:
    """The nodes have the labels, and the edges' columns are summed up for each node."""

    tables: tuple[str, ...] = ("nodes", "edges")

    def nodes(self, place: Place, edges: Edges, options: ReadOptions) -> Nodes:
        return read_nodes(*place, options, edges.mentioned)

    def named_by(self, name: str, edges: Edges) -> Nodes:
        """The nodes of an edge list that comes alone."""
        ids = edge_table.mentioned_ids(edges)
        nodes = read_nodes(Path(f"{name} nodes"), ids, ReadOptions(), [pa.array([])])
        nodes.table.notes = ["there is no table of nodes, so they are those that the edges name"]
        return nodes

    def edge_labels(self, edges: Edges, options: ReadOptions) -> None:
        """Take any label from the edges' spare columns, before the weight is looked for."""

    def edge_columns(self, edges: Edges, options: ReadOptions) -> None:
        """Take what is of use from the columns that are left."""
        if options.edge_columns and not edges.no_header:
            edge_table.take_readable_columns(edges, options)

    def add_items(
        self,
        dataset: Dataset,
        nodes: Nodes,
        edges: Edges,
        ends: np.ndarray,
        graphs: Place | None,
        options: ReadOptions,
    ) -> None:
        """Give the dataset a table of its rows, unless those are its nodes."""

    def from_pyg(self, name: str, data: Any, options: ReadOptions) -> Dataset:
        return Dataset.from_data(name, data)


class LabelsReader(NodeReader):
    def from_pyg(self, name: str, data: Any, options: ReadOptions) -> Dataset:
        return _with_label_sets(_graph_of(name, data, "multilabel"), data)


class EdgeReader(NodeReader):
    def nodes(self, place: Place, edges: Edges, options: ReadOptions) -> Nodes:
        """The nodes' own classes may help to label edges, whatever the edges' labels are."""
        return super().nodes(place, edges, replace(options, label_type="class"))

    def edge_labels(self, edges: Edges, options: ReadOptions) -> None:
        edge_table.take_labels(edges, options)

    def edge_columns(self, edges: Edges, options: ReadOptions) -> None:
        edge_table.take_all_columns(edges, options)

    def add_items(
        self,
        dataset: Dataset,
        nodes: Nodes,
        edges: Edges,
        ends: np.ndarray,
        graphs: Place | None,
        options: ReadOptions,
    ) -> None:
        rows = table_of(dataset.name, ends.shape[1], edges.labels, edges.ids, edges.columns)
        dataset.items = replace(rows, date_order=options.dates)
        dataset.graph = dataset.graph.with_items(pairs=ends.astype(int))

    def from_pyg(self, name: str, data: Any, options: ReadOptions) -> Dataset:
        dataset = _with_label_sets(_graph_of(name, data, "edge"), data)
        given = getattr(data, "edge_label", None)
        return _with_items(dataset, data, given, "edge", options.numeric)


class PairReader(NodeReader):
    def edge_columns(self, edges: Edges, options: ReadOptions) -> None:
        """They would give a hidden edge away."""

    def from_pyg(self, name: str, data: Any, options: ReadOptions) -> Dataset:
        dataset = Dataset.from_data(name, data)
        if hasattr(data, "edge_label_index"):
            dataset.asked_pairs = _head("link").graph(data, name).pairs
        return dataset


class GraphReader(NodeReader):
    tables = ("nodes", "edges", "graphs")

    def nodes(self, place: Place, edges: Edges, options: ReadOptions) -> Nodes:
        """If the edges name their graph too, an id means something only within its graph."""
        scoped = edge_table.scope(edges, options)

        def graph_column(table: Table, id_name: str) -> str:
            if (name := column_for("graph", table, table.columns, options)) is None:
                raise table.error(None, f"a set of graphs needs {wanted('graph', options)}")
            if scoped:
                table.columns[id_name] = within_graphs(table, name, id_name, "id")
            return name

        return read_nodes(*place, options, edges.mentioned, graph_column)

    def named_by(self, name: str, edges: Edges) -> Nodes:
        raise InputError(
            f"{name} has only edges. A set of graphs needs nodes.csv too, with each node's graph"
        )

    def edge_columns(self, edges: Edges, options: ReadOptions) -> None:
        """Whole graphs are measured by their nodes."""

    def add_items(
        self,
        dataset: Dataset,
        nodes: Nodes,
        edges: Edges,
        ends: np.ndarray,
        graphs: Place | None,
        options: ReadOptions,
    ) -> None:
        as_set(dataset, nodes, graphs, options)

    def from_pyg(self, name: str, data: Any, options: ReadOptions) -> Dataset:
        data = as_list(data)
        dataset = _graph_of(name, data, "graph")
        first = data if hasattr(data, "graph") else data[0]
        return _with_items(dataset, data, getattr(first, "y", None), "graph", options.numeric)


READERS: dict[str, NodeReader] = {
    "nodes": NodeReader(),
    "labels": LabelsReader(),
    "edges": EdgeReader(),
    "pairs": PairReader(),
    "graphs": GraphReader(),
}
