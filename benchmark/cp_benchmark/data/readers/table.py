"""Reads CSV, TSV or Parquet into named columns, and says on which line a row was."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from cp_benchmark.data.readers.text import check_size, read_text
from cp_plugins.errors import InputError

MAX_COLUMNS = 50_000
_TITLE_ROWS = 30
_DELIMITERS = ",;\t|"
_UNNAMED = re.compile(r"|unnamed:_\d+(\.\d+)?|__index_level_\d+__")
_LONGEST_CELL = 2**30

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
    """For each row, its position among the file's rows that are not blank."""

    def __len__(self) -> int:
        return len(self.kept)

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.columns = {name: cells.filter(mask) for name, cells in self.columns.items()}
            self.kept = self.kept[mask]

    def where(self, row: int) -> str:
        """``line N``. Found by reading the file again, which only an error needs."""
        position = int(self.kept[row])
        if not self.delimiter:
            return f"row {position + 1}"
        records = _records(read_text(self.path), self.delimiter)
        lines = (line for line, _, cells in records if line > self.header_line and _filled(cells))
        return f"line {next(islice(lines, position, None))}"

    def error(self, row: int | None, cause: str) -> InputError:
        header = f", line {self.header_line}" if self.header_line else ""
        return InputError(
            f"{self.path}{header if row is None else ', ' + self.where(row)}: {cause}"
        )


def _filled(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _records(
    text: str, delimiter: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines = (match.group() for match in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, reader.line_num, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"line {line}: a quote is stray or never closed. Is the file cut off?"
        ) from None


def _find_header(text: str, is_header: IsHeader) -> tuple[str, int, int, list[str]] | None:
    """The header's delimiter, first line, last line and cells. Rows above it are a title."""
    found = [
        (delimiter, first, last, cells)
        for delimiter in _DELIMITERS
        for first, last, cells in islice(_records(text[: 2**24], delimiter), _TITLE_ROWS)
        if is_header([tidy(cell) for cell in cells])
    ]
    if not found:
        return None
    # A title may be a single word such as "Node"; a wider header below it is the real one.
    return min(found, key=lambda h: (sum(map(bool, h[3])) < 2, h[1], -len(h[3])))


def _parse_loosely(text: str, delimiter: str, header_line: int, width: int) -> list[pa.Array]:
    """The slow way, for files that Arrow would refuse or misread. It names the line at fault."""
    rows = []
    for line, _, cells in _records(text, delimiter, strict=True):
        if line <= header_line or not _filled(cells):
            continue
        if len(cells) < width or _filled(cells[width:]):
            hint = (
                "Is the file cut off?" if len(cells) < width else f"Quote cells with {delimiter!r}"
            )
            raise InputError(f"line {line}: {len(cells)} cells, but the header has {width}. {hint}")
        rows.append(cells[:width])
    return [pa.array([row[k] for row in rows], pa.large_string()) for k in range(width)]


def _quotes_are_regular(body: bytes, delimiter: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled."""
    if b'"' not in body:
        return True
    data = np.frombuffer(b"\n" + body + b"\n", np.uint8)
    quotes, borders = np.flatnonzero(data == ord('"')), [ord(c) for c in f'{delimiter}\n"']
    beside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(beside, borders).all())


def _parse(text: str, delimiter: str, first: int, last: int, width: int) -> list[pa.Array]:
    body = "".join(text.split("\n", last)[last:]).encode()
    names = [str(k) for k in range(width)]
    if _quotes_are_regular(body, delimiter):
        try:
            table = pyarrow.csv.read_csv(
                io.BytesIO(body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=2**26),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            return [column.combine_chunks() for column in table.columns]
        except pa.ArrowInvalid:
            pass
    return _parse_loosely(text, delimiter, first, width)


def _read_delimited(table: Table, is_header: IsHeader, wanted: str) -> tuple[list[str], list]:
    text = read_text(table.path, table.notes)
    if not text.strip():
        raise InputError(f"{table.path}: the file is empty")
    header = _find_header(text, is_header)
    if header is None:
        start = text[:1000].strip().split("\n")[0][:80]
        raise InputError(
            f"{table.path}, line 1: no header with {wanted}. The file starts {start!r}"
        )
    table.delimiter, table.header_line, last, names = header
    if above := "".join(text[: 2**24].split("\n")[: table.header_line - 1]).strip(" ,;\t|"):
        table.notes.append(f"{table.path.name}: skipped the text above the header ({above[:40]!r})")
    if not text.endswith("\n"):
        table.notes.append(f"{table.path.name} has no final line break: check that it is complete")
    if len(names) > MAX_COLUMNS:
        raise table.error(None, f"{len(names):,} columns; the limit is {MAX_COLUMNS:,}. Use .npz")
    while not names[-1].strip() and len(names) > 1 and _all_rows_lack(text, table, len(names)):
        names = names[:-1]
    try:
        return names, _parse(text, table.delimiter, table.header_line, last, len(names))
    except InputError as error:
        raise InputError(f"{table.path}, {error}") from None


def _all_rows_lack(text: str, table: Table, width: int) -> bool:
    """Whether the first rows are narrower than the header, as after a delimiter at its end."""
    records = islice(_records(text, table.delimiter), 2 * _TITLE_ROWS)
    return all(len(cells) < width for line, _, cells in records if line > table.header_line)


def _read_parquet(path: Path) -> tuple[list[str], list]:
    try:
        meta = pyarrow.parquet.read_metadata(path)
        check_size(path, meta.num_rows * meta.num_columns * 4)
        table = pyarrow.parquet.ParquetFile(path).read()
    except pa.ArrowException as error:
        raise InputError(f"{path}: not a complete Parquet file ({error})") from None
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = column.combine_chunks()
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        elif not pa.types.is_integer(cells.type):
            try:
                cells = cells.cast(pa.large_string())
            except pa.ArrowException:
                raise InputError(
                    f"{path}: column {name!r} has type {cells.type}; expected numbers or text"
                ) from None
        columns.append(cells)
    return table.column_names, columns


def _trimmed(cells: pa.Array) -> pa.Array:
    if not pa.types.is_large_string(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def read_table(path: Path, is_header: IsHeader, wanted: str) -> Table:
    """``is_header`` recognises the header by its tidy names, and ``wanted`` describes it."""
    table = Table(path)
    if path.suffix.lower() == ".parquet":
        names, columns = _read_parquet(path)
        if not is_header([tidy(name) for name in names]):
            raise table.error(None, f"no header with {wanted}. The columns are {', '.join(names)}")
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
    table.kept = filled.cumsum() - 1 if table.delimiter else np.arange(len(filled))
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
