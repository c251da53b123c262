"""Dates and times, as a point in time and as places in the year, the week and the day."""

from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.numbers import (
    filled,
    fit_scale,
    leaves_range,
    range_of,
    scaled,
    usual_range,
)
from cp_benchmark.data.readers.cells import DATE

_DAY_AND_MONTH = r"^(\d\d?)([./-]) ?(\d\d?)[./-]"
_NEVER = r"^(?:\d\d?[./-]\d\d?[./-])?(?:9999|000[01])\b"  # years that databases write for no date
_CYCLES = {"time of year": 365.2425, "day of the week": 7.0, "time of day": 1.0}
_CYCLE_SIZE = 0.5  # most dates matter as a point in time, and their cycles are noise


def _order(cells: Cells) -> str | None:
    """``dmy`` or ``mdy``, if the cells or the user show which. Points mean the day comes first."""
    parts = cells.texts.str.extract(_DAY_AND_MONTH).dropna()
    first, second = (parts[k].astype(int) > 12 for k in (0, 2))
    if first.any() or second.any():
        return "dmy" if first.sum() >= second.sum() else "mdy"
    return cells.dataset.date_order or ("dmy" if (parts[1] == ".").any() else None)


def _days(cells: Cells, usual_order: str | None) -> np.ndarray:
    """Days since 1970, for each node."""
    texts, order = cells.texts[~cells.texts.str.contains(_NEVER)], _order(cells) or usual_order
    parts = texts.str.extract(_DAY_AND_MONTH)
    numeric, month = parts[0].notna(), parts[2 if order == "dmy" else 0].astype(float)
    if (
        order is None
        and (unclear := numeric & (parts[0].astype(float) != parts[2].astype(float))).any()
    ):
        cause = "may have the day or the month first. Say which with --dates dmy or --dates mdy"
        raise cells.error(unclear.idxmax(), cause)
    days = pd.Series(np.nan, texts.index)
    for rows, day_first in ((numeric, order == "dmy"), (~numeric, False)):
        typed = texts[rows].str.replace(r"(?<=\d\.) (?=\d+\.|\d{4})", "", regex=True)
        times = pd.to_datetime(typed, errors="coerce", dayfirst=day_first, utc=True, format="mixed")
        days[rows] = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    if (bad := days.isna() | (month > 12) | ~texts.str.fullmatch(DATE)).any():
        raise cells.error(bad.idxmax(), "is not a date as the others are. Correct it")
    return cells.spread(days.reindex(cells.texts.index).to_numpy())


def days_in(cells: Cells) -> np.ndarray | None:
    """Days since 1970 for each row, if the column holds dates."""
    return _days(cells, None) if Dates().recognises(cells, cells) else None


def _field_days(field: Field, cells: Cells) -> np.ndarray:
    return _days(cells, field.get("frozen", {}).get("order", field["order"]))


class Dates(Column):
    name = "date"

    def recognises(self, source: Cells, target: Cells) -> bool:
        return not source.numeric and source.share(source.texts.str.fullmatch(DATE)) >= 0.5

    def fit(self, source: Cells, target: Cells) -> Field | None:
        if not self.recognises(source, target):
            return None
        order = _order(source) or _order(target)
        a, b = _days(source, order), _days(target, order)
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
        return fit_scale(a, b) | {"order": order, "cycles": cycles, "relative": relative}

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
