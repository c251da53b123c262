"""Finds when each row of a database came to be."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import names
from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.links import AMBIGUOUS
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.findings import Finding

BIRTH = re.compile(r"dob|.*(birth|born).*")
_USUAL = re.compile(r"(event)?(date|time|timestamp|datetime|ts|day)|(date)?creat.*|validfrom")
_ENDING = re.compile(
    r".*(ship|deliver|due|requir|end|close|return|cancel|expir|until|resolv|complet|finish|delet"
    r"|terminat|last|validto|todate|dateto).*"
)
_STAMP = re.compile(r".*(updat|modif|chang|edited|sync|load|export|extract|import|etl|refresh).*")
_COUNTER = re.compile(r"(date|day|timestamp|step|week)(_(?!of|in).*)?|.*_(date|day)")
_FEWEST_STEPS = 31  # that a counter spans, or it may be the day of the month
_FILLED = 0.9  # of the rows must have a date, for its column to be their time
_LATER = 0.9  # of the rows that refer to an entity come after it
_REPEATS = 1.5  # events for each entity that has any
_LASTS = 0.15  # of the time that there was, which a typical event comes after its entity
_FEW_DAYS = 3
_YEARS = (1800, 2100)
_DAYS_A_YEAR = 365.2425


def _own_times(sheet: Sheet, column: str, needs_dates: bool) -> np.ndarray:
    """``needs_dates`` is set if other tables have them, so that a mere number will not do."""
    if column in sheet.dates:
        return sheet.dates[column]
    if column not in sheet.columns:
        raise InputError(
            f"the time of {sheet.name} is an {unknown('column', column, sheet.columns)}"
        )
    if pd.isna(values := sheet.columns[column]).all():
        return np.full(sheet.size, np.nan)
    if not isinstance(values, np.ndarray):
        raise InputError(f"the time {sheet.name}.{column} has neither dates nor numbers")
    values = values.astype(float)
    if _YEARS[0] <= np.nanmin(values) <= np.nanmax(values) <= _YEARS[1]:
        return np.ceil((values - 1970) * _DAYS_A_YEAR)
    if needs_dates:
        raise InputError(
            f"the time {sheet.name}.{column} has numbers that are no dates, so it cannot be "
            "compared with the other tables' dates"
        )
    return values


def _counters(sheet: Sheet) -> dict[str, np.ndarray]:
    """Times such as the day of a course, in a database without dates."""
    return {
        name: cells.astype(float)
        for name, cells in sheet.columns.items()
        if isinstance(cells, np.ndarray)
        and _COUNTER.fullmatch(name)
        and pd.Series(cells).max() - pd.Series(cells).min() > _FEWEST_STEPS
    }


def _is_stamp(sheet: Sheet, column: str, days: np.ndarray, database: Database) -> bool:
    """Whether it says when a row was last written. For a log, that may be all that is known."""
    if not _STAMP.fullmatch(names.bare(column)) or "upload" in column:
        return False
    is_one_batch = len(np.unique(np.floor(days[~np.isnan(days)]))) <= _FEW_DAYS
    return is_one_batch or bool(database.down(sheet.name)) or not database.up(sheet.name)


def _begin_by_first_event(sheet: Sheet, database: Database) -> None:
    """Entities that all got their date at once, when they were moved here, are older than that."""
    assert sheet.times is not None
    if len(np.unique(np.floor(sheet.times))) > _FEW_DAYS:
        return
    for link in database.down(sheet.name):
        child = database.sheets[link.child]
        if child.has_own_time and child.times is not None and child.size > _REPEATS * sheet.size:
            first = pd.Series(child.times).groupby(link.rows).min().reindex(range(sheet.size))
            sheet.times = np.fmin(sheet.times, first.to_numpy())


def _inferred(
    sheet: Sheet, options: dict[str, np.ndarray], database: Database, notes: list[str]
) -> str | None:
    """A row is there from its first date: an order's, and not its delivery's."""
    options = {
        name: days
        for name, days in options.items()
        if np.mean(~np.isnan(days)) >= _FILLED
        and not BIRTH.fullmatch(name)
        and not _is_stamp(sheet, name, days, database)
    }
    rows = names.row_names(database.tables)[sheet.name]

    def by_name(column: str) -> tuple[bool, bool, bool]:
        plain = names.bare(sheet.plain_names[column])
        about = re.sub(r"date|timestamp|time|(ed)?(at|on)$|dt$|ts$", "", plain)
        is_own = names.likeness(about, rows) >= 0.6
        is_usual = is_own or bool(_USUAL.fullmatch(plain))
        return bool(_STAMP.fullmatch(plain)), not is_usual, bool(_ENDING.fullmatch(plain))

    def earlier_ones(column: str) -> float:
        return float(np.mean([days < options[column] for days in options.values()]))

    ranked = sorted(options, key=lambda column: (by_name(column), earlier_ones(column)))
    if ranked[1:] and by_name(ranked[0]) == by_name(ranked[1]):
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
        return not parent.lasting and not BIRTH.fullmatch(parent.time or "")

    return [link for link in database.up(sheet.name) if suits(database.sheets[link.parent])]


def find_times(
    database: Database, stated: Mapping[str, Mapping[str, Any]], notes: list[str], rules: int = 3
) -> None:
    """``rules`` is as ``ReadOptions.schema``."""
    sheets = database.tables
    has_dates = any(sheet.dates for sheet in sheets.values())
    waiting = {}
    for name, sheet in sheets.items():
        sheet.delay = stated[name].get("delay", 0.0)
        if (column := stated[name].get("time")) is None:
            options = sheet.dates if has_dates or not database.up(name) else _counters(sheet)
            column = _inferred(sheet, options, database, notes)
        if column is None or ("." in column and column not in sheet.columns):
            waiting[name] = column
        elif column:
            others = (own for own in sheets.values() if own is not sheet)
            dated = any(stated[own.name].get("time") != "" and own.dates for own in others)
            sheet.time, sheet.times = column, _own_times(sheet, column, dated and rules > 2)
    for name, sheet in sheets.items():
        if sheet.times is not None:
            if rules > 2:
                _begin_by_first_event(sheet, database)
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
    sheets = database.tables.values()
    found = [
        f"{count:,} rows of {sheet.name} have no time, and no other row sees them"
        for sheet in sheets
        if sheet.times is not None and (count := int(np.isnan(sheet.times).sum()))
    ]
    timeless = [
        sheet.name for sheet in sheets if sheet.times is None and sheet.name != database.main
    ]
    if timeless and len(timeless) < len(sheets) - (database.main is not None):
        found.append(f"{listed(timeless)}: no time, so every row sees these tables whole")
    return found


def _are_dates(database: Database) -> bool:
    return any(sheet.time in sheet.dates for sheet in database.sheets.values())


def moment(text: str, database: Database, flag: str) -> float:
    """A date that the user typed, on the scale of the tables' times."""
    if all(sheet.times is None for sheet in database.sheets.values()):
        raise InputError(f"{flag} needs a table with a time, and none has one: see cpgda data")
    number = pd.to_numeric(str(text), errors="coerce")
    if not _are_dates(database) and not np.isnan(number) and len(str(text)) != len("2000"):
        return float(number)
    try:
        found = pd.to_datetime(str(text), format="ISO8601", utc=True)
    except ValueError:
        raise InputError(f"{flag} needs a date such as 2024-01-31, not {text!r}") from None
    return (found - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def in_words(days: float, database: Database) -> str:
    """The reverse of ``moment``."""
    if not _are_dates(database):
        return f"{days:g}"
    return str(np.datetime64(round(days * 86_400), "s")).replace("T", " ").removesuffix(" 00:00:00")
