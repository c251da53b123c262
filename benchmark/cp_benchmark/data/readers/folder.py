"""A graph as a table of nodes and a table of edges, in a folder or in memory."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import Column, Dataset, assemble
from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table, read_table, tidy
from cp_plugins.errors import InputError

Rows: TypeAlias = Path | pd.DataFrame
MAX_CLASSES = 1000
_SUFFIXES = (".csv", ".tsv", ".parquet")
# Usual names, in groups from the most to the least certain. Underscores and hyphens are ignored.
_USUAL = {
    "id": (("id", "nodeid"), ("node", "vertex", "vertexid"), ("name", "key", "uid")),
    "label": (
        ("label", "labels"),
        ("class", "classlabel", "classname"),
        ("y", "target", "category"),
    ),
    "source": (("source", "src", "from", "sourceid", "fromid"), ("u", "node1", "id1", "start")),
    "target": (
        ("target", "dst", "dest", "destination", "to", "targetid", "toid"),
        ("v", "node2", "id2", "end"),
    ),
    "weight": (("weight", "weights", "edgeweight"), ("w",)),
}
_TOTALS = ("total", "totals", "grand total", "sum")


def find(folder: Path, stem: str) -> Path | None:
    names = [stem + suffix for suffix in _SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None


def _candidates(role: str, names: Collection[str], options: ReadOptions) -> list[str]:
    if chosen := getattr(options, f"{role}_column"):
        return [name for name in names if name in map(tidy, chosen)]
    for group in _USUAL[role]:
        if found := [name for name in names if name.replace("_", "").replace("-", "") in group]:
            return found
    return []


def _column(role: str, table: Table, names: Collection[str], options: ReadOptions) -> str | None:
    found = _candidates(role, names, options)
    if len(found) > 1:
        raise table.error(
            None, f"both {found[0]!r} and {found[1]!r} could be the {role}: pass --{role}-column"
        )
    return found[0] if found else None


def _wanted(role: str, options: ReadOptions) -> str:
    names = ", ".join(getattr(options, f"{role}_column") or _USUAL[role][0][:3])
    return f"the {role} column ({names}; or name it with --{role}-column)"


def _required(table: Table, name: str, what: str) -> pa.Array:
    column = table.columns.get(name, pa.nulls(len(table)))
    for row in np.flatnonzero(~cells.given(column))[:1]:
        raise table.error(row, f"the {what} is empty")
    return column


def _drop_index(table: Table, id_name: str) -> None:
    """Drop what pandas and R write in front of the real columns."""
    for name in ("", "index", "level_0"):
        if name in table.columns and name != id_name:
            text = cells.as_text(table.columns[name])
            counts = pc.utf8_is_digit(text).true_count == len(text)
            if name == "" or (counts and name in list(table.columns)[:1]):
                del table.columns[name]
                table.notes.append(f"{table.path.name}: ignored the row index column")


def _first_rows(table: Table, ids: pa.Array, columns: dict[str, Column]) -> np.ndarray:
    """Which rows are the first for their id. Later ones must agree with the first."""
    codes = ids.dictionary_encode().indices.to_numpy()
    first = np.unique(codes, return_index=True)[1][codes]
    repeats = np.flatnonzero(first != np.arange(len(ids)))
    if len(repeats):
        for name, column in columns.items():
            values = column.codes if isinstance(column, pd.Categorical) else column
            a, b = values[repeats], values[first[repeats]]
            for row in repeats[(a != b) & ~(np.isnan(a) & np.isnan(b))][:1]:
                raise table.error(
                    row,
                    f"conflicting duplicate: node {ids[row].as_py()!r} is also on "
                    f"{table.where(first[row])}, with another {name!r}",
                )
        table.notes.append(f"{table.path.name}: merged {len(repeats):,} repeated nodes")
    return first == np.arange(len(ids))


def _labels(table: Table, name: str) -> pd.Categorical:
    labels = cells.categories(table.columns[name])
    classes = list(labels.categories)
    if len(classes) > MAX_CLASSES:
        raise table.error(
            None,
            f"column {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "If it is not the label, pass --label-column",
        )
    for label in classes:
        if label.lower() in (*cells.MISSING, "-1", "?", "-"):
            table.notes.append(f"{label!r} is read as a class: only an empty label is unlabelled")
    if len({label.casefold() for label in classes}) < len(classes):
        table.notes.append("some labels differ only in letter case, and are separate classes")
    return labels


def _read_nodes(
    path: Path, frame: pd.DataFrame | None, options: ReadOptions, mentioned: Sequence[pa.Array]
) -> tuple[Table, pa.Array, pd.Categorical | None, dict[str, Column]]:
    def is_header(names: list[str]) -> bool:
        indexed = names[:1] == [""] and len(names) > 1 and all(names[1:]) and not options.id_column
        return bool(_candidates("id", names, options)) or indexed

    if frame is not None and not _candidates("id", [tidy(str(n)) for n in frame], options):
        frame = frame.rename_axis(frame.index.name if options.id_column else "id").reset_index()
    table = read_table(path, is_header, _wanted("id", options), frame)
    if not len(table):
        raise table.error(None, "there are no nodes below the header")
    id_name = _column("id", table, table.columns, options) or ""
    _drop_index(table, id_name)
    last = str(_required(table, id_name, "id")[-1].as_py())
    if last.lower() in _TOTALS and not any(pc.equal(end, last).true_count for end in mentioned):
        raise table.error(len(table) - 1, f"{last!r} looks like a row of totals: delete it")
    ids = cells.keys(table.columns[id_name])
    ignored = {id_name, *map(tidy, options.ignore)}
    names = [name for name in table.columns if name not in ignored]
    reserved = {*options.features, *map(tidy, options.categorical), *("y" if "x" in names else "")}
    free = names if options.label_column else [name for name in names if name not in reserved]
    label_name = _column("label", table, free, options)
    features = [name for name in names if name != label_name]
    columns = cells.read_columns(
        table, features, set(map(tidy, options.categorical)), options.decimal
    )
    if label_name is not None:
        columns[label_name] = _labels(table, label_name)
        if label_name != "label":
            table.notes.append(f"{path.name}: column {label_name!r} is the label")
    first = _first_rows(table, ids, columns)
    if not first.all():
        ids, columns = ids.filter(first), {name: column[first] for name, column in columns.items()}
    labels = None if label_name is None else pd.Categorical(columns.pop(label_name))
    return table, ids, labels if labels is not None and len(labels.categories) else None, columns


def _positions(table: Table, end: pa.Array, ids: pa.Array, nodes: Path) -> np.ndarray:
    found = pc.index_in(end, ids)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(cells.whole(end), ids))
    for row in np.flatnonzero(~cells.given(found))[:1]:
        raise table.error(row, f"unknown node {end[row].as_py()!r}: it is not in {nodes.name}")
    return found.to_numpy().astype(np.int64)


def _weights(table: Table, name: str, ends: np.ndarray, options: ReadOptions) -> np.ndarray:
    typed = _required(table, name, "weight")
    weights = cells.read_columns(table, [name], (), options.decimal)[name]
    if isinstance(weights, pd.Categorical):
        weights = pd.to_numeric(np.asarray(weights), errors="coerce")
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        cause = "is negative" if weights[row] < 0 else "is not a number"
        raise table.error(row, f"the weight {typed[row].as_py()!r} {cause}")
    pairs = ends.min(axis=0) * (ends.max(initial=0) + 1) + ends.max(axis=0)
    _, first, which = np.unique(pairs, return_index=True, return_inverse=True)
    for row in np.flatnonzero((weights != weights[first[which]]) & (ends[0] != ends[1]))[:1]:
        raise table.error(
            row,
            f"conflicting duplicate: this edge is also on {table.where(first[which[row]])}, with "
            f"another weight. Edges are undirected: combine the two, or pass --ignore {name}",
        )
    return np.asarray(weights)


def read_folder(name: str, folder: Path, options: ReadOptions) -> Dataset:
    node_file, edge_file = find(folder, "nodes"), find(folder, "edges")
    if node_file is None or edge_file is None:
        missing = "nodes" if node_file is None else "edges"
        raise InputError(f"{folder} has no {missing}.csv (or .tsv, or .parquet)")
    return read_tables(name, node_file, edge_file, options)


def read_tables(name: str, node_table: Rows, edge_table: Rows, options: ReadOptions) -> Dataset:
    (node_file, node_frame), (edge_file, edge_frame) = (
        (Path(f"{name} {part}"), rows) if isinstance(rows, pd.DataFrame) else (rows, None)
        for part, rows in (("nodes", node_table), ("edges", edge_table))
    )
    roles = ("source", "target")
    edges = read_table(
        edge_file,
        lambda names: all(_candidates(role, names, options) for role in roles),
        " and ".join(_wanted(role, options) for role in roles),
        edge_frame,
    )
    end_names = [_column(role, edges, edges.columns, options) or "" for role in roles]
    typed = [cells.as_text(_required(edges, n, r)) for n, r in zip(end_names, roles, strict=True)]
    nodes, ids, labels, columns = _read_nodes(node_file, node_frame, options, typed)
    ends = np.stack([_positions(edges, end, ids, node_file) for end in typed])
    others = [n for n in edges.columns if n not in ("", *end_names, *map(tidy, options.ignore))]
    weight_name = _column("weight", edges, others, options)
    if weight_name is None and options.weight_column:
        raise edges.error(None, f"no column is named {' or '.join(options.weight_column)}")
    weights = None if weight_name is None else _weights(edges, weight_name, ends, options)
    if unused := [other for other in others if other != weight_name]:
        edges.notes.append(f"{edge_file.name}: ignored the columns {', '.join(unused)}")
    dataset = assemble(name, None, len(ids), ends, weights)
    dataset.ids, dataset.labels = ids.to_numpy(zero_copy_only=False), labels
    dataset.columns, dataset.notes = columns, nodes.notes + edges.notes + dataset.notes
    dataset.date_order = options.dates
    return dataset


def read_labels(
    rows: Rows, ids: np.ndarray, options: ReadOptions, notes: list[str]
) -> dict[int, str]:
    """A table of ids and labels, by the nodes' positions. Rows without a label are skipped."""
    path, frame = (Path("the labels"), rows) if isinstance(rows, pd.DataFrame) else (rows, None)
    options = ReadOptions(
        id_column=[*options.id_column, "id"] if options.id_column else (),
        label_column=[*options.label_column, "label"] if options.label_column else (),
    )
    wanted = " and ".join(_wanted(role, options) for role in ("id", "label"))
    table = read_table(
        path,
        lambda names: all(_candidates(r, names, options) for r in ("id", "label")),
        wanted,
        frame,
    )
    id_name, label_name = (_column(r, table, table.columns, options) or "" for r in ("id", "label"))
    table.keep(filled := cells.given(table.columns[label_name]))
    if not filled.any():
        raise table.error(None, f"no row has a label: fill in the column {label_name!r}")
    if not filled.all():
        table.notes.append(f"{path.name}: skipped {(~filled).sum():,} rows without a label")
    if others := [name for name in table.columns if name not in ("", id_name, label_name)]:
        table.notes.append(f"{path.name}: ignored the columns {', '.join(others[:8])}")
    known, typed = (
        pa.array(ids.astype(str), pa.large_string()),
        cells.as_text(_required(table, id_name, "id")),
    )
    # We write an apostrophe before an id that a spreadsheet would run as a formula.
    bare = pc.replace_substring_regex(typed, "^'", "")
    places = _positions(
        table, pc.if_else(pc.is_in(typed, known), typed, bare), known, Path("the graph")
    )
    found: dict[int, str] = {}
    for row, (node, label) in enumerate(
        zip(places.tolist(), cells.keys(table.columns[label_name]).to_pylist(), strict=True)
    ):
        if found.setdefault(node, label) != label:
            raise table.error(row, f"node {str(ids[node])!r} is also labelled {found[node]!r}")
    notes += table.notes
    return found
