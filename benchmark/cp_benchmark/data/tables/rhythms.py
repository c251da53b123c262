"""How an entity's events are spread in time: their days, their gaps, and their variety."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import measures, names
from cp_benchmark.data.tables.aggregates import Feature
from cp_benchmark.data.tables.history import History, Span
from cp_benchmark.data.tables.measures import Measure
from cp_benchmark.data.tables.views import Events, View

_MULTIPLES = (0.25, 0.5, 1, 2, 4)  # of the horizon
_USUAL_PERIODS = (30, 365)  # days, if there is no horizon
_YEAR = 364  # days, which keeps the day of the week
_NO_GAP = -1.0
_SUMMED = 4  # of a table's numbers


def _within(events: Events, history: History, days: float, until: float = 0) -> Span:
    """From so many days before each row's moment, until so many."""
    stops = (history.before(events.anchor.rows, events.cutoffs - own).stop for own in (days, until))
    return Span(*stops)


def _firsts(events: Events, values: np.ndarray) -> History:
    """Each owner's first event with each value."""
    rows = events.history.rows
    repeats = pd.DataFrame({"owner": events.owners[rows], "value": values[rows]}).duplicated()
    first = rows[~repeats.to_numpy() & ~np.isnan(values[rows])]
    owners = np.full(len(values), -1)
    owners[first] = events.owners[first]
    return History(owners, events.times)


def _of_days(events: Events, rank: int, periods: list[float]) -> Iterator[Feature]:
    days = cache(lambda: _firsts(events, np.floor(events.times)))
    span = cache(lambda: days().before(events.anchor.rows, events.cutoffs))
    times = np.append(events.times, np.nan)

    def mean_gap() -> np.ndarray:
        length = times[days().row(span())] - times[days().first_row(span())]
        return np.where(span().count > 1, length / (span().count - 1).clip(1), np.nan)

    def last_gap() -> np.ndarray:
        return times[days().row(span())] - times[days().row(span(), 2)]

    def overdue() -> np.ndarray:
        return (events.cutoffs - times[days().row(span())]) / mean_gap().clip(1)

    def pace() -> np.ndarray:
        return span().count / (events.cutoffs - times[days().first_row(span())] + min(periods))

    def filled(compute: Callable[[], np.ndarray]) -> np.ndarray:
        return np.nan_to_num(compute(), nan=_NO_GAP, posinf=_NO_GAP)

    yield Feature(rank, f"number of days with {events.name}", lambda: span().count)
    for name, compute in (
        (f"mean days between {events.name}", mean_gap),
        (f"days between the last two of {events.name}", last_gap),
        (f"usual gaps since the last of {events.name}", overdue),
        (f"share of days with {events.name}", pace),
    ):
        yield Feature(rank, name, partial(filled, compute))
    for period in periods:
        name = f"number of days with {events.name} in {period:.4g} days"
        yield Feature(rank, name, lambda period=period: _within(events, days(), period).count)  # type: ignore[misc]


def _of_keys(view: View, events: Events, rank: int) -> Iterator[Feature]:
    sheet = events.sheet
    linked = [name for link in view.database.up(sheet.name) for name in link.columns]
    ids = [name for name in sheet.keys if name in linked or names.is_id(name)]
    skipped = {*events.path[0].columns, *sheet.dates, *(sheet.key if len(sheet.key) == 1 else ())}

    def distinct(name: str) -> np.ndarray:
        codes = sheet.keys[name].codes
        firsts = _firsts(events, np.where(codes < 0, np.nan, codes))
        return firsts.before(events.anchor.rows, events.cutoffs).count

    for name in [name for name in ids if name not in skipped]:
        title = f"number of distinct {name} in {events.name}"
        yield Feature(rank, title, partial(distinct, name), f"{sheet.name}.{name}")


def _of_periods(
    events: Events, rank: int, periods: list[float], chosen: list[Measure]
) -> Iterator[Feature]:
    history = events.history

    def count(days: float, until: float = 0) -> np.ndarray:
        return _within(events, history, days, until).count

    def total(running: Callable[[], np.ndarray], days: float) -> np.ndarray:
        return history.totals(running(), events.span, _within(events, history, days))[:, 0]

    for period in periods:
        yield Feature(rank, f"number of {events.name} in {period:.4g} days", partial(count, period))
    if (middle := periods[len(periods) // 2]) < _YEAR:
        name = f"number of {events.name} in the same {middle:.4g} days a year before"
        yield Feature(rank + 1, name, partial(count, _YEAR, _YEAR - middle))
    for measure in [own for own in chosen if own["kind"] == "number"][:_SUMMED]:
        values = partial(measures.values_of, events.sheet, measure)
        running = cache(lambda values=values: history.running(values()))
        for period in dict.fromkeys([middle, periods[-1]]):
            name = f"total {measure['column']} of {events.name} in {period:.4g} days"
            origin = f"{events.sheet.name}.{measure['column']}"
            yield Feature(rank + 1, name, partial(total, running, period), origin)


def features(view: View, chosen: dict[str, list[Measure]]) -> Iterator[Feature]:
    """For the row itself, and for those that it refers to directly."""
    periods = [view.horizon * multiple for multiple in _MULTIPLES]
    rank = 0 if view.horizon else 2
    for anchor in (own for own in view.anchors if own.depth < 2):
        for events in (own for own in view.events(anchor) if own.is_dated):
            further = rank + len(events.path) - 1
            found = [*_of_days(events, further, periods if view.horizon else [*_USUAL_PERIODS])]
            found += _of_keys(view, events, further + 1)
            if view.horizon:
                found += _of_periods(events, further, periods, chosen[events.sheet.name])
            yield from (own._replace(origin=own.origin or events.sheet.name) for own in found)
