"""Excel workbooks. A sheet is named as if it were a file in its workbook, and read as CSV is."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from cp_benchmark.data.readers.text import check_size, reading
from cp_plugins.errors import InputError, listed

SUFFIXES = (".xlsx", ".xlsm")
UNCALCULATED = "#FORMULA WITHOUT A VALUE"
"""The text of such a cell, which must not pass for an empty one."""
_FORMULA = re.compile(rb'<c r="(\w+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*))?')
_MERGED = re.compile(rb'<mergeCell ref="([\w:]+)"')


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def is_sheet(path: Path) -> bool:
    return is_workbook(path) or is_workbook(path.parent)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with reading(path, "Excel"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of styles and extensions that it drops
        with zipfile.ZipFile(path) as packed:
            check_size(path, sum(member.file_size for member in packed.infolist()), growth=2)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield book


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    return sheet.iter_rows(values_only=True)


def sheets(path: Path) -> list[Path]:
    """Those that have cells."""
    with _opened(path) as book:
        filled = (s for s in book.worksheets if any(c is not None for row in _rows(s) for c in row))
        return [path / sheet.title for sheet in filled]


def _text(cell: Any, decimal: str | None) -> Any:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    cell = cell.total_seconds() if hasattr(cell, "total_seconds") else cell
    return str(cell).replace(".", ",") if isinstance(cell, float) and decimal == "," else cell


def _mend(rows: list[list[Any]], xml: bytes, is_stale: bool) -> None:
    """Read-only openpyxl shows neither merged ranges nor whether an empty cell has a formula.

    ``is_stale`` is set if the workbook asks to be calculated on opening. Its zeros are then none.
    """
    formulas = _FORMULA.findall(xml)
    is_stale = is_stale and all(value in (b"", b"0") for *_, value in formulas)
    for place, attributes, value in formulas:
        if is_stale or not (value or b't="str"' in attributes):
            row, column = coordinate_to_tuple(place.decode())
            rows[row - 1][column - 1] = UNCALCULATED
    for merged in _MERGED.findall(xml):
        left, top, _, bottom = range_boundaries(merged.decode())
        for cells in rows[top:bottom] if left <= len(rows[0]) else ():
            cells[left - 1] = rows[top - 1][left - 1]


def as_csv(path: Path, decimal: str | None = None) -> str:
    """Of a sheet, or of a workbook that has only one. Numbers get this ``decimal`` mark."""
    if is_workbook(path):
        if len(own := sheets(path)) != 1:
            names = listed([sheet.name for sheet in own]) or "none"
            raise InputError(f"{path} must have one sheet with cells, and has {names}")
        path = own[0]
    with _opened(path.parent) as book, zipfile.ZipFile(path.parent) as packed:
        sheet = book[path.name]
        rows = [[_text(cell, decimal) for cell in row] for row in _rows(sheet)]
        width = max(map(len, rows), default=0)
        rows = [row + [None] * (width - len(row)) for row in rows]
        is_stale = b'fullCalcOnLoad="1"' in packed.read("xl/workbook.xml")
        _mend(rows, packed.read(sheet._worksheet_path), is_stale)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
