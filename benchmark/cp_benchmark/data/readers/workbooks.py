"""Excel workbooks. A sheet is named as if it were a file in its workbook, and read as CSV is."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl

from cp_benchmark.data.readers.text import check_size, reading
from cp_plugins.errors import InputError, listed

SUFFIXES = (".xlsx", ".xlsm")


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


def _text(cell: Any) -> Any:
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    return cell.total_seconds() if hasattr(cell, "total_seconds") else cell


def as_csv(path: Path) -> str:
    """Of a sheet, or of a workbook that has only one."""
    if is_workbook(path):
        if len(own := sheets(path)) != 1:
            names = listed([sheet.name for sheet in own]) or "none"
            raise InputError(f"{path} must have one sheet with cells, and has {names}")
        path = own[0]
    with _opened(path.parent) as book:
        rows = [list(map(_text, row)) for row in _rows(book[path.name])]
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        row + [None] * (width - len(row)) for row in rows
    )
    return text.getvalue()
