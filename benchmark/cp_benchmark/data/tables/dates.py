"""The columns of a table that hold dates, however a database wrote them."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.dataset import table_of
from cp_benchmark.data.edge_columns import TIME_NAME
from cp_benchmark.data.splits import as_days
from cp_benchmark.data.tables.database import Sheet
from cp_plugins.errors import InputError

_DATE_NAME = re.compile(
    r".*(date|datum|time|stamp|epoch|created|opened|joined|placed|posted|since|when).*"
    r"|(.*[_-])?(ts|dt|day|at|on|dob|month)|.*ed(at|on)"
)
_COMPACT = {8: ["%Y%m%d"], 14: ["%Y%m%d%H%M%S"], 12: ["%Y%m%d%H%M"], 6: ["%Y%m", "%y%m%d"]}
_DASHED = {"dmy": "%d-%m-%y", "mdy": "%m-%d-%y", "ymd": "%y-%m-%d"}
_NO_DATE = (-1, 0, 10101, 99991231)
_YEARS = (1800, 2100)
_JULIAN_1970, _EXCEL_1970 = 2_440_587.5, 25_569
_RECENT = (7_300, 25_500)  # days since 1970: from 1990 to 2039
_PER_DAY = 86_400 * np.array([1, 1e3, 1e6, 1e9])
_CONVINCING = 40  # distinct numbers that are all dates, whatever their column's name
_CLEARLY_SHORTER = 2


def _parsed(texts: pd.Index, form: str) -> np.ndarray | None:
    """Days since 1970, if every text has that form."""
    times = pd.to_datetime(texts, format=form, errors="coerce")
    if times.isna().any() or not (_YEARS[0] <= times.year.min() <= times.year.max() <= _YEARS[1]):
        return None
    return ((times - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def _of_digits(values: np.ndarray, is_named: bool) -> np.ndarray | None:
    """20240131 and 930705. ``values`` are distinct, and ascending."""
    width = len(f"{values[-1]:.0f}")
    if (values % 1).any() or not (is_named or (width == 8 and len(values) >= _CONVINCING)):
        return None
    for form in _COMPACT.get(width, ()):
        texts = pd.Index(values.astype(np.int64).astype(str)).str.zfill(width)
        if (days := _parsed(texts, form)) is not None:
            return days
    return None


def _of_counts(values: np.ndarray, name: str) -> np.ndarray | None:
    """Unix times, Julian days, and the days that Excel counts."""
    readings = [values / units for units in _PER_DAY]
    readings += [values - _EXCEL_1970] if "date" in name else []
    for days in readings:
        if _RECENT[0] <= days[0] and days[-1] <= _RECENT[1]:
            return days
    days = values - _JULIAN_1970
    return days if np.abs(days).max() < 200 * 365 else None


def _of_numbers(cells: Cells, is_named: bool) -> np.ndarray | None:
    numbers = cells.column.astype(float)
    given = ~np.isnan(numbers) & ~np.isin(numbers, _NO_DATE)
    if not given.any() or (not is_named and not 1e7 < numbers[given][0] < 1e8):
        return None
    values, places = np.unique(numbers[given], return_inverse=True)
    days = _of_digits(values, is_named)
    if days is None and is_named:
        days = _of_counts(values, cells.name)
    if days is None:
        return None
    found = np.full(len(numbers), np.nan)
    found[given] = days[places]
    return found


def _of_dashes(cells: Cells, order: str | None) -> np.ndarray | None:
    """20-10-16. Read in a wrong order, the dates would spread over decades."""
    texts = pd.Index(cells.texts)
    if not len(texts) or not texts.str.fullmatch(r"\d\d?-\d\d?-\d\d").all():
        return None
    readings = {name: _parsed(texts, form) for name, form in _DASHED.items()}
    valid = {name: days for name, days in readings.items() if days is not None}
    if order in valid:
        return cells.spread(valid[order])
    if not (ranked := sorted(valid.values(), key=np.ptp)):
        return None
    if ranked[1:] and np.ptp(ranked[1]) <= _CLEARLY_SHORTER * np.ptp(ranked[0]):
        raise InputError(
            f"{cells.dataset.name}: {texts[0]!r} in column {cells.name!r} may have the day or the "
            "month first. Say which with --dates dmy or --dates mdy"
        )
    return cells.spread(ranked[0])


def with_dates(
    sheet: Sheet, order: str | None, named: Collection[str] = (), rules: int = 3
) -> Sheet:
    """Fills its ``dates``.

    Args:
        sheet: A table.
        order: What the user said of dates such as 01/02/2024.
        named: The columns that a schema or the database says are times.
        rules: As ``ReadOptions.schema``.
    """
    table = table_of(sheet.name, max(sheet.size, 1), columns=sheet.columns)
    table.date_order = order
    for name in sheet.columns if sheet.size else ():
        cells, days = Cells(table, name, []), None
        is_named = name in named or bool(_DATE_NAME.fullmatch(name))
        if rules > 2 and cells.numeric:
            days = _of_numbers(cells, is_named)
        elif rules > 2 and is_named:
            days = _of_dashes(cells, order)
        if days is None and (
            not cells.numeric or TIME_NAME.fullmatch(name) or (rules > 2 and name in named)
        ):
            days = as_days(cells)
        if days is not None:
            sheet.dates[name] = days
    return sheet
