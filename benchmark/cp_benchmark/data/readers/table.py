"""Reads CSV, TSV or Parquet into named columns, and says on which line a row was."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from cp_benchmark.data.readers import delimited
from cp_benchmark.data.readers.text import check_size, read_text
from cp_plugins.errors import InputError

MAX_COLUMNS = 50_000
_TITLE_ROWS = 30
_DELIMITERS = ",;\t|"
_UNNAMED = re.compile(r"|unnamed:_\d+(\.\d+)?|__index_level_\d+__")

IsHeader = Callable[[list[str]], bool]


def tidy(name: str) -> str:
    """A column's name without the differences that nobody means: case, spacing, accents' form."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


@dataclass
class Table:
    path: Path
    columns: dict[str, pa.Array] = field(default_factory=dict)
    """By tidy name; an unnamed first column is ``""``. Text is trimmed, and null if empty."""
    delimiter: str = ""
    header_line: int = 0
    notes: list[str] = field(default_factory=list)
    kept: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """For each row, its line in the file or, in Parquet, its number."""

    def __len__(self) -> int:
        return len(self.kept)

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.columns = {name: cells.filter(mask) for name, cells in self.columns.items()}
            self.kept = self.kept[mask]

    def where(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.kept[row]}"

    def error(self, row: int | None, cause: str) -> InputError:
        header = f", line {self.header_line}" if self.header_line else ""
        return InputError(
            f"{self.path}{header if row is None else ', ' + self.where(row)}: {cause}"
        )


def _find_header(head: str, is_header: IsHeader) -> tuple[str, int, list[str]] | None:
    """The header's delimiter, line and cells. Rows above it are a title."""
    found = []
    for delimiter in _DELIMITERS:
        rows = delimited.listed(delimited.mend_quotes(head, delimiter), delimiter)
        for line, cells in rows[:_TITLE_ROWS]:
            if is_header([tidy(cell) for cell in cells]):
                # A delimiter at the header's end makes no column, unless the rows have it too.
                widest = max((len(below) for at, below in rows if at > line), default=1)
                while len(cells) > widest and not cells[-1].strip():
                    cells = cells[:-1]
                found.append((delimiter, line, cells))
    # A title may be a single word such as "Node"; a wider header below it is the real one.
    return min(found, key=lambda h: (sum(map(bool, h[2])) < 2, h[1], -len(h[2])), default=None)


def _read_delimited(table: Table, is_header: IsHeader, wanted: str) -> tuple[list[str], list]:
    text = read_text(table.path, table.notes)
    if not text.strip():
        raise InputError(f"{table.path}: the file is empty")
    head = text[: 2**24].split("\n", 2 * _TITLE_ROWS)[: 2 * _TITLE_ROWS]
    header = _find_header("\n".join(head), is_header)
    if header is None:
        start = text[:1000].strip().split("\n")[0][:80]
        raise InputError(
            f"{table.path}, line 1: no header with {wanted}. The file starts {start!r}"
        )
    table.delimiter, table.header_line, names = header
    if above := "".join(head[: table.header_line - 1]).strip(" ,;\t|"):
        table.notes.append(f"{table.path.name}: skipped the text above the header ({above[:40]!r})")
    if not text.endswith("\n"):
        table.notes.append(f"{table.path.name} has no final line break: check that it is complete")
    if len(names) > MAX_COLUMNS:
        raise table.error(None, f"{len(names):,} columns; the limit is {MAX_COLUMNS:,}. Use .npz")
    last = table.header_line + "".join(names).count("\n")
    text = "".join(text.split("\n", last)[last:])
    try:
        rows = delimited.rectangle(text, table.delimiter, len(names), last + 1)
    except InputError as error:
        raise InputError(f"{table.path}, {error}") from None
    table.kept = rows.lines
    return names, rows.columns


def _joined(cells: pa.Array) -> pa.Array:
    """Lists as text, so that they are read like those in a CSV file."""
    texts = cells.cast(pa.large_list(pa.large_string()))
    return pc.binary_join(texts, pa.scalar("; ", pa.large_string()))


def _typed(path: Path, name: str, cells: pa.Array) -> pa.Array:
    """A typed column as numbers or text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_duration(cells.type):
        return cells.cast(pa.int64())
    try:
        return (
            _joined(cells) if hasattr(cells.type, "value_type") else cells.cast(pa.large_string())
        )
    except pa.ArrowException:
        cause = f"has type {cells.type}; expected numbers, text, dates or lists"
        raise InputError(f"{path}: column {name!r} {cause}") from None


def _read_parquet(path: Path) -> tuple[list[str], list]:
    try:
        meta = pyarrow.parquet.read_metadata(path)
        check_size(path, meta.num_rows * meta.num_columns * 4)
        table = pyarrow.parquet.ParquetFile(path).read()
    except pa.ArrowException as error:
        raise InputError(f"{path}: not a complete Parquet file ({error})") from None
    return table.column_names, [column.combine_chunks() for column in table.columns]


def _read_frame(frame: pd.DataFrame) -> tuple[list[str], list]:
    columns = []
    for _, series in frame.items():
        try:
            cells = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # mixed types, or objects such as UUIDs
            cells = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
        columns.append(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    return [str(name) for name in frame.columns], columns


def _trimmed(cells: pa.Array) -> pa.Array:
    if not pa.types.is_large_string(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def read_table(
    path: Path, is_header: IsHeader, wanted: str, frame: pd.DataFrame | None = None
) -> Table:
    """``is_header`` recognises the header by its tidy names, and ``wanted`` describes it.

    With a ``frame``, that is read, and ``path`` is only its name in messages.
    """
    table = Table(path)
    if frame is not None or path.suffix.lower() == ".parquet":
        names, columns = _read_parquet(path) if frame is None else _read_frame(frame)
        if not is_header([tidy(name) for name in names]):
            raise table.error(None, f"no header with {wanted}. The columns are {', '.join(names)}")
        columns = [_typed(path, name, cells) for name, cells in zip(names, columns, strict=True)]
        table.kept = np.arange(len(columns[0])) + 1
    else:
        names, columns = _read_delimited(table, is_header, wanted)
    filled = np.zeros(len(columns[0]), bool)
    for number, typed in enumerate(names):
        cells, name = _trimmed(columns[number]), tidy(typed)
        columns[number] = None  # lets go of the untrimmed copy
        filled |= cells.is_valid().to_numpy(zero_copy_only=False)
        if _UNNAMED.fullmatch(name):
            if cells.null_count == len(cells) or (name and "" in table.columns):
                continue
            if not name and table.columns:
                raise table.error(None, f"column {number + 1} has values but no name")
            name = ""
        if name in table.columns:
            raise table.error(None, f"two columns are named {typed.strip()!r}, ignoring case")
        table.columns[name] = cells
    table.keep(filled)
    if table.delimiter:
        _drop_repeated_headers(table, {tidy(name): name.strip() for name in names})
    return table


def _drop_repeated_headers(table: Table, typed: dict[str, str]) -> None:
    named = [name for name in table.columns if name]
    repeats = np.full(len(table), len(named) > 1)
    for name in named:
        if not repeats.any():
            return
        same = pc.equal(table.columns[name], typed[name]).fill_null(False)
        repeats &= same.to_numpy(zero_copy_only=False)
    if repeats.any():
        table.notes.append(f"{table.path.name}: skipped {repeats.sum()} repeats of the header")
        table.keep(~repeats)
