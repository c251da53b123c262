"""A table of nodes: their ids, labels and features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import WHY_UNLABELLED, Values
from cp_benchmark.data.readers import cells, cytoscape, workbooks
from cp_benchmark.data.readers.classes import MAX_CLASSES
from cp_benchmark.data.readers.label_sets import LabelSets, flag_columns, from_flags, from_lists
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.quantities import read_quantities
from cp_benchmark.data.readers.roles import (
    DOUBTFUL_LABELS,
    candidates,
    column_for,
    required,
    wanted,
)
from cp_benchmark.data.readers.stray_rows import refuse_stray_rows
from cp_benchmark.data.readers.table import UNNAMED, Table, read_table, tidy
from cp_plugins.findings import Finding

MASKS = ("train_mask", "val_mask", "valid_mask", "test_mask")
_MANY = 10  # rows; among fewer, every class may really have one node


@dataclass
class Nodes:
    table: Table
    ids: pa.Array
    columns: dict[str, Values]
    label_name: str | None
    labels: Values | None
    train_mask: np.ndarray | None
    label_sets: LabelSets | None = None
    graphs: pd.Categorical | None = None
    """In a set of graphs, each node's."""


def _drop_index(table: Table, id_name: str) -> None:
    """Drop what pandas and R write in front of the real columns."""
    for name in ("", "index", "level_0"):
        if name in table.columns and name != id_name:
            text = cells.as_text(table.columns[name])
            counts = cells.matches(text, r"\d+").all()
            if name == "" or (counts and name in list(table.columns)[:1]):
                del table.columns[name]
                if table.delimiter or name:
                    table.notes.append(f"{table.path.name}: ignored the row index column")


def _first_rows(table: Table, ids: pa.Array, columns: dict[str, Values]) -> np.ndarray:
    """Which rows are the first for their id. Later ones must agree with the first."""
    codes = ids.dictionary_encode().indices.to_numpy()
    if codes[-1] == len(ids) - 1:
        return np.ones(len(ids), bool)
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


def _are_names(column: pa.Array, rows: int) -> bool:
    """Whether it differs in every row, apart from a few namesakes, as Gephi's Label does."""
    filled = len(column) - column.null_count
    return filled > max(rows / 2, 2) and pc.count_distinct(column).as_py() > 0.9 * filled


def _label_column(
    table: Table, names: list[str], free: list[str], options: ReadOptions
) -> str | None:
    """Columns that are named like labels but cannot be any are taken out of ``names``."""
    for name in (found := candidates("label", free, options)):
        column, others = table.columns[name], [other for other in free if other != name]
        rival = bool(candidates("label", others, options))
        if (
            not options.several
            and _are_names(column, len(table))
            and read_quantities(replace(table, notes=[]), name, options) is None
            and (rival or len(table) >= _MANY)
        ):
            if options.label_column and not rival:
                raise table.error(None, f"column {name!r} differs in every row, so it is no label")
            cause = "differs in every row"
        elif rival and pc.count_distinct(column).as_py() < 2 and (":" in name or name[0] in "_~"):
            cause = "is the same in every row"  # a graph database's type of node
        else:
            continue
        text = f"{table.path.name}: column {name!r} {cause}, so it is not the label"
        table.notes.append(Finding(text, WHY_UNLABELLED, "note"))
        if name not in options.features and name not in DOUBTFUL_LABELS:
            names.remove(name)
        return _label_column(table, names, others, options)
    return column_for("label", table, found, options)


def read_label_column(table: Table, name: str, options: ReadOptions) -> Values:
    numbers = read_quantities(table, name, options)
    return read_classes(table, name) if numbers is None else numbers


def read_classes(table: Table, name: str) -> pd.Categorical:
    labels = cells.categories(table.columns[name])
    classes = list(labels.categories)
    if len(classes) > MAX_CLASSES:
        raise table.error(
            None,
            f"column {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "If it is not the label, pass --label-column; if it is a number, --label-type number",
        )
    return labels


def _index_has_ids(frame: pd.DataFrame, options: ReadOptions, ends: pa.Array) -> bool:
    """So it has without an id column, or where the edges do not use a column such as ``name``."""
    names = {tidy(str(name)): name for name in frame}
    if not (found := candidates("id", names, options)):
        return True
    if options.id_column or "id" in names or not len(ends):
        return False
    end = cells.first(ends)
    return end in frame.index.astype(str) and not frame[names[found[0]]].astype(str).eq(end).any()


def _index_serves_better(table: Table, id_name: str, options: ReadOptions, ends: pa.Array) -> bool:
    """So it does where the edges use it, and not a column such as ``name``."""
    if options.id_column or id_name == "id" or not len(ends):
        return False
    end = cells.first(ends)
    return cells.has(table.columns[""], end) and not cells.has(table.columns[id_name], end)


def read_nodes(
    path: Path,
    frame: pd.DataFrame | None,
    options: ReadOptions,
    mentioned: Sequence[pa.Array],
    graph_column: Callable[[Table, str], str] | None = None,
) -> Nodes:
    """For a set of graphs, ``graph_column`` takes the table and its id column, and names that."""

    # In a workbook, a row of titles that starts with an empty cell is commoner than an index.
    may_be_indexed = not options.id_column and not workbooks.is_workbook(path.parent)

    def is_header(names: list[str]) -> bool:
        indexed = (
            UNNAMED.fullmatch(names[0]) and len(names) > 1 and all(names[1:]) if names else False
        )
        return bool(candidates("id", names, options) or (indexed and may_be_indexed))

    if frame is not None and _index_has_ids(frame, options, mentioned[0]):
        frame = frame.rename_axis(frame.index.name if options.id_column else "id").reset_index()
    table = read_table(path, is_header, wanted("id", options), frame, how=options.for_files)
    options = options.as_spelt(table.columns)
    cytoscape.drop_bookkeeping(table)
    if not len(table):
        raise table.error(None, "there are no nodes below the header")
    id_name = column_for("id", table, table.columns, options) or ""
    if "" in table.columns and _index_serves_better(table, id_name, options, mentioned[0]):
        id_name = ""
    if not id_name and not table.delimiter:
        table.notes.append(f"{path.name}: the index has the ids")
    _drop_index(table, id_name)
    graph_name = graph_column(table, id_name) if graph_column else None
    refuse_stray_rows(table, [id_name], lambda node: any(cells.has(end, node) for end in mentioned))
    ids = cells.keys(required(table, id_name, "id"))
    ignored = {
        id_name,
        graph_name,
        *options.unread,
        *filter(options.for_files.skips, table.columns),
    }
    names = [name for name in table.columns if name not in ignored and not name.endswith(":ignore")]
    reserved = {
        *options.features,
        *options.dividing,
        *map(tidy, options.categorical),
        *("y" if "x" in names else ""),
    }
    free = names if options.label_column else [name for name in names if name not in reserved]
    several = options.several
    flags = flag_columns(free, options) if several else []
    flags = flags if len(flags) > 1 else []
    label_name = None if flags else _label_column(table, names, list(free), options)
    features = [name for name in names if name != label_name]
    categorical = set(map(tidy, options.categorical))
    columns = cells.read_columns(table, features, categorical, options.decimal, options)
    if label_name is not None:
        columns[label_name] = (
            cells.categories(table.columns[label_name])
            if several
            else read_label_column(table, label_name, options)
        )
        if label_name != "label":
            text = f"{path.name}: column {label_name!r} is the label"
            table.notes.append(Finding(text, WHY_UNLABELLED, "note"))
    if graph_name:
        columns[graph_name] = cells.categories(required(table, graph_name, "graph"))
    first = _first_rows(table, ids, columns)
    if not first.all():
        ids, columns = (
            ids.filter(pa.array(first)),
            {name: column[first] for name, column in columns.items()},
        )
    labels = None if label_name is None else columns.pop(label_name)
    graphs, sets = pd.Categorical(columns.pop(graph_name)) if graph_name else None, None
    if flags:
        sets = from_flags(table, {k: columns.pop(k) for k in flags}, np.flatnonzero(first))
    elif several and labels is not None:
        sets, labels = from_lists(table, pd.Categorical(labels), options), None
    kept = {*options.features, *options.dividing}
    splits = [name for name in MASKS if name in columns and name not in kept]
    masks = {name: columns.pop(name) for name in splits if options.schema > 1}
    if masks:
        table.notes.append(f"{path.name}: {', '.join(masks)} are splits, and not features")
    mask = np.asarray(masks["train_mask"]) == 1 if "train_mask" in masks else None
    labels = None if labels is None or pd.isna(labels).all() else labels
    return Nodes(table, ids, columns, label_name, labels, mask, sets, graphs)
