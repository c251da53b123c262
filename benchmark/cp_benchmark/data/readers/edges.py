"""A table of edges: their ends and weights."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Values
from cp_benchmark.data.readers import cells, cytoscape
from cp_benchmark.data.readers.nodes import read_label_column
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import (
    candidates,
    column_for,
    node_positions,
    required,
    wanted,
    within_graphs,
)
from cp_benchmark.data.readers.stray_rows import refuse_stray_rows
from cp_benchmark.data.readers.table import UNNAMED, NoHeaderError, Table, read_table, tidy
from cp_plugins.errors import InputError
from cp_plugins.graph.large import in_threads

_ENDS = ("source", "target")
_BY_DEFAULT = (["0", "1"], ["_c0", "_c1"], ["v1", "v2"])  # what pandas, Spark and R call them
_TIMES = 1e8  # a third column above this holds times
_SUMMED_UP = ("nodes", "labels")  # the items for which edges' columns become the nodes' features
_REMEDY = ". To leave out such edges, pass --drop-unknown"


@dataclass
class Edges:
    table: Table
    ends: list[str]
    """The two columns' names."""
    no_header: NoHeaderError | None = None
    """What to raise if the first row turns out not to be an edge."""
    labels: Values | None = None
    columns: dict[str, Values] | None = None
    """The edges' own columns. Labels and ids are read only if edges are classified."""
    ids: np.ndarray | None = None

    @property
    def mentioned(self) -> list[pa.Array]:
        return [self.table.columns[name] for name in self.ends]


def names_ends(names: list[str], options: ReadOptions) -> bool:
    """Whether a header is that of a table of edges."""
    return all(candidates(role, names, options) for role in _ENDS) or cytoscape.has_edges(names)


def read_edges(path: Path, frame: pd.DataFrame | None, options: ReadOptions) -> Edges:
    def is_header(names: list[str]) -> bool:
        return all(candidates(role, names, options) for role in _ENDS)

    def has_default_names(names: list[str]) -> bool:
        """In a text file, a bare 0 and 1 are an edge."""
        named = [name for name in names if not UNNAMED.fullmatch(name)][:2]
        typed = frame is not None or path.suffix.lower() == ".parquet"
        return named in _BY_DEFAULT and (typed or names[0] not in ("0", "v1"))

    both = " and ".join(wanted(role, options) for role in _ENDS)
    try:
        table = read_table(path, is_header, both, frame, how=options.for_files)
        return Edges(table, [column_for(r, table, table.columns, options) or "" for r in _ENDS])
    except NoHeaderError as error:
        missing = error
    with suppress(NoHeaderError):
        table = read_table(path, cytoscape.has_edges, both, frame, how=options.for_files)
        return Edges(table, cytoscape.split_names(table))
    try:
        table = read_table(path, has_default_names, both, frame, how=options.for_files)
    except NoHeaderError:
        try:
            table = read_table(path, None, both, frame, how=options.for_files)
        except InputError as error:
            raise NoHeaderError(f"{missing}. Read without a header: {error}") from None
    names = [name for name in table.columns if name][:2]
    if len(names) < 2 or (not table.delimiter and names not in _BY_DEFAULT):
        raise missing
    table.notes.append(f"{path.name} names no ends, so its first two columns are taken for them")
    return Edges(table, names, missing)


def scope(edges: Edges, options: ReadOptions) -> bool:
    """If the table says which graph an edge is in, its ends become ids within that graph."""
    table = edges.table
    if options.items != "graphs" or not (
        graph := column_for("graph", table, table.columns, options)
    ):
        return False
    for name, role in zip(edges.ends, _ENDS, strict=True):
        table.columns[name] = within_graphs(table, graph, name, role)
    del table.columns[graph]
    return True


def _weight_column(edges: Edges, others: list[str], options: ReadOptions) -> str | None:
    table = edges.table
    name = column_for("weight", table, others, options)
    if name is None and options.weight_column:
        raise table.error(None, f"no column is named {' or '.join(options.weight_column)}")
    if name is None and edges.no_header and len(others) == 1:
        values = pd.to_numeric(table.columns[others[0]].to_pandas(), errors="coerce")
        if ((values > 0) & (values < _TIMES)).all():
            name = others[0]
            table.notes.append(
                f"{table.path.name}: column {name} is the weight, unless --ignore {name}"
            )
    return name


def _weights(table: Table, name: str, ends: np.ndarray, options: ReadOptions) -> np.ndarray:
    typed = required(table, name, "weight")
    weights = cells.read_columns(table, [name], (), options.decimal)[name]
    if isinstance(weights, pd.Categorical):
        weights = pd.to_numeric(np.asarray(weights), errors="coerce")
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        cause = "is negative" if weights[row] < 0 else "is not a number"
        raise table.error(row, f"the weight {typed[row].as_py()!r} {cause}")
    pairs = ends.min(axis=0).astype(np.int64) * (int(ends.max(initial=0)) + 1) + ends.max(axis=0)
    grouped = pd.Series(weights, dtype=float).groupby(pairs)
    differ = (grouped.transform("min") < grouped.transform("max")) & (ends[0] != ends[1])
    if differ.any():
        table.notes.append(
            f"{table.path.name}: {differ.sum():,} rows repeat an edge with another weight, first "
            f"on {table.where(differ.idxmax())}. Each edge has their {options.merge or 'max'}; "
            "--merge chooses max, min, mean or sum"
        )
    return grouped.transform(options.merge).to_numpy() if options.merge else np.asarray(weights)


def _own_ids(table: Table) -> np.ndarray | None:
    ids = cells.keys(table.columns["id"])
    if cells.given(ids).all() and len(ids.unique()) == len(ids):
        return ids.to_numpy(zero_copy_only=False)
    table.notes.append(f"{table.path.name}: ignored the column id, which has gaps or repeats")
    return None


def _readable(table: Table, names: list[str], options: ReadOptions) -> dict[str, Values]:
    """The columns that can say something of the nodes. One that cannot be read is left out."""
    categorical = set(map(tidy, options.categorical))
    names = [name for name in names if name != "id"]
    columns: dict[str, Values] = {}
    for group in (names, *([name] for name in names)):  # together, they show the decimal mark
        try:
            missing = [name for name in group if name not in columns]
            columns |= cells.read_columns(table, missing, categorical, options.decimal, options)
        except InputError as error:
            table.notes += [str(error)] if group is not names else []
    return columns


def mentioned_ids(edges: Edges) -> pd.DataFrame:
    """The table of nodes for an edge list that comes alone."""
    table = edges.table
    if not len(table):
        raise table.error(None, "there are no edges below the header")
    ends = [required(table, *pair) for pair in zip(edges.ends, _ENDS, strict=True)]
    counts = pa.concat_arrays(list(map(cells.keys, ends))).to_pandas().value_counts(sort=False)
    if edges.no_header:  # a header that was not recognised would pass for an edge
        first = [cells.first(cells.keys(end)) for end in ends]
        if not all(node.isdecimal() for node in first) and counts[first].max() == 1:
            raise edges.no_header
    return pd.DataFrame({"id": counts.index.sort_values()})


def join(
    edges: Edges, ids: pa.Array, nodes: Path, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray | None]:
    """The ends' positions among the nodes, and any weights."""
    table = edges.table
    options = options.as_spelt(table.columns)
    if edges.no_header and len(table):
        first = [cells.first(end) for end in edges.mentioned]
        if not any(node is not None and cells.has(ids, node) for node in first):
            raise edges.no_header
    refuse_stray_rows(table, edges.ends, lambda node: cells.has(ids, node))
    typed = [required(table, *pair) for pair in zip(edges.ends, _ENDS, strict=True)]
    remedy = None if options.drop_unknown else _REMEDY
    ends = np.stack(in_threads(lambda end: node_positions(table, end, ids, nodes, remedy), typed))
    if not (known := (ends >= 0).all(0)).all():
        if not known.any():
            raise table.error(0, f"no edge joins two nodes of {nodes.name}: check the id column")
        where = table.where(int(known.argmin()))
        table.notes.append(
            f"{table.path.name}: dropped {(~known).sum():,} edges to unknown nodes, first on "
            f"{where}"
        )
        table.keep(np.asarray(known))
        ends = ends[:, known]
    others = [n for n in table.columns if n not in ("", *edges.ends, *options.unread)]
    others = [name for name in others if not options.for_files.skips(name)]
    if options.items == "edges" and (label := column_for("label", table, others, options)):
        edges.labels = read_label_column(table, label, options)
        others.remove(label)
    name = _weight_column(edges, others, options)
    unused = [other for other in others if other != name]
    if options.items == "edges":
        own = [other for other in unused if other != "id"]
        edges.ids = _own_ids(table) if "id" in unused else None
        unused = []
        categorical = set(map(tidy, options.categorical))
        edges.columns = cells.read_columns(table, own, categorical, options.decimal, options)
    elif options.edge_columns and options.items in _SUMMED_UP and not edges.no_header:
        edges.columns = _readable(table, unused, options)
        unused = [other for other in unused if other not in edges.columns]
    if unused:
        table.notes.append(f"{table.path.name}: ignored the columns {', '.join(unused)}")
    return ends, None if name is None else _weights(table, name, ends, options)
