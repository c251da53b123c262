"""A graph as a table of nodes and a table of edges, in a folder or in memory."""

from itertools import product
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, EdgeRows, assemble
from cp_benchmark.data.readers import cells, workbooks
from cp_benchmark.data.readers.classes import MAX_CLASSES as MAX_CLASSES
from cp_benchmark.data.readers.edges import join, read_edges, take_weights
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import DOUBTFUL_LABELS
from cp_benchmark.data.readers.units import READERS, Place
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
    node_file, edge_file, graph_file = (find(folder, own) for own in ("nodes", "edges", "graphs"))
    if edge_file is None:
        raise InputError(f"{folder} has no edges.csv (or .tsv, .txt or .parquet)")
    dataset = read_tables(name, node_file, edge_file, options, graph_file)
    if graph_file and graph_file.is_file() and dataset.graph.members is None:
        dataset.notes.append(f"{graph_file.name} is read only with --head graph")
    return dataset


def _place(name: str, rows: Rows) -> Place:
    return (Path(name), rows) if isinstance(rows, pd.DataFrame) else (rows, None)


def read_tables(
    name: str,
    node_table: Rows | None,
    edge_table: Rows,
    options: ReadOptions,
    graph_table: Rows | None = None,
) -> Dataset:
    reader = READERS[options.items]
    edges = read_edges(*_place(f"{name} edges", edge_table), options)
    if node_table is None:
        nodes = reader.named_by(name, edges)
    else:
        nodes = reader.nodes(_place(f"{name} nodes", node_table), edges, options)

    spelt = options.as_spelt(edges.table.columns)
    ends = join(edges, nodes.ids, nodes.table.path, spelt)
    reader.edge_labels(edges, spelt)
    weights = take_weights(edges, ends, spelt)
    reader.edge_columns(edges, spelt)
    if edges.spare:
        ignored = f"{edges.table.path.name}: ignored the columns {', '.join(edges.spare)}"
        edges.table.notes.append(ignored)
    pa.default_memory_pool().release_unused()

    dataset = assemble(name, None, len(nodes.ids), ends, weights)
    dataset.label_sets = nodes.label_sets
    dataset.ids = nodes.ids.to_numpy(zero_copy_only=False)
    dataset.set_labels(nodes.labels)
    dataset.columns, dataset.train_mask = nodes.columns, nodes.train_mask
    dataset.notes = nodes.table.notes + edges.table.notes + dataset.notes
    dataset.date_order = options.dates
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
    graphs = None if graph_table is None else _place(f"{name} graphs", graph_table)
    reader.add_items(dataset, nodes, edges, ends, graphs, options)
    return dataset
