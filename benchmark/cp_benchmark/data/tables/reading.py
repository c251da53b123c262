"""Reads a database, and gives the table that is to be labelled as a graph's nodes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.label_sets import from_lists
from cp_benchmark.data.readers.nodes import read_label_column
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.sql import Declared
from cp_benchmark.data.readers.table import Table, tidy
from cp_benchmark.data.tables import entities, keys, layout, links, names, times
from cp_benchmark.data.tables.database import Database, Sheet
from cp_benchmark.data.tables.dates import with_dates
from cp_benchmark.data.tables.evidence import Evidence
from cp_benchmark.data.tables.sources import Source, columns_meant, find_sources, read_sources
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.findings import Finding
from cp_plugins.registry.items import ITEM_KINDS

Stated = dict[str, dict[str, Any]]
_KEPT_TYPES = ("integer", "floating", "datetime", "datetime64", "date", "boolean", "decimal")


def _values(
    table: Table, columns: list[str], categorical: set[str], options: ReadOptions
) -> dict[str, Any]:
    """A column with words among its numbers is read as categories, and that is said."""
    codes = {name for name in columns if names.is_id(name) and cells.are_mixed(table.columns[name])}
    categorical = categorical | codes
    while True:
        try:
            return cells.read_columns(table, columns, categorical, options.decimal, options)
        except cells.MixedError as error:
            if not (names.is_attribute(error.column) or names.is_id(error.column)):
                table.notes.append(f"{error.cause}, so that column is read as categories")
            categorical = categorical | {error.column}


def _key_text(column: pa.Array, values: Any) -> pd.Categorical | None:
    if isinstance(values, np.ndarray) and (np.nan_to_num(values) % 1).any():
        return None
    encoded = cells.distinct_keys(column)
    categories = pd.Index(encoded.dictionary.to_pandas())
    return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), categories)


def _sheet(
    name: str, table: Table, label: str | None, dates: Collection[str], options: ReadOptions
) -> Sheet:
    """``dates`` has the columns that are said to be times."""
    ignored = columns_meant(options.unread, name) | {label}
    kept = [column for column in table.columns if column not in ignored]
    raw = table.columns
    table = replace(table, columns=dict(raw))  # reading tidies its cells
    columns = _values(table, kept, columns_meant(options.categorical, name), options)
    texts = {column: _key_text(raw[column], columns[column]) for column in kept}
    sheet = Sheet(name, len(table), columns, {k: v for k, v in texts.items() if v is not None})
    with_dates(sheet, options.dates, dates, options.schema)
    for column in sheet.dates.keys() - sheet.keys.keys():  # a fraction of a day may be a key's part
        sheet.keys[column] = cells.categories(raw[column])
    return sheet


def _label(tables: Mapping[str, Table], options: ReadOptions) -> tuple[str | None, str | None]:
    """The table and its column. A database that is only to be labelled may lack the column."""
    for wanted in map(tidy, options.label_column or ["label"]):
        found = [
            (name, column)
            for name, table in tables.items()
            for column in table.columns
            if wanted == column or f".{wanted}".endswith(f".{name}.{column}")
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


def _naming_columns(database: Database) -> list[str]:
    """Those that tell the labelled rows apart, as far as any do."""
    main = database.labelled
    found = main.key or [column for link in database.up(main.name) for column in link.columns]
    if len(main.key) != 1 and main.time in main.keys:
        found = [*found, main.time]
    return list(dict.fromkeys(found))


def _texts(sheet: Sheet, column: str) -> np.ndarray:
    own = sheet.keys[column]
    return np.append(np.asarray(own.categories, object), "")[own.codes]


def row_ids(sheet: Sheet, columns: list[str]) -> np.ndarray | None:
    """Those columns' cells as one text, which is numbered where it repeats."""
    if not columns:
        return None
    parts = [pa.array(_texts(sheet, name), pa.large_string()) for name in columns]
    ids = pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())).to_pandas()
    alike = ids.groupby(ids, sort=False).cumcount()
    return ids.where(alike == 0, ids + " #" + (alike + 1).astype(str)).to_numpy(object)


def as_given(sheet: Sheet, column: str, table: Table, source: Source) -> np.ndarray:
    """A key's cells with the user's own type, so that an output joins back."""
    if source.frame is not None:
        own = source.frame.rename(columns=lambda name: tidy(str(name)))[column].iloc[table.kept - 1]
        if pd.api.types.infer_dtype(own) in _KEPT_TYPES:
            return own.astype(object).where(own.notna(), None).to_numpy()
    elif source.is_typed and pa.types.is_integer(table.columns[column].type):
        return np.array(table.columns[column].to_pylist(), object)
    return _texts(sheet, column)


def _key_columns(database: Database, table: Table, source: Source) -> dict[str, np.ndarray] | None:
    """Under the user's own names. A key of one column is also ``id``."""
    main, naming = database.labelled, _naming_columns(database)
    found = {table.spelt[name]: as_given(main, name, table, source) for name in naming}
    if len(main.key) == 1:
        return {"id": found[table.spelt[main.key[0]]], **found}
    return found or None


def _is_joined(database: Database, table: str) -> bool:
    """To another of the user's tables, or to an entity that one of them has too."""
    near = {link.parent for link in database.up(table)} | {table}
    near |= {link.child for link in database.links if link.parent in near}
    return len(near & database.tables.keys()) > 1


def understood(
    sheets: dict[str, Sheet],
    main: str | None,
    stated: Stated,
    options: ReadOptions,
    notes: list[str],
    declared: Mapping[str, Declared] | None = None,
) -> Database:
    """With its links, its entities, its times and its keys."""
    known_keys = {
        name: links.declared_key(sheets[name], own) for name, own in (declared or {}).items()
    }
    for name, entry in stated.items():
        if "key" in entry:
            known_keys[name] = links.columns_named(sheets[name], entry["key"])
    evidence = Evidence(sheets, known_keys)
    doubts: list[str] = []
    found = links.find_links(evidence, stated, declared or {}, known_keys, doubts)
    database = Database(dict(sheets), found, main)
    if options.schema > 2:
        entities.find_entities(database, stated)
    times.find_times(database, stated, doubts, options.schema)
    for name, sheet in sheets.items():
        sheet.key = known_keys.get(name, [])
        if not sheet.key and "key" not in stated[name]:
            sheet.key = keys.inferred_key(sheet, database, evidence.unique[name])

    alone = [name for name in sheets if len(sheets) > 1 and not _is_joined(database, name)]
    if main in alone and "links" not in stated[main]:
        database.unjoined = links.mending_line(database, evidence)
    followed = {link.start for link in database.links} if not database.unjoined else set()
    notes += [own for own in doubts if Finding.of(own).values.get("column") not in followed]
    notes += [f"no key joins {listed(alone)} to another table"] if alone else []
    notes += links.remarks(database) + times.remarks(database)
    return database


def as_dataset(name: str, database: Database, options: ReadOptions, notes: list[str]) -> Dataset:
    """Without a labelled table, it has only the description."""
    sheet = database.labelled if database.main else Sheet(name, 1, {}, {})
    if not sheet.size:
        raise InputError(f"{name}: the table {sheet.name} has no rows")
    dataset = table_of(name, sheet.size, columns=dict(sheet.columns))
    if database.main:
        dataset.ids = row_ids(sheet, _naming_columns(database))
    return replace(dataset, notes=notes, database=database, date_order=options.dates)


def with_time(stated: Stated, main: str | None, options: ReadOptions) -> Stated:
    """``--time`` is the labelled table's."""
    if not (options.time and main):
        return stated
    return stated | {main: stated[main] | {"time": tidy(options.time).removeprefix(f"{main}.")}}


def read_sheets(
    name: str,
    sources: Mapping[str, Source],
    tables: Mapping[str, Table],
    stated: Stated,
    options: ReadOptions,
    label: tuple[str | None, str | None] = (None, None),
) -> dict[str, Sheet]:
    """``label`` is the table and the column that has it, which no sheet keeps."""
    every = [n for own, table in tables.items() for c in table.columns for n in (c, f"{own}.{c}")]
    if wrong := [n for n in map(tidy, options.ignore) if n not in every and not options.features]:
        raise InputError(f"--ignore: {name} has an {unknown('column', wrong[0], every)}")
    sheets = {}
    for own, table in tables.items():
        dates = [*map(tidy, sources[own].declared.dates), stated[own].get("time", "")]
        sheets[own] = _sheet(own, table, label[1] if own == label[0] else None, dates, options)
    return sheets


def read_database(name: str, given: Any, options: ReadOptions) -> Dataset:
    if not ITEM_KINDS[options.items].on_nodes:
        raise InputError(f"{name} is a database: to label what joins two tables, label its rows")
    notes: list[str] = []
    sources = find_sources(name, given, options, notes)
    tables = read_sources(sources, options, notes)
    main, label = _label(tables, options)
    labels = sets = None
    if main and label and options.several:
        sets = from_lists(tables[main], cells.categories(tables[main].columns[label]), options)
    elif main and label:
        labels = read_label_column(tables[main], label, options)

    stated = with_time(layout.stated(options.layout, tables), main, options)
    sheets = read_sheets(name, sources, tables, stated, options, (main, label))
    notes += [note for table in tables.values() for note in table.notes]
    declared = {own: sources[own].declared for own in tables}
    database = understood(sheets, main, stated, options, notes, declared)
    dataset = as_dataset(name, database, options, notes)
    dataset.set_labels(labels)
    dataset.label_sets = sets
    dataset.label_name = label and f"{main}.{label}"
    if main:
        dataset.key_columns = _key_columns(database, tables[main], sources[main])
    return dataset
