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

from cp_benchmark.data.readers import delimited, typed, workbooks
from cp_benchmark.data.readers.text import parts, read_start, read_text
from cp_plugins.errors import InputError

MAX_COLUMNS = 50_000
_TITLE_ROWS = 30
_SAMPLE = 1000
_DELIMITERS = ",;\t|"
UNNAMED = re.compile(r"|unnamed:_\d+(\.\d+)?|__index_level_\d+__")

_TYPE = re.compile(r":(int|long|float|double|boolean|string|short|byte|char|date|datetime)(\[\])?$")
_COMMENT = re.compile(r"^[#%]+\s*")

IsHeader = Callable[[list[str]], bool]


class NoHeaderError(InputError):
    """No row of a table names the columns that are needed."""


def tidy(name: str) -> str:
    """A column's name without the differences that nobody means: case, spacing, accents' form."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


def untyped(name: str) -> str:
    """Neo4j's ``weight:float`` is ``weight``."""
    return _TYPE.sub("", name)


@dataclass(frozen=True)
class FileOptions:
    encoding: str | None = None
    unread: frozenset[str] = frozenset()
    """The columns that are ignored, and so cannot be wrong."""
    revised: bool = True
    decimal: str | None = None

    def skips(self, name: str) -> bool:
        """Also a part of such a column, as Parquet's records have."""
        name = tidy(name)
        return bool({name, untyped(name), name.partition(".")[0]} & self.unread)


_USUAL = FileOptions()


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
    categorical: set[str] = field(default_factory=set)
    """The columns whose type says that they are categories, although they hold numbers."""
    spelt: dict[str, str] = field(default_factory=dict)
    """Each column's name as the file has it."""

    def __len__(self) -> int:
        return len(self.kept)

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.columns = {
                name: cells.filter(pa.array(mask)) for name, cells in self.columns.items()
            }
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
            if not is_header([tidy(cell) for cell in cells]):  # it may be written as a comment
                cells = [_COMMENT.sub("", cells[0]), *cells[1:]]
            if is_header([tidy(cell) for cell in cells]):
                # A delimiter at the header's end makes no column, unless the rows have it too.
                widest = max((len(below) for at, below in rows if at > line), default=1)
                while len(cells) > widest and not cells[-1].strip():
                    cells = cells[:-1]
                found.append((delimiter, line, cells))
    # A title may be a single word such as "Node"; a wider header below it is the real one.
    return min(found, key=lambda h: (sum(map(bool, h[2])) < 2, h[1], -len(h[2])), default=None)


def _head(text: str) -> list[str]:
    return text[: 2**24].split("\n", 2 * _TITLE_ROWS)[: 2 * _TITLE_ROWS]


def _with_tabs(text: str) -> str:
    """For cells that are separated by spaces. A comment's mark joins its first word."""
    return re.sub(r"[ \t]+", "\t", re.sub(r"(?m)^[#%]+[ \t]*|^[ \t]+|[ \t]+$", _mark, text))


def _mark(found: re.Match[str]) -> str:
    return found[0].strip()


def _is_spaced(names: list[str], head: list[str]) -> bool:
    """Whether what seems to be one column is several, which spaces separate in every row."""
    widths = {len(line.split()) for line in head if line.strip()}
    return len(names) == 1 and len(widths) == 1 and min(widths) > 2


def _numbered(text: str) -> tuple[str, tuple[str, int, list[str]]]:
    """For a table without a header: its columns are named 1, 2, ..."""
    above = re.match(r"(?:[#%].*\n|\s*\n)*", text)[0]  # type: ignore[index]
    first = text[len(above) :].partition("\n")[0]
    delimiter = max(_DELIMITERS, key=first.count)
    if delimiter not in first:
        text, first, delimiter = _with_tabs(text), _with_tabs(first), "\t"
    width = len(delimited.listed(first, delimiter)[0][1])
    return text, (delimiter, above.count("\n"), [str(k + 1) for k in range(width)])


def header_of(table: Path | pd.DataFrame, encoding: str | None = None) -> list[str]:
    """The tidy names in a table's widest early row, without reading the rest."""
    if isinstance(table, pd.DataFrame):
        return [tidy(str(name)) for name in (*table.index.names, *table) if name is not None]
    path = table if workbooks.is_sheet(table) else parts(table)[0]
    if path.suffix.lower() == ".parquet":
        return list(map(tidy, typed.column_names(path)))
    text = workbooks.as_csv(path) if workbooks.is_sheet(path) else read_start(path, encoding)
    found = _find_header("\n".join(_head(text)), any)
    return [tidy(_COMMENT.sub("", name)) for name in found[2]] if found else []


def _text(table: Table, how: FileOptions) -> str:
    encoding = how.encoding
    if workbooks.is_sheet(table.path):
        return workbooks.as_csv(table.path, how.decimal)
    files = parts(table.path)
    if any(file.parent != table.path for file in files) and table.path.is_dir():
        raise InputError(f"{table.path} has folders in it: write one folder of parts, or Parquet")
    if files == [table.path]:
        return read_text(table.path, table.notes, encoding)
    table.notes.append(f"{table.path.name}: joined {len(files):,} parts, and counts lines through")
    return "".join(
        read_text(file, table.notes, encoding).removesuffix("\n") + "\n" for file in files
    )


def _read_delimited(
    table: Table, is_header: IsHeader | None, wanted: str, ragged: bool, how: FileOptions
) -> tuple[list[str], list]:
    text = _text(table, how)
    if not text.strip():
        raise InputError(f"{table.path}: the file is empty")
    head = _head(text)
    if is_header is None:
        text, header = _numbered(text)
    elif (found := _find_header("\n".join(head), is_header)) and not _is_spaced(found[2], head):
        header = found
    elif found := _find_header(_with_tabs("\n".join(head)), is_header):
        text, header = _with_tabs(text), found
    else:
        start = text[:1000].strip().split("\n")[0][:80]
        raise NoHeaderError(
            f"{table.path}, line 1: no header with {wanted}. The file starts {start!r}"
        )
    table.delimiter, table.header_line, names = header
    if above := "".join(head[: table.header_line - (is_header is not None)]).strip(" ,;\t|"):
        table.notes.append(f"{table.path.name}: skipped the text above the table ({above[:40]!r})")
    if not text.endswith("\n"):
        table.notes.append(f"{table.path.name} has no final line break: check that it is complete")
    if len(names) > MAX_COLUMNS:
        raise table.error(None, f"{len(names):,} columns; the limit is {MAX_COLUMNS:,}. Use .npz")
    last = table.header_line + "".join(names).count("\n")
    text = "".join(text.split("\n", last)[last:])
    comments: list[int] = []
    short: list[int] = []
    try:
        marked = "\n#" in text or "\n%" in text or text.startswith(("#", "%"))
        rows = delimited.rectangle(
            text,
            table.delimiter,
            len(names),
            last + 1,
            comments if marked else None,
            short if ragged else None,
        )
    except InputError as error:
        raise InputError(f"{table.path}, {error}") from None
    if comments:
        table.notes.append(
            f"{table.path.name}: skipped {len(comments):,} comments, first on line {min(comments)}"
        )
    if short:
        table.notes.append(
            f"{table.path.name}: {len(short):,} rows end early, first on line {min(short)}. Their "
            "last cells count as empty"
        )
    table.kept = rows.lines
    return names, rows.columns


def _trimmed(cells: pa.Array) -> pa.Array:
    """A list that NumPy printed becomes a plain one."""
    if not pa.types.is_large_string(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.match_substring_regex(cells[:_SAMPLE], r"^array\(\[|^\[np\.")).as_py():
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(([^)]*)\)", r"\1")
        cells = pc.replace_substring_regex(cells, r"(?s)^array\((\[.*\])(,\s+dtype=.*)?\)$", r"\1")
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def read_table(
    path: Path,
    is_header: IsHeader | None,
    wanted: str,
    frame: pd.DataFrame | None = None,
    ragged: bool = False,
    how: FileOptions = _USUAL,
) -> Table:
    """``is_header`` recognises the header by its tidy names, and ``wanted`` describes it.

    With a ``frame``, that is read, and ``path`` is only its name in messages. Without
    ``is_header``, the columns are named 1, 2, ... In a ``ragged`` table, rows may end early.
    """
    table = Table(path)
    if frame is not None or ".parquet" in (path.suffix.lower(), parts(path)[0].suffix.lower()):
        names, columns = typed.read_parquet(path) if frame is None else typed.read_frame(frame)
        if is_header is not None and not is_header([tidy(name) for name in names]):
            listed = ", ".join(name for name in names if name != typed.INDEX)
            raise NoHeaderError(f"{path}: no header with {wanted}. The columns are {listed}")
        pairs = list(zip(names, columns, strict=True))
        if how.revised:
            table.categorical = {tidy(name) for name, cells in pairs if typed.are_codes(cells)}
        columns = [
            typed.unparsed(path, name, cells)
            if how.skips(name)
            else typed.plain_cells(path, name, cells, how.revised)
            for name, cells in pairs
        ]
        del pairs
        table.kept = np.arange(len(columns[0])) + 1
    else:
        names, columns = _read_delimited(table, is_header, wanted, ragged, how)
    filled = np.zeros(len(columns[0]), bool)
    for number, spelt in enumerate(names):
        cells, name = _trimmed(columns[number]), tidy(spelt)
        columns[number] = None  # lets go of the untrimmed copy
        filled |= cells.is_valid().to_numpy(zero_copy_only=False)
        if UNNAMED.fullmatch(name):
            if cells.null_count == len(cells) or (name and "" in table.columns):
                continue
            if not name and table.columns:
                raise table.error(None, f"column {number + 1} has values but no name")
            name = ""
        if name in table.columns and not how.skips(name):
            raise table.error(None, f"two columns are named {spelt.strip()!r}, ignoring case")
        if workbooks.is_sheet(path) and not how.skips(name):
            _refuse_uncalculated(table, spelt, cells)
        table.columns[name], table.spelt[name] = cells, spelt.strip()
    table.keep(filled)
    if table.header_line and is_header is not None:
        _drop_repeated_headers(table)
    return table


def _refuse_uncalculated(table: Table, name: str, cells: pa.Array) -> None:
    if (row := pc.index(cells, workbooks.UNCALCULATED).as_py()) >= 0:
        cause = f"column {name!r} has a formula that was never calculated"
        raise table.error(row, f"{cause}. Open the workbook in a spreadsheet, and save it again")


def _drop_repeated_headers(table: Table) -> None:
    named = [name for name in table.columns if name]
    repeats = np.full(len(table), len(named) > 1)
    for name in named:
        if not repeats.any():
            return
        same = pc.equal(table.columns[name], table.spelt[name]).fill_null(False)
        repeats &= same.to_numpy(zero_copy_only=False)
    if repeats.any():
        table.notes.append(f"{table.path.name}: skipped {repeats.sum()} repeats of the header")
        table.keep(~repeats)
