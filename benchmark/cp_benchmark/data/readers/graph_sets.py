"""A set of graphs as tables: the nodes name their graph, which a third table may describe."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, Values, table_of
from cp_benchmark.data.readers.nodes import Nodes, read_nodes
from cp_benchmark.data.readers.options import ReadOptions
from cp_plugins.errors import InputError


def _from_table(
    dataset: Dataset, ids: np.ndarray, path: Path, frame: pd.DataFrame | None, options: ReadOptions
) -> Dataset:
    keys = [*options.graph_column, "graph", "graph_id", "graphid", "gid", "id"]
    plain = replace(options, id_column=keys, items="nodes")
    graphs = read_nodes(path, frame, plain, [pa.array(ids.tolist(), pa.large_string())])
    rows = pd.Index(graphs.ids.to_pylist()).get_indexer(ids)
    if (rows < 0).any():
        raise graphs.table.error(
            None, f"the graph {ids[rows.argmin()]!r} has nodes, and no row here"
        )
    dataset.notes += graphs.table.notes
    if empty := len(graphs.ids) - len(ids):
        dataset.notes.append(f"{path.name}: left out {empty:,} graphs that have no nodes")
    labels = None if graphs.labels is None else graphs.labels[rows]
    return table_of(
        dataset.name, len(ids), labels, ids, {k: v[rows] for k, v in graphs.columns.items()}
    )


def _shared_labels(labels: Values, members: np.ndarray) -> tuple[Values, np.ndarray]:
    """Each graph's label from its nodes, and the nodes that contradict it."""
    given = np.flatnonzero(~pd.isna(labels))
    first = np.unique(members, return_index=True)[1]
    first[members[given[::-1]]] = given[::-1]
    return labels[first], given[labels[given] != labels[first][members[given]]]


def as_set(
    dataset: Dataset,
    nodes: Nodes,
    table: tuple[Path, pd.DataFrame | None] | None,
    options: ReadOptions,
) -> None:
    """Labels that differ within a graph are a feature of its nodes, if the graphs have a table."""
    assert nodes.graphs is not None and dataset.columns is not None
    ids, members = np.array(nodes.graphs.categories, object), nodes.graphs.codes.astype(np.int64)
    ends = np.array(dataset.graph.links.nonzero())
    if (across := members[ends[0]] != members[ends[1]]).any():
        u, v = dataset.node_ids[ends[:, across.argmax()]]
        raise InputError(f"{dataset.name}: the edge from {u!r} to {v!r} joins two graphs")
    items = (
        _from_table(dataset, ids, *table, options)
        if table
        else table_of(dataset.name, len(ids), None, ids)
    )
    if nodes.labels is not None:
        shared, odd = _shared_labels(nodes.labels, members)
        if not len(odd):
            if not items.classes:
                items.set_labels(shared)
        elif table:
            dataset.columns[str(nodes.label_name)] = nodes.labels
        else:
            raise nodes.table.error(
                None,
                f"the nodes of the graph {ids[members[odd[0]]]!r} differ in {nodes.label_name!r}. "
                "Give the graphs' labels in graphs.csv, or name their column with --label-column",
            )
    dataset.graph = dataset.graph.with_items(members=members)
    dataset.items = items
    dataset.set_labels(None)
