"""Reads a database, and gives the table that is to be labelled as a graph's nodes."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.edge_columns import TIME_NAME
from cp_benchmark.data.readers import cells, folder, workbooks
from cp_benchmark.data.readers.label_sets import from_lists
from cp_benchmark.data.readers.nodes import read_label_column
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.published import pygda_files
from cp_benchmark.data.readers.stray_rows import refuse_stray_rows
from cp_benchmark.data.readers.table import Table, read_table, tidy
from cp_benchmark.data.splits import as_days
from cp_benchmark.data.tables import layout, times
from cp_benchmark.data.tables.database import Database, Sheet
from cp_benchmark.data.tables.keys import find_links
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.registry.items import ITEM_KINDS

SQLITE = (".sqlite", ".sqlite3", ".db")
_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz", ".xlsx")
_NULLS = ["\\n", "null", "nan", "<na>"]  # what a database's export has in an empty cell
Sources = dict[str, tuple[Path, pd.DataFrame | None]]


def _ending(path: Path) -> str | None:
    return next((ending for ending in _ENDINGS if path.name.lower().endswith(ending)), None)


def _files(path: Path) -> list[Path]:
    return sorted(file for file in path.iterdir() if _ending(file) and file.name[0] not in "._~")


def is_database(graph: Any, options: ReadOptions) -> bool:
    if isinstance(graph, Mapping) or not isinstance(graph, str | os.PathLike):
        return isinstance(graph, dict)
    path = Path(graph).expanduser()
    if workbooks.is_workbook(path):
        return folder.sheets_of(path) == (None, None)
    if not path.is_dir():
        return path.is_file() and path.suffix.lower() in SQLITE
    stems = {tidy(file.name.partition(".")[0]) for file in _files(path)}
    if folder.find(path, "nodes") or folder.find(path, "edges"):
        named = {tidy(name).partition(".")[0] for name in options.label_column if "." in name}
        return bool(named & stems - {"nodes", "edges"})
    if any("." in name for name in options.label_column):
        return bool(stems)
    return len(stems) > 1 and not pygda_files(path)


def _from_sqlite(path: Path) -> tuple[Sources, dict[str, dict[str, Any]]]:
    """With the links that it declares."""

    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    keys = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    primary = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    sources: Sources = {}
    declared: dict[str, dict[str, Any]] = {}
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as file:
            for (name,) in file.execute(listing).fetchall():
                frame = pd.read_sql(
                    f"SELECT * FROM {quoted(name)}", file, dtype_backend="numpy_nullable"
                )
                sources[name] = Path(f"{path}, table {name}"), frame
                links = {}
                for _, parts in pd.read_sql(keys, file, params=[name]).groupby("id"):
                    parent = parts["table"].iloc[0]
                    ends = parts["to"].dropna().tolist() or [
                        k for (k,) in file.execute(primary, [parent])
                    ]
                    links[tidy("+".join(parts["from"]))] = tidy(f"{parent}.{'+'.join(ends)}")
                declared[tidy(name)] = {"links": links} if links else {}
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise InputError(f"{path} cannot be read as a SQLite database: {error}") from None
    return sources, declared


def _sources(name: str, given: Any) -> tuple[Sources, dict[str, dict[str, Any]]]:
    declared: dict[str, dict[str, Any]] = {}
    if isinstance(given, Mapping):
        if not all(isinstance(part, pd.DataFrame | str | os.PathLike) for part in given.values()):
            raise InputError(f"the {name} must map each table's name to a data frame or a path")
        pairs = [
            (str(k), (Path(str(k)), v) if isinstance(v, pd.DataFrame) else (Path(v), None))
            for k, v in given.items()
        ]
    elif (path := Path(given).expanduser()).is_dir():
        pairs = [(f.name[: -len(_ending(f) or "")], (f, None)) for f in _files(path)]
    elif workbooks.is_workbook(path):
        pairs = [(sheet.name, (sheet, None)) for sheet in workbooks.sheets(path)]
    else:
        sources, declared = _from_sqlite(path)
        pairs = list(sources.items())
    names = [tidy(own) for own, _ in pairs]
    if repeated := [own for own in names if names.count(own) > 1]:
        raise InputError(f"{name} has two tables that are named {repeated[0]}: keep one")
    if not pairs:
        raise InputError(f"{name} has no tables")
    return dict(sorted((tidy(own), source) for own, source in pairs)), declared


def _meant(names: Any, table: str) -> set[str]:
    """The columns of this table among names that may start with a table's."""
    return {tidy(name).removeprefix(f"{table}.") for name in names}


def _read(name: str, path: Path, frame: pd.DataFrame | None, options: ReadOptions) -> Table:
    if frame is not None and any(frame.index.names):
        frame = frame.reset_index(drop=bool({*frame.index.names} & {*frame}))
    how = replace(options.for_files, unread=frozenset(_meant(options.unread, name)))
    table = read_table(path, any, "column names", frame, ragged=True, how=how)
    table.columns.pop("", None)  # the index that pandas and R write
    for own, column in table.columns.items():
        if pa.types.is_large_string(column.type):
            table.columns[own] = pc.if_else(cells.among(column, _NULLS), None, column)
    if frame is None and _ending(path) != ".parquet":
        refuse_stray_rows(table, list(table.columns)[:1], str.isdigit)
    return table


def _values(
    table: Table, names: list[str], categorical: set[str], options: ReadOptions
) -> dict[str, Any]:
    """A column with words among its numbers is read as categories, and that is said."""
    while True:
        try:
            return cells.read_columns(table, names, categorical, options.decimal, options)
        except cells.MixedError as error:
            table.notes.append(f"{error.cause}, so that column is read as categories")
            categorical = categorical | {error.column}


def _key_text(column: pa.Array, values: Any) -> pd.Categorical | None:
    if isinstance(values, np.ndarray) and (np.nan_to_num(values) % 1).any():
        return None
    encoded = cells.keys(column).dictionary_encode()
    categories = pd.Index(encoded.dictionary.to_pandas())
    return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), categories)


def with_dates(sheet: Sheet, order: str | None) -> Sheet:
    table = table_of(sheet.name, max(sheet.size, 1), columns=sheet.columns)
    table.date_order = order
    for name, values in sheet.columns.items():
        if sheet.size and (not isinstance(values, np.ndarray) or TIME_NAME.fullmatch(name)):
            days = as_days(Cells(table, name, []))
            sheet.dates |= {} if days is None else {name: days}
    return sheet


def _sheet(name: str, table: Table, label: str | None, options: ReadOptions) -> Sheet:
    ignored = _meant(options.unread, name) | {label}
    names = [column for column in table.columns if column not in ignored]
    raw = dict(table.columns)
    columns = _values(table, names, _meant(options.categorical, name), options)
    keys = {column: _key_text(raw[column], columns[column]) for column in names}
    sheet = Sheet(name, len(table), columns, {k: v for k, v in keys.items() if v is not None})
    return with_dates(sheet, options.dates)


def _label(tables: Mapping[str, Table], options: ReadOptions) -> tuple[str | None, str | None]:
    """The table and its column. A database that is only to be labelled may lack the column."""
    for wanted in map(tidy, options.label_column or ["label"]):
        found = [
            (name, column)
            for name, table in tables.items()
            for column in table.columns
            if wanted in (column, f"{name}.{column}")
        ]
        if found[1:]:
            both = " and ".join(map(".".join, found))
            raise InputError(f"both {both} could be the label: pass --label-column TABLE.COLUMN")
        if found:
            return found[0]
        owners = [name for name in tables if wanted.startswith(f"{name}.")]
        if owners and options.features:
            return owners[-1], None
    if options.label_column:
        every = [f"{name}.{column}" for name, table in tables.items() for column in table.columns]
        raise InputError(f"--label-column: {unknown('column', options.label_column[0], every)}")
    return None, None


def _row_names(database: Database) -> tuple[np.ndarray | None, dict[str, np.ndarray] | None]:
    """The labelled rows' ids and, unless one column has them, the columns that name a row."""
    main = database.labelled
    names = main.key or [c for link in database.up(main.name) for c in link.columns]
    names = [*names, *([main.time] if len(main.key) != 1 and main.time in main.keys else [])]
    texts = {name: np.asarray(main.keys[name].astype(object), object) for name in names}
    columns = {name: np.where(pd.isna(own), "", own) for name, own in texts.items()}
    if not columns:
        return None, None
    parts = [pa.array(own, pa.large_string()) for own in columns.values()]
    ids = pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())).to_pandas()
    alike = ids.groupby(ids, sort=False).cumcount()
    ids = ids.where(alike == 0, ids + " #" + (alike + 1).astype(str)).to_numpy(object)
    return ids, None if len(main.key) == 1 else columns


def as_dataset(
    name: str, sheets: dict[str, Sheet], main: str | None, stated: Any, options: ReadOptions
) -> Dataset:
    """Without ``main``, it has only the description."""
    notes: list[str] = []
    if options.time and main:
        column = tidy(options.time).removeprefix(f"{main}.")
        stated[main] = stated[main] | {"time": column}
    database = Database(sheets, find_links(sheets, stated, notes), main)
    times.find_times(database, stated, notes)
    joined = {table for link in database.links for table in (link.child, link.parent)}
    if sheets.keys() - joined and len(sheets) > 1:
        notes.append(f"no key joins {listed(sorted(sheets.keys() - joined))} to another table")
    sheet = sheets[main] if main else Sheet(name, 1, {}, {})
    if not sheet.size:
        raise InputError(f"{name}: the table {main} has no rows")
    dataset = table_of(name, sheet.size, columns=dict(sheet.columns))
    if main:
        dataset.ids, dataset.key_columns = _row_names(database)
    return replace(
        dataset, notes=notes + times.remarks(database), database=database, date_order=options.dates
    )


def read_database(name: str, given: Any, options: ReadOptions) -> Dataset:
    if not ITEM_KINDS[options.items].on_nodes:
        raise InputError(f"{name} is a database: to label what joins two tables, label its rows")
    sources, declared = _sources(name, given)
    tables = {own: _read(own, *source, options) for own, source in sources.items()}
    every = [n for own, table in tables.items() for c in table.columns for n in (c, f"{own}.{c}")]
    if wrong := [n for n in map(tidy, options.ignore) if n not in every and not options.features]:
        raise InputError(f"--ignore: {name} has an {unknown('column', wrong[0], every)}")
    main, label = _label(tables, options)
    labels = sets = None
    if main and label and options.items == "labels":
        sets = from_lists(tables[main], cells.categories(tables[main].columns[label]), options)
    elif main and label:
        labels = read_label_column(tables[main], label, options)
    sheets = {
        own: _sheet(own, table, label if own == main else None, options)
        for own, table in tables.items()
    }
    stated = layout.stated(options.layout, sheets)
    stated = {own: declared.get(own, {}) | entry for own, entry in stated.items()}
    dataset = as_dataset(name, sheets, main, stated, options)
    dataset.set_labels(labels)
    dataset.label_sets = sets
    dataset.label_name = label and f"{main}.{label}"
    dataset.notes[:0] = [note for table in tables.values() for note in table.notes]
    return dataset
