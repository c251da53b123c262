"""Dates and times, as a point in time and as places in the year, the week and the day."""

import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.numbers import (
    filled,
    fit_scale,
    leaves_range,
    range_of,
    scaled,
    usual_range,
)
from cp_benchmark.data.readers.cells import DATE, DATE_NAME, SERIAL, ZONE, matches

_DAY_AND_MONTH = r"^(\d\d?)([./-]) ?(\d\d?)[./-]"
_NEVER = r"^(?:\d\d?[./-]\d\d?[./-])?(?:9999|000[01])\b"  # years that databases write for no date
_FULL_YEAR = r"^([^:]*?)\b(\d{4})\b"  # before any time of day, whose offset has four digits too
_CYCLE, _CYCLE_DAYS = 400, 146_097  # after these years, the calendar repeats
_SHORT_YEAR = r"^(\d\d?[./]\d\d?[./]|\d\d?[ -][A-Za-z]{3,}\.?[ -])(\d\d)\b"
_LATEST_START = 2035  # of two-digit years; a column that would begin later is a century older
_MICROSECONDS_A_DAY = 86_400e6
_EXCEL_1970 = 25_569
_ZONE = rf"(:\d\d[\d.]*(?: ?[APap][Mm])?(?: ?[+-][\d:]+|Z)?) ?\[?({ZONE})\]?$"
_HOURS = {
    **{"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "WEST": 1, "BST": 1, "MSK": 3, "JST": 9, "KST": 9},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_CYCLES = {"time of year": 365.2425, "day of the week": 7.0, "time of day": 1.0}
_CYCLE_SIZE = 0.5  # most dates matter as a point in time, and their cycles are noise


def _order(cells: Cells) -> str | None:
    """``dmy`` or ``mdy``, if the cells or the user show which. Points mean the day comes first."""
    if _iso_days(cells) is not None:
        return cells.dataset.date_order
    parts = cells.texts.str.extract(_DAY_AND_MONTH).dropna()
    first, second = (parts[k].astype(int) > 12 for k in (0, 2))
    if first.any() or second.any():
        return "dmy" if first.sum() >= second.sum() else "mdy"
    return cells.dataset.date_order or ("dmy" if (parts[1] == ".").any() else None)


def _within_nanoseconds(texts: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """pandas 2 parses only the years 1678 to 2261, so others move by whole calendar cycles."""
    years = texts.str.extract(_FULL_YEAR)[1].astype(float)
    cycles = ((years - 1800) // _CYCLE).where(~years.between(1678, 2261)).fillna(0)
    texts = texts.copy()
    for row in texts.index[cycles != 0]:
        year = years[row] - _CYCLE * cycles[row]
        texts[row] = re.sub(_FULL_YEAR, rf"\g<1>{year:.0f}", texts[row])
    return texts, cycles.to_numpy()


def _in_zone(texts: pd.Series, zone: str, day_first: bool) -> pd.Series:
    """Days since 1970. A zone whose name is not known counts as UTC."""
    typed = texts.str.replace(r"(?<=\d\.) (?=\d+\.|\d{4})|[日일]", "", regex=True)
    typed = typed.str.replace(r"[年月년월] ?", "-", regex=True)
    typed, cycles = _within_nanoseconds(typed)
    times = pd.to_datetime(typed, errors="coerce", dayfirst=day_first, utc=True, format="mixed")
    local = times.dt.tz_localize(None)
    if "/" in zone and zone in zoneinfo.available_timezones():
        there = local.dt.tz_localize(zone, np.ones(len(local), bool), "shift_forward")
        local = there.dt.tz_convert("UTC").dt.tz_localize(None)
    days = local.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    moved = cycles * _CYCLE_DAYS - _HOURS.get(zone, 0) / 24
    return pd.Series(days / np.timedelta64(1, "D") + moved, texts.index)


def _years(cells: Cells) -> tuple[pd.Series, pd.Series]:
    """Those that are written with two digits, and with four."""
    if (iso := _iso_days(cells)) is not None:
        years = np.unique(np.floor(iso).astype("datetime64[D]").astype("datetime64[Y]"))
        return pd.Series([], dtype=int), pd.Series(years.astype(int) + 1970)
    short = cells.texts.str.extract(_SHORT_YEAR)[1].dropna().astype(int)
    return short, cells.texts.str.extract(r"\b([12]\d{3})\b")[0].dropna().astype(int)


def _first_year(*sides: Cells) -> int | None:
    """The start of the hundred years in which two-digit ones lie: around any written in full, and
    otherwise so that they lie together, and do not begin in the future."""
    short, whole = (np.unique(np.concatenate(own)) for own in zip(*map(_years, sides), strict=True))
    if len(whole):
        return int(np.clip((whole[0] + whole[-1]) // 2 - 50, whole[-1] - 99, None))
    if not len(short):
        return None
    gaps = np.diff(short, prepend=short[-1] - 100)
    first = _LATEST_START - (_LATEST_START - short[gaps.argmax()]) % 100
    return int(first - gaps.max() // 2)


def _iso_days(cells: Cells) -> np.ndarray | None:
    """For each distinct cell, if all are in ISO's form with no zone. Arrow reads those at once."""
    try:
        times = pa.array(cells.texts, pa.large_string()).cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None
    days = times.cast(pa.int64()).to_numpy(zero_copy_only=False) / _MICROSECONDS_A_DAY
    return days if len(days) and np.abs(days).max() < _CYCLE_DAYS else None


def _days(cells: Cells, usual_order: str | None, first_year: int | None = None) -> np.ndarray:
    """Days since 1970, for each node."""
    if (iso := _iso_days(cells)) is not None:
        return cells.spread(iso)
    texts, order = cells.texts[~cells.texts.str.contains(_NEVER)], _order(cells) or usual_order
    parts = texts.str.extract(_DAY_AND_MONTH)
    numeric, month = parts[0].notna(), parts[2 if order == "dmy" else 0].astype(float)
    if (
        order is None
        and (unclear := numeric & (parts[0].astype(float) != parts[2].astype(float))).any()
    ):
        cause = "may have the day or the month first. Say which with --dates dmy or --dates mdy"
        raise cells.error(unclear.idxmax(), cause)
    serial = texts.str.fullmatch(SERIAL)
    valid = serial | texts.str.fullmatch(DATE)
    if first_year is not None:
        texts = texts.str.replace(
            _SHORT_YEAR,
            lambda m: f"{m[1]}{first_year + (int(m[2]) - first_year) % 100}",
            regex=True,
        )
    zones = texts.str.extract(_ZONE)[1].fillna("")
    zones = zones.where(
        ~texts.str.contains(r":\d\d[\d.]* ?(?:Z|[+-]\d\d)"), ""
    )  # an offset decides
    texts = texts.str.replace(_ZONE, r"\1", regex=True)
    days = pd.to_numeric(texts.where(serial)) - _EXCEL_1970
    for (zone, day_first), own in texts[~serial].groupby([zones, numeric & (order == "dmy")]):
        days[own.index] = _in_zone(own, zone, bool(day_first))
    if (bad := days.isna() | (month > 12) | ~valid).any():
        raise cells.error(bad.idxmax(), "is not a date as the others are. Correct it")
    return cells.spread(days.reindex(cells.texts.index).to_numpy(float))


def days_in(cells: Cells) -> np.ndarray | None:
    """Days since 1970 for each row, if the column holds dates."""
    return _days(cells, None, _first_year(cells)) if Dates().recognises(cells, cells) else None


def _field_days(field: Field, cells: Cells) -> np.ndarray:
    return _days(
        cells, field.get("frozen", {}).get("order", field["order"]), field.get("first_year")
    )


class Dates(Column):
    name = "date"

    def recognises(self, source: Cells, target: Cells) -> bool:
        forms = f"{DATE}|{SERIAL}" if DATE_NAME.fullmatch(source.name) else DATE
        if source.numeric:
            return False
        return source.share(matches(pa.array(source.texts, pa.large_string()), forms)) >= 0.5

    def fit(self, source: Cells, target: Cells) -> Field | None:
        if not self.recognises(source, target):
            return None
        order = _order(source) or _order(target)
        first_year = _first_year(source, target)
        for cells in (cells for cells in (source, target) if first_year and len(_years(cells)[0])):
            cells.note(f"two-digit years in {cells.name!r} are taken to be from {first_year} on")
        a, b = _days(source, order, first_year), _days(target, order, first_year)
        known = filled(a)
        cycles = [
            name
            for name, days in _CYCLES.items()
            if np.ptp(known) > 2 * days and len(np.unique((known % days).round(3))) > 1
        ]
        low, high = usual_range(known)
        if relative := bool(np.mean((filled(b) < low) | (filled(b) > high)) > 0.5):
            target.note(
                f"most dates in {source.name!r} are outside the source's, so each graph's are "
                "counted back from its own latest"
            )
            a, b = a - range_of(a)["high"], b - range_of(b)["high"]
        reading = {"order": order, "first_year": first_year}
        return fit_scale(a, b) | reading | {"cycles": cycles, "relative": relative}

    def measure(self, field: Field, cells: Cells) -> dict[str, Any]:
        """The order of day and month too, which a part of the graph may not show."""
        order = {"order": own} if (own := _order(cells)) not in (None, field["order"]) else {}
        return order | (range_of(_field_days(field, cells)) if field["relative"] else {})

    def unlike_target(self, field: Field, cells: Cells) -> str | None:
        frozen = field["frozen"]
        if field["relative"] and leaves_range(
            _field_days(field, cells), frozen["low"], frozen["high"]
        ):
            return "is mostly outside the target's dates, from whose latest it is counted back"
        return None

    def transform(self, field: Field, cells: Cells) -> np.ndarray:
        days = _field_days(field, cells)
        angles = [2 * np.pi * days / _CYCLES[name] for name in field["cycles"]]
        waves = [_CYCLE_SIZE * np.nan_to_num(wave(a)) for a in angles for wave in (np.sin, np.cos)]
        latest = self.measured(field, cells)["high"] if field["relative"] else 0
        time = scaled(days - latest, field, cells)
        return np.column_stack([time, *waves]).astype(np.float32)

    def names(self, field: Field) -> list[str]:
        name = field["name"]
        waves = [f"{name}: {cycle}" for cycle in field["cycles"] for _ in range(2)]
        return [name, f"{name} is empty"][: 1 + field["flag"]] + waves

    def gauge(self, field: Field, cells: Cells) -> np.ndarray:
        """The year, with its fraction."""
        return 1970 + _field_days(field, cells) / _CYCLES["time of year"]

    def out_of_range(self, field: Field) -> str | None:
        if field["relative"]:
            return None
        return (
            ". Train again with this graph as the target, which counts dates back from the latest"
        )
