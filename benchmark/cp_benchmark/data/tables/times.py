"""Finds when each row of a database came to be."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.keys import AMBIGUOUS
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.findings import Finding

_USUAL = re.compile(r"date|time|timestamp|datetime|ts|day|created.*")
_FILLED = 0.9  # of the rows must have a date, for its column to be their time
_LATER = 0.9  # of the rows that refer to an entity come after it
_REPEATS = 1.5  # events for each entity that has any
_LASTS = 0.15  # of the time that there was, which a typical event comes after its entity
_YEARS = (1800, 2100)
_DAYS_A_YEAR = 365.2425


def _own_times(sheet: Sheet, column: str) -> np.ndarray:
    if column in sheet.dates:
        return sheet.dates[column]
    if column not in sheet.columns:
        raise InputError(
            f"the time of {sheet.name} is an {unknown('column', column, sheet.columns)}"
        )
    if not isinstance(values := sheet.columns[column], np.ndarray):
        raise InputError(f"the time {sheet.name}.{column} has neither dates nor numbers")
    values = values.astype(float)
    is_year = _YEARS[0] <= np.nanmin(values) <= np.nanmax(values) <= _YEARS[1]
    return np.ceil((values - 1970) * _DAYS_A_YEAR) if is_year else values


def _inferred(sheet: Sheet, notes: list[str]) -> str | None:
    filled = [name for name, days in sheet.dates.items() if np.mean(~np.isnan(days)) >= _FILLED]
    # An event is there from its first date: an order's, and not its delivery's.
    births = [name for name in filled if re.search("dob|birth", name)]
    ranked = sorted(
        filled, key=lambda c: (c in births, not _USUAL.fullmatch(c), np.nanmedian(sheet.dates[c]))
    )
    if ranked[1:]:
        text = (
            f"{sheet.name} has the dates {listed(ranked)}, and {ranked[0]!r} is taken as its time. "
            "If a row's other cells are known only later, say so with --schema"
        )
        notes.append(Finding(text, AMBIGUOUS))
    return ranked[0] if ranked else None


def _is_lasting(sheet: Sheet, database: Database) -> bool:
    """Whether events keep happening to its rows, long after their own time.

    An order's shipment and a post's votes come soon after it, and then stop. No name decides this,
    and where it is unclear a row is an event, which sees nothing later than itself.
    """
    assert sheet.times is not None
    for link in database.down(sheet.name):
        child = database.sheets[link.child]
        if child is sheet or not child.has_own_time or child.times is None:
            continue
        began = np.append(sheet.times, np.nan)[link.rows]
        seen = ~np.isnan(began + child.times)
        if seen.sum() < _REPEATS * max(len(np.unique(link.rows[seen])), 1):
            continue
        waits, spans = (child.times - began)[seen], (np.nanmax(child.times) - began)[seen]
        older = spans >= max(np.median(spans), 1e-9)
        lasts = older.any() and np.median(waits[older] / spans[older]) >= _LASTS
        if lasts and (waits >= 0).mean() >= _LATER:
            return True
    return False


def _inherit(sheet: Sheet, links: list[Link], database: Database) -> None:
    """A row cannot be older than any row that it refers to."""
    parents = [database.sheets[link.parent] for link in links]
    each = [np.append(p.times, np.nan)[link.rows] for p, link in zip(parents, links, strict=True)]  # type: ignore[arg-type]
    sheet.times = np.fmax.reduce(each)
    latest = parents[int(np.argmax([(own == sheet.times).sum() for own in each]))]
    sheet.time = f"{latest.name}.{latest.time}" if latest.has_own_time else latest.time


def _through(sheet: Sheet, database: Database, wanted: str | None) -> list[Link]:
    def suits(parent: Sheet) -> bool:
        if parent.times is None or parent is sheet:
            return False
        if wanted:
            return wanted in (parent.time, f"{parent.name}.{parent.time}")
        return not parent.lasting and not re.search("dob|birth", parent.time or "")

    return [link for link in database.up(sheet.name) if suits(database.sheets[link.parent])]


def find_times(
    database: Database, stated: Mapping[str, Mapping[str, Any]], notes: list[str]
) -> None:
    sheets = database.sheets
    waiting = {}
    for name, sheet in sheets.items():
        sheet.delay = stated[name].get("delay", 0.0)
        column = stated[name]["time"] if "time" in stated[name] else _inferred(sheet, notes)
        if column is None or ("." in column and column not in sheet.columns):
            waiting[name] = column
        elif column:
            sheet.time, sheet.times = column, _own_times(sheet, column)
    for name, sheet in sheets.items():
        if sheet.times is not None:
            sheet.lasting = stated[name].get("lasting", _is_lasting(sheet, database))
    for _ in range(len(waiting)):  # a time may come through several keys
        for name, wanted in waiting.items():
            if links := _through(sheets[name], database, wanted):
                _inherit(sheets[name], links, database)
                sheets[name].lasting = stated[name].get("lasting", False)
    for name, wanted in waiting.items():
        if wanted and sheets[name].times is None:
            raise InputError(
                f"the schema: {wanted} is not the time of a table that {name} links to"
            )


def remarks(database: Database) -> list[str]:
    """What each row will see."""
    sheets = database.sheets.values()
    found = [
        f"{count:,} rows of {sheet.name} have no time, and no other row sees them"
        for sheet in sheets
        if sheet.times is not None and (count := int(np.isnan(sheet.times).sum()))
    ]
    timeless = [
        sheet.name for sheet in sheets if sheet.times is None and sheet.name != database.main
    ]
    if timeless and len(timeless) < len(sheets) - (database.main is not None):
        found.append(f"{', '.join(timeless)}: no time, so every row sees these tables whole")
    return found
