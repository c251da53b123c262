"""Finds a database's tables in a folder, a workbook, a server or a dictionary, and reads them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.readers import cells, folder, sql, workbooks
from cp_benchmark.data.readers.edges import names_ends
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.published import pygda_files
from cp_benchmark.data.readers.stray_rows import is_shaped_like, refuse_stray_rows
from cp_benchmark.data.readers.table import Table, header_of, read_table, tidy
from cp_benchmark.data.tables import layout, names
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.registry.items import ITEM_KINDS

_ENDING = re.compile(r"(?i)(\.(csv|tsv|txt)(\.gz)?|(\.snappy)?\.parquet|\.xlsx)$")
_PROSE = re.compile(r"readme|licen[cs]e|copying|notice|changelog|requirements")
_NULLS = ["\\n", "null", "nan", "<na>"]  # what a database's export has in an empty cell


@dataclass
class Source:
    path: Path
    """With a ``frame``, only its name in messages."""
    frame: pd.DataFrame | None = None
    declared: sql.Declared = field(default_factory=sql.Declared)

    @property
    def is_typed(self) -> bool:
        return self.frame is not None or any(
            file.suffix.lower() == ".parquet" for file in (self.path, *self.path.glob("**/*"))
        )


def _stem(path: Path) -> str:
    return _ENDING.sub("", path.name)


def _has_parts(path: Path) -> bool:
    """Whether a folder's files are pieces of one table, whose names differ only in numbers."""
    files = [f for f in path.rglob("*") if _ENDING.search(f.name) and f.name[0] not in "._"]
    forms = {re.sub(r"[\da-f-]{8,}|\d+", "0", file.name) for file in files}
    is_result = (path / "result.json").exists()
    return not is_result and (len(forms) == 1 or (path / "_SUCCESS").exists())


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return _has_parts(path)
    return bool(_ENDING.search(path.name)) and not _PROSE.match(path.name.lower())


def _entries(path: Path) -> list[Path]:
    return sorted(entry for entry in path.iterdir() if entry.name[0] not in "._~")


def _is_log(table: Path | pd.DataFrame, options: ReadOptions) -> bool:
    """Whether one table alone is a database, and no list of edges."""
    header = header_of(table, options.encoding)
    if names_ends(header, options) or not ITEM_KINDS[options.items].on_nodes:
        return False
    labels = {tidy(name).rpartition(".")[2] for name in options.label_column or ["label"]}
    has_words = sum(bool(re.search(r"[^\W\d]", name)) for name in header) > 2
    named = options.tables or options.layout or labels & {*header}
    return bool(has_words and (named or any(map(names.is_id, header))))


def _is_database_folder(path: Path, options: ReadOptions) -> bool:
    tables = list(filter(_is_table, _entries(path)))
    stems = {tidy(_stem(table)).rpartition(".")[2] for table in tables}
    named = {tidy(name).split(".")[-2] for name in options.label_column if "." in name}
    nodes, edges = folder.find(path, "nodes"), folder.find(path, "edges")
    if edges and not nodes and len(tables) > 2 and tidy(_stem(edges)) != "edges":
        return not names_ends(header_of(edges, options.encoding), options)
    if nodes or edges:
        return bool(named & stems - {"nodes", "edges"})
    if named or options.tables:
        return bool(stems)
    if pygda_files(path) or any(path.glob("*_graph_indicator.txt")):
        return False
    files = [table for table in tables if table.is_file()]
    return len(stems) > 1 or bool(files and _is_log(files[0], options))


def is_database(given: Any, options: ReadOptions) -> bool:
    if isinstance(given, pd.DataFrame):
        return _is_log(given, options)
    if not isinstance(given, str | os.PathLike) or sql.is_url(given):
        return isinstance(given, dict | str)
    path = Path(given).expanduser()
    if path.is_dir():
        return _is_database_folder(path, options)
    if workbooks.is_workbook(path) and len(workbooks.sheets(path)) > 1:
        return folder.sheets_of(path) == (None, None)
    if path.is_file() and _ENDING.search(path.name):
        return _is_log(path, options)
    return sql.kind_of_file(path) is not None


def _in_file(path: Path) -> Iterator[tuple[str, Source]]:
    if workbooks.is_workbook(path) and len(sheets := workbooks.sheets(path)) > 1:
        yield from ((sheet.name, Source(sheet)) for sheet in sheets)
    else:
        yield _stem(path), Source(path)


def _listed_sources(
    name: str, given: Any, options: ReadOptions, notes: list[str], named: set[str]
) -> list[tuple[str, Source]]:
    if isinstance(given, pd.DataFrame):
        given = {[*options.tables, *sorted(named - {""}, key=len), "rows"][0]: given}
    if isinstance(given, Mapping):
        if not all(isinstance(part, pd.DataFrame | str | os.PathLike) for part in given.values()):
            raise InputError(f"the {name} must map each table's name to a data frame or a path")
        return [
            (str(k), Source(Path(str(k)), v) if isinstance(v, pd.DataFrame) else Source(Path(v)))
            for k, v in given.items()
        ]
    if sql.is_url(given) or sql.kind_of_file(Path(given).expanduser()):
        return _from_sql(name, given, options, notes, named)
    if not (path := Path(given).expanduser()).exists():
        raise InputError(f"no such file or folder: {given}")
    if not path.is_dir():
        return list(_in_file(path))
    entries = _entries(path)
    tables = list(filter(_is_table, entries))
    others = [
        entry.name
        for entry in entries
        if entry not in tables
        and not _PROSE.match(entry.name.lower())
        and entry.suffix not in (".toml", ".md")
        and (entry.is_file() or (_entries(entry) and not (entry / "result.json").exists()))
    ]
    if others:
        notes.append(f"left out {listed(others)}: no table of CSV, Parquet or Excel")
    return [pair for table in tables for pair in _in_file(table)]


def _from_sql(
    name: str, given: Any, options: ReadOptions, notes: list[str], named: set[str]
) -> list[tuple[str, Source]]:
    chosen = set(map(tidy, options.tables))
    unread: list[str] = []

    def wanted(table: str, is_view: bool) -> bool:
        is_read = tidy(table) in chosen if chosen else not is_view or tidy(table) in named
        unread.extend([] if is_read else [table])
        return is_read

    found = sql.read_sql(given, wanted, notes)
    if unread:
        notes.append(f"did not read {listed(unread)}, which --tables can name")
    return [(own, Source(Path(f"{name}, table {own}"), *table)) for own, table in found.items()]


def _short_names(found: Collection[str]) -> dict[str, str]:
    """``public.orders`` is ``orders``, unless another schema has that table too."""
    ends = [name.rpartition(".")[2] for name in found]
    return {
        name: end if ends.count(end) == 1 and end[:1].isalpha() else name.replace(".", "_")
        for name, end in zip(found, ends, strict=True)
    }


def find_sources(
    name: str, given: Any, options: ReadOptions, notes: list[str], named: Collection[str] = ()
) -> dict[str, Source]:
    """By each table's tidy name. A view is read only if an option names it, or it is ``named``."""
    named = {*named, *layout.tables_in(options.layout)}
    named |= {tidy(own).rpartition(".")[0] for own in options.label_column}
    listing = _listed_sources(name, given, options, notes, named)
    pairs = [(tidy(own), source) for own, source in listing]
    found = dict(pairs)
    if repeated := [own for own, source in pairs if found[own] is not source]:
        raise InputError(f"{name} has two tables that are named {repeated[0]}: keep one")
    if options.schema > 2:
        found = {short: found[own] for own, short in _short_names(found).items()}
    if chosen := list(map(tidy, options.tables)):
        if wrong := [own for own in chosen if own not in found]:
            cause = "lacks tables that the model needs" if options.features else "has no such table"
            raise InputError(f"{name} {cause}: {unknown('table', wrong[0], found)}")
        if unread := [own for own in found if own not in chosen]:
            whose = "the model was not trained with" if options.features else "--tables leaves out"
            notes.append(f"did not read {listed(unread)}, which {whose}")
        found = {own: found[own] for own in chosen}
    if not found:
        raise InputError(f"{name} has no tables")
    return dict(sorted(found.items()))


def columns_meant(given: Collection[str], table: str) -> set[str]:
    """The columns of this table, among names that may start with a table's."""
    return {tidy(name).removeprefix(f"{table}.") for name in given}


def _read(name: str, source: Source, options: ReadOptions) -> Table:
    if source.frame is not None and any(source.frame.index.names):
        frame = source.frame
        source.frame = frame.reset_index(drop=bool({*frame.index.names} & {*frame}))
    how = replace(options.for_files, unread=frozenset(columns_meant(options.unread, name)))
    table = read_table(source.path, any, "column names", source.frame, ragged=True, how=how)
    table.columns.pop("", None)  # the index that pandas and R write
    for own, column in table.columns.items():
        if pa.types.is_large_string(column.type):
            table.columns[own] = pc.if_else(cells.among(column, _NULLS), None, column)
    if table.columns and not source.is_typed:
        first = next(iter(table.columns))
        refuse_stray_rows(table, [first], is_shaped_like(table.columns[first]))
    return table


def read_sources(
    sources: Mapping[str, Source], options: ReadOptions, notes: list[str]
) -> dict[str, Table]:
    """A sheet or a text file without ids may be a summary or a remark, which stops nothing."""
    tables = {}
    for name, source in sources.items():
        try:
            tables[name] = _read(name, source, options)
        except InputError as error:
            path = source.path
            is_aside = workbooks.is_workbook(path.parent) or path.suffix.lower() == ".txt"
            named = options.tables or any(f"{name}." in tidy(own) for own in options.label_column)
            if not is_aside or named or any(map(names.is_id, header_of(path, options.encoding))):
                raise
            notes.append(f"left out {name}, which is no plain table ({error})")
    return tables
