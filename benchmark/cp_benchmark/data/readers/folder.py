"""A graph as a table of nodes and a table of edges, in a folder or in memory."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, EdgeRows, assemble, table_of
from cp_benchmark.data.readers import cells, workbooks
from cp_benchmark.data.readers.classes import MAX_CLASSES as MAX_CLASSES
from cp_benchmark.data.readers.edges import join, mentioned_ids, read_edges, scope
from cp_benchmark.data.readers.graph_sets import as_set
from cp_benchmark.data.readers.nodes import read_nodes
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import DOUBTFUL_LABELS
from cp_plugins.errors import InputError

Rows: TypeAlias = Path | pd.DataFrame
# Groups from the most to the least certain. A folder of parts may have no suffix.
_SUFFIXES = ((".csv", ".tsv", ".parquet"), (".xlsx", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ""))
TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
"""The suffixes of a file that holds one table."""
_OTHER_NAMES = {"nodes": ("vertices",), "edges": ("relationships", "links")}


def find(folder: Path, stem: str) -> Path | None:
    for name, suffixes in product((stem, *_OTHER_NAMES.get(stem, ())), _SUFFIXES):
        names = [name + suffix for suffix in suffixes]
        found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
        if len(found) > 1:
            raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
        if found:
            return found[0]
    return None


def sheets_of(path: Path) -> tuple[Path | None, Path | None]:
    """A workbook's sheets of nodes and of edges. Its only sheet is an edge list."""
    sheets = workbooks.sheets(path)
    nodes, edges = (
        next((s for s in sheets if s.name.strip().lower() in (stem, *_OTHER_NAMES[stem])), None)
        for stem in ("nodes", "edges")
    )
    return (None, sheets[0]) if len(sheets) == 1 and nodes is None else (nodes, edges)


def read_folder(name: str, folder: Path, options: ReadOptions) -> Dataset:
    node_file, edge_file = find(folder, "nodes"), find(folder, "edges")
    if edge_file is None or (node_file is None and options.items == "graphs"):
        missing = "edges" if edge_file is None else "nodes"
        raise InputError(f"{folder} has no {missing}.csv (or .tsv, .txt or .parquet)")
    graph_file = find(folder, "graphs")
    if graph_file and graph_file.is_file() and options.items != "graphs":
        dataset = read_tables(name, node_file, edge_file, options)
        dataset.notes.append(f"{graph_file.name} is read only with --head graph")
        return dataset
    return read_tables(name, node_file, edge_file, options, graph_file)


def read_tables(
    name: str,
    node_table: Rows | None,
    edge_table: Rows,
    options: ReadOptions,
    graph_table: Rows | None = None,
) -> Dataset:
    def place(part: str, rows: Rows) -> tuple[Path, pd.DataFrame | None]:
        return (Path(f"{name} {part}"), rows) if isinstance(rows, pd.DataFrame) else (rows, None)

    edges = read_edges(*place("edges", edge_table), options)
    scoped = scope(edges, options)
    if node_table is None:
        node_file, node_frame = place("nodes", mentioned_ids(edges))
        nodes = read_nodes(node_file, node_frame, ReadOptions(), [pa.array([])])
        nodes.table.notes = ["there is no table of nodes, so they are those that the edges name"]
    else:
        node_file, node_frame = place("nodes", node_table)
        # The nodes' own classes may help to label edges, whatever the edges' labels are.
        own = replace(options, label_type="class") if options.items == "edges" else options
        nodes = read_nodes(node_file, node_frame, own, edges.mentioned, scoped)
    ends, weights = join(edges, nodes.ids, node_file, options)
    pa.default_memory_pool().release_unused()
    dataset = assemble(name, None, len(nodes.ids), ends, weights)
    dataset.label_sets = nodes.label_sets
    dataset.ids = nodes.ids.to_numpy(zero_copy_only=False)
    dataset.set_labels(nodes.labels)
    dataset.columns, dataset.train_mask = nodes.columns, nodes.train_mask
    dataset.notes = nodes.table.notes + edges.table.notes + dataset.notes
    dataset.date_order = options.dates
    dataset.has_node_table = node_table is not None
    dataset.edges = EdgeRows(ends, edges.columns) if edges.columns else None
    if (
        nodes.labels is not None
        and not options.label_column
        and nodes.label_name in DOUBTFUL_LABELS
    ):
        dataset.guessed_label = nodes.label_name
    kinds = edges.table.columns.get("type")
    if kinds is not None and cells.among(cells.as_text(kinds), ["undirected"]).all():  # Gephi's
        dataset.graph.forget_direction()
    if options.items == "edges":
        dataset.items = table_of(name, ends.shape[1], edges.labels, edges.ids, edges.columns)
        dataset.items.date_order = options.dates
        dataset.graph = dataset.graph.with_items(pairs=ends.astype(int))
    if options.items == "graphs":
        as_set(
            dataset, nodes, None if graph_table is None else place("graphs", graph_table), options
        )
    return dataset
