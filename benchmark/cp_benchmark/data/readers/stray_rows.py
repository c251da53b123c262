"""Rows that a spreadsheet's user adds for the eye: units below the header, and totals."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.table import Table

_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|suma|σ):?")
_BLANKS = [*cells.MISSING, "-", "–", "—", "--", "?", ".", "unknown"]
_SAMPLE, _COLUMNS = 50, 200


def _texts(table: Table, start: int, count: int) -> dict[str, pa.Array]:
    some = list(table.columns.items())[:_COLUMNS]
    return {name: cells.as_text(column.slice(start, count)) for name, column in some}


def _has_units(table: Table, keys: Sequence[str]) -> bool:
    """Whether the first row has words or nothing wherever the others have numbers."""
    first, below = _texts(table, 0, 1), _texts(table, 1, _SAMPLE)
    over = [first[name] for name in first if name not in keys and cells.is_numeric(below[name])]
    words = [cells.given(cell)[0] and not cells.among(cell, _BLANKS)[0] for cell in over]
    return any(words) and not any(cells.matches(cell, cells.NUMBER_LIKE)[0] for cell in over)


def _adds_up(table: Table, last: dict[str, str], keys: Sequence[str]) -> bool:
    """Whether the last row's numbers are their columns' sums."""
    sums = []
    for name in (name for name in last if name and name not in keys):
        if pd.notna(pd.to_numeric(last[name], errors="coerce")):
            values = pd.to_numeric(table.columns[name].to_pandas(), errors="coerce").to_numpy(float)
            many = np.count_nonzero(np.nan_to_num(values[:-1])) > 3
            if not (many and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-4)):
                return False
            sums.append(name)
    return bool(sums)


def is_shaped_like(column: pa.Array) -> Callable[[str], bool]:
    """Tells whether a cell is an id as this column's others are: digits, with the same letters."""
    shapes = {
        re.sub(r"\d+", "0", cell or "")
        for cell in cells.as_text(column[1:-1][:_SAMPLE]).to_pylist()
    }
    return lambda cell: cell.isdigit() or (re.sub(r"\d+", "0", cell) in shapes - {cell})


def refuse_stray_rows(table: Table, keys: Sequence[str], is_node: Callable[[str], bool]) -> None:
    """A row whose ``keys`` all name nodes that the other table has too is never one."""

    def row_of(number: int) -> dict[str, str] | None:
        row = {
            n: cell[0].as_py() for n, cell in _texts(table, number, 1).items() if cell[0].is_valid
        }
        return None if all(key in row and is_node(row[key]) for key in keys) else row

    if len(table) < 2:
        return
    if row_of(0) is not None and _has_units(table, keys):
        raise table.error(0, "this looks like a row of units, or a second header: delete it")
    if last := row_of(len(table) - 1):
        named = all(key in last for key in keys)
        words = [last[key] for key in keys] if named else last.values()
        if any(map(_TOTAL.fullmatch, words)) or _adds_up(table, last, keys):
            raise table.error(len(table) - 1, "this looks like a row of totals: delete it")
