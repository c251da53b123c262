"""A table of edges: their ends and weights."""

from contextlib import suppress
from dataclasses import dataclass, field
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
    spare: list[str] = field(default_factory=list)
    """The columns that have no role yet."""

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
    if not (graph := column_for("graph", table, table.columns, options)):
        return False
    for name, role in zip(edges.ends, _ENDS, strict=True):
        table.columns[name] = within_graphs(table, graph, name, role)
    del table.columns[graph]
    return True


def _weight_column(edges: Edges, options: ReadOptions) -> str | None:
    table, others = edges.table, edges.spare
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


def take_weights(edges: Edges, ends: np.ndarray, options: ReadOptions) -> np.ndarray | None:
    if (name := _weight_column(edges, options)) is None:
        return None
    edges.spare.remove(name)
    table = edges.table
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


def take_labels(edges: Edges, options: ReadOptions) -> None:
    if name := column_for("label", edges.table, edges.spare, options):
        edges.labels = read_label_column(edges.table, name, options)
        edges.spare.remove(name)


def take_all_columns(edges: Edges, options: ReadOptions) -> None:
    """For edges that are labelled: their ids, and all else as their features."""
    names = [name for name in edges.spare if name != "id"]
    edges.ids = _own_ids(edges.table) if "id" in edges.spare else None
    categorical = set(map(tidy, options.categorical))
    edges.columns = cells.read_columns(edges.table, names, categorical, options.decimal, options)
    edges.spare = []


def take_readable_columns(edges: Edges, options: ReadOptions) -> None:
    """Those that can say something of the nodes. One that cannot be read is left out."""
    table, categorical = edges.table, set(map(tidy, options.categorical))
    names = [name for name in edges.spare if name != "id"]
    columns: dict[str, Values] = {}
    for group in (names, *([name] for name in names)):  # together, they show the decimal mark
        try:
            missing = [name for name in group if name not in columns]
            columns |= cells.read_columns(table, missing, categorical, options.decimal, options)
        except InputError as error:
            table.notes += [str(error)] if group is not names else []
    edges.columns = columns
    edges.spare = [name for name in edges.spare if name not in columns]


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


def join(edges: Edges, ids: pa.Array, nodes: Path, options: ReadOptions) -> np.ndarray:
    """The ends' positions among the nodes. The table's other columns become ``spare``."""
    table = edges.table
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
    edges.spare = [name for name in others if not options.for_files.skips(name)]
    return ends
