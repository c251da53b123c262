"""A set of graphs as tables: the nodes name their graph, which a third table may describe."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, table_of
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


def _shared_labels(
    labels: pd.Categorical, members: np.ndarray
) -> tuple[pd.Categorical, np.ndarray]:
    """Each graph's label from its nodes, and the nodes that contradict it."""
    codes = np.full(members.max() + 1, -1)
    np.maximum.at(codes, members, labels.codes)
    odd = np.flatnonzero((labels.codes >= 0) & (labels.codes != codes[members]))
    return pd.Categorical.from_codes(codes, labels.categories), odd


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
    if dataset.labels is not None:
        shared, odd = _shared_labels(dataset.labels, members)
        if not len(odd):
            items.labels = shared if items.labels is None else items.labels
        elif table:
            dataset.columns[str(nodes.label_name)] = dataset.labels
        else:
            raise nodes.table.error(
                None,
                f"the nodes of the graph {ids[members[odd[0]]]!r} differ in {nodes.label_name!r}. "
                "Give the graphs' labels in graphs.csv, or name their column with --label-column",
            )
    dataset.graph, dataset.items, dataset.labels = (
        dataset.graph.with_items(members=members),
        items,
        None,
    )
