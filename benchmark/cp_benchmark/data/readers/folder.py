"""A graph as a table of nodes and a table of edges, in a folder or in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import Column, Dataset, assemble
from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import (
    DOUBTFUL_LABELS,
    candidates,
    column_for,
    node_positions,
    required,
    wanted,
)
from cp_benchmark.data.readers.table import Table, read_table, tidy
from cp_plugins.errors import InputError

Rows: TypeAlias = Path | pd.DataFrame
MAX_CLASSES = 1000
_SUFFIXES = (".csv", ".tsv", ".parquet")
_TOTALS = ("total", "totals", "grand total", "sum")


def find(folder: Path, stem: str) -> Path | None:
    names = [stem + suffix for suffix in _SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None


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
    typed = cells.as_text(table.columns[name]).dictionary_encode()
    composed = [normalize("NFC", label) for label in typed.dictionary.to_pylist()]
    labels = cells.categories(pa.array(composed, pa.large_string()).take(typed.indices))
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


def _index_has_ids(frame: pd.DataFrame, options: ReadOptions, ends: pa.Array) -> bool:
    """So it has without an id column, or where the edges do not use a column such as ``name``."""
    names = {tidy(str(name)): name for name in frame}
    if not (found := candidates("id", names, options)):
        return True
    if options.id_column or "id" in names or not len(ends):
        return False
    end = ends[0].as_py()
    return end in frame.index.astype(str) and not frame[names[found[0]]].astype(str).eq(end).any()


def _read_nodes(
    path: Path, frame: pd.DataFrame | None, options: ReadOptions, mentioned: Sequence[pa.Array]
) -> tuple[Table, pa.Array, pd.Categorical | None, dict[str, Column]]:
    def is_header(names: list[str]) -> bool:
        indexed = names[:1] == [""] and len(names) > 1 and all(names[1:]) and not options.id_column
        return bool(candidates("id", names, options)) or indexed

    if frame is not None and _index_has_ids(frame, options, mentioned[0]):
        frame = frame.rename_axis(frame.index.name if options.id_column else "id").reset_index()
    table = read_table(path, is_header, wanted("id", options), frame)
    if not len(table):
        raise table.error(None, "there are no nodes below the header")
    id_name = column_for("id", table, table.columns, options) or ""
    _drop_index(table, id_name)
    last = str(required(table, id_name, "id")[-1].as_py())
    if last.lower() in _TOTALS and not any(pc.equal(end, last).true_count for end in mentioned):
        raise table.error(len(table) - 1, f"{last!r} looks like a row of totals: delete it")
    ids = cells.keys(table.columns[id_name])
    ignored = {id_name, *map(tidy, options.ignore)}
    names = [name for name in table.columns if name not in ignored]
    reserved = {*options.features, *map(tidy, options.categorical), *("y" if "x" in names else "")}
    free = names if options.label_column else [name for name in names if name not in reserved]
    label_name = column_for("label", table, free, options)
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


def _weights(table: Table, name: str, ends: np.ndarray, options: ReadOptions) -> np.ndarray:
    typed = required(table, name, "weight")
    weights = cells.read_columns(table, [name], (), options.decimal)[name]
    if isinstance(weights, pd.Categorical):
        weights = pd.to_numeric(np.asarray(weights), errors="coerce")
    for row in np.flatnonzero(~(weights >= 0))[:1]:
        cause = "is negative" if weights[row] < 0 else "is not a number"
        raise table.error(row, f"the weight {typed[row].as_py()!r} {cause}")
    pairs = ends.min(axis=0) * (ends.max(initial=0) + 1) + ends.max(axis=0)
    grouped = pd.Series(weights, dtype=float).groupby(pairs)
    differ = (grouped.transform("min") < grouped.transform("max")) & (ends[0] != ends[1])
    if differ.any():
        table.notes.append(
            f"{table.path.name}: {differ.sum():,} rows repeat an edge with another weight, first "
            f"on {table.where(differ.idxmax())}. Each edge has their {options.merge or 'max'}; "
            "--merge chooses max, min, mean or sum"
        )
    return grouped.transform(options.merge).to_numpy() if options.merge else np.asarray(weights)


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
        lambda names: all(candidates(role, names, options) for role in roles),
        " and ".join(wanted(role, options) for role in roles),
        edge_frame,
    )
    end_names = [column_for(role, edges, edges.columns, options) or "" for role in roles]
    typed = [cells.as_text(required(edges, n, r)) for n, r in zip(end_names, roles, strict=True)]
    nodes, ids, labels, columns = _read_nodes(node_file, node_frame, options, typed)
    ends = np.stack([node_positions(edges, end, ids, node_file) for end in typed])
    others = [n for n in edges.columns if n not in ("", *end_names, *map(tidy, options.ignore))]
    weight_name = column_for("weight", edges, others, options)
    if weight_name is None and options.weight_column:
        raise edges.error(None, f"no column is named {' or '.join(options.weight_column)}")
    weights = None if weight_name is None else _weights(edges, weight_name, ends, options)
    if unused := [other for other in others if other != weight_name]:
        edges.notes.append(f"{edge_file.name}: ignored the columns {', '.join(unused)}")
    dataset = assemble(name, None, len(ids), ends, weights)
    dataset.ids, dataset.labels = ids.to_numpy(zero_copy_only=False), labels
    dataset.columns, dataset.notes = columns, nodes.notes + edges.notes + dataset.notes
    dataset.date_order = options.dates
    if labels is not None and not options.label_column:
        left = nodes.columns.keys() - columns.keys() - set(map(tidy, options.ignore))
        dataset.guessed_label = next((n for n in DOUBTFUL_LABELS if n in left), None)
    return dataset
