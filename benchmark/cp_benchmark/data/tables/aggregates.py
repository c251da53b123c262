"""Features along a database's keys: what a row refers to, and sums of the events before it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from cp_benchmark.data.tables import measures
from cp_benchmark.data.tables.history import History
from cp_benchmark.data.tables.measures import Measure
from cp_benchmark.data.tables.times import BIRTH
from cp_benchmark.data.tables.views import Anchor, Events, View, role

_NEVER = 36_500.0  # days since an event that has not happened
_WINDOWS = {10: 1, None: 1, 1: 2, 3: 2, 40: 3}  # the last so many events, and the rank of that
_PERIODS = (7, 30, 365)  # days, in which events are counted
_FURTHER = 2  # ranks for each step away


class Feature(NamedTuple):
    rank: int
    """Where there are too many, those of the lowest ranks are kept."""
    name: str
    compute: Callable[[], np.ndarray]
    origin: str = ""
    """The table, or TABLE.COLUMN, that it is made from."""
    is_cheap: bool = False


def _taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.append(values, np.nan)[rows]


def _facts(view: View, anchor: Anchor, chosen: list[Measure]) -> Iterator[Feature]:
    sheet = view.database.sheets[anchor.table]
    rank = _FURTHER * max(anchor.depth - 1, 0)

    def fact(measure: Measure) -> np.ndarray:
        values = _taken(measures.values_of(sheet, measure), anchor.rows)
        return np.nan_to_num(values, nan=measure["usual"])

    if anchor.depth:
        yield Feature(rank, f"{anchor.name} is missing", lambda: anchor.rows < 0, anchor.name)
        for measure in chosen:
            yield Feature(
                rank,
                f"{measures.as_fact(measure)} of {anchor.name}",
                partial(fact, measure),
                f"{sheet.name}.{measure['column']}",
                is_cheap=True,
            )
    beginnings = {name: days for name, days in sheet.dates.items() if BIRTH.fullmatch(name)}
    if sheet.times is not None and (anchor.depth or sheet.lasting):
        beginnings[str(sheet.time)] = sheet.times
    for column, days in beginnings.items():
        yield Feature(
            rank,
            f"days since the {column} of {anchor.name or 'itself'}",
            partial(_elapsed, view.times, _taken(days, anchor.rows)),
            f"{sheet.name}.{column}",
        )


def _elapsed(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    return np.nan_to_num(now - then, nan=_NEVER, posinf=_NEVER, neginf=_NEVER)


def _counts(view: View, events: Events, rank: int) -> Iterator[Feature]:
    def since(row: Callable[..., np.ndarray]) -> np.ndarray:
        return _elapsed(events.cutoffs, _taken(events.times, row(events.history, events.span)))

    def within(days: float) -> np.ndarray:
        return (
            events.span.stop - events.history.before(events.anchor.rows, events.cutoffs - days).stop
        )

    yield Feature(rank, f"number of {events.name}", lambda: events.span.count)
    if events.is_dated:
        yield Feature(rank, f"days since the last of {events.name}", partial(since, History.row))
        yield Feature(
            rank + 1, f"days since the first of {events.name}", partial(since, History.first_row)
        )
        for days in _PERIODS:
            yield Feature(
                rank + 1, f"number of {events.name} in {days} days", partial(within, days)
            )


def _phrase(events: Events, last: int | None) -> str:
    if last is None:
        return f"all {events.name}" if not events.anchor.name else events.name
    counted = "the last" if last == 1 else f"the last {last}"
    return (
        f"{counted} of {events.name}"
        if events.anchor.name or last == 1
        else f"{counted} {events.name}"
    )


def _means(
    events: Events, rank: int, measure: Measure, values: Callable[[], np.ndarray], origin: str
) -> Iterator[Feature]:
    name, usual = measures.as_mean(measure), measure["usual"]
    running = cache(lambda: events.history.running(values()))

    def mean(last: int | None) -> np.ndarray:
        history, span = events.history, events.span
        sums, counts = history.totals(running(), span, history.latest(span, last)).T
        return np.where(counts > 0, sums / counts.clip(1), usual)

    for last, further in _WINDOWS.items() if events.is_dated else [(None, 0)]:
        yield Feature(
            rank + further, f"{name} of {_phrase(events, last)}", partial(mean, last), origin
        )


def _summaries(view: View, events: Events, chosen: dict[str, list[Measure]]) -> Iterator[Feature]:
    database, sheet = view.database, events.sheet
    rank = len(events.path) - 1
    if events.anchor.depth > 1:
        rank += _FURTHER
    yield from (own._replace(origin=sheet.name) for own in _counts(view, events, rank))
    if sheet is view.main:
        rank += _FURTHER
    for measure in chosen[sheet.name]:
        if measure["column"] not in events.path[0].columns:
            values = partial(measures.values_of, sheet, measure)
            origin = f"{sheet.name}.{measure['column']}"
            yield from _means(events, rank, measure, values, origin)

    def of_parent(link: Any, measure: Measure) -> np.ndarray:
        parent = database.sheets[link.parent]
        values = _taken(measures.values_of(parent, measure), link.rows)
        if parent.times is None:
            return values
        # A row that is later than the event that refers to it may be later than the reader too.
        known = (
            events.times
            if events.is_dated
            else view.cutoffs[events.owners]
            if not events.anchor.depth
            else view.cutoffs.min()
        )
        return np.where(_taken(parent.times, link.rows) > known, np.nan, values)

    for link in database.up(sheet.name):
        for measure in chosen[link.parent] if link is not events.path[0] else ():
            owned = measure | {"column": f"{role(link, database)}'s {measure['column']}"}
            further = _FURTHER if events.is_dated else 1
            origin = f"{sheet.name}.{'+'.join(link.columns)}"
            yield from _means(
                events, rank + further, owned, partial(of_parent, link, measure), origin
            )


def _popularity(view: View) -> Iterator[Feature]:
    """How many events the other ends of a row's events have had."""

    def mean(events: Events, link: Any, seen: np.ndarray) -> np.ndarray:
        times = events.sheet.times
        if times is None or events.is_dated:
            times = events.times
        owners = events.owners[seen]
        counts = History(link.rows, times).before(link.rows[seen], view.cutoffs[owners]).count
        size = view.main.size
        return np.bincount(owners, np.log1p(counts), size) / np.bincount(
            owners, minlength=size
        ).clip(1)

    for events, link, seen in view.bridges():
        name = f"activity of each {role(link, view.database)} in {events.name}"
        yield Feature(1, name, partial(mean, events, link, seen), events.sheet.name)


def features(view: View, chosen: dict[str, list[Measure]]) -> Iterator[Feature]:
    """Nothing is computed until it is asked for."""
    main = view.main
    if view.dated:
        yield Feature(
            0,
            "days since the tables' last row",
            lambda: np.where(view.cutoffs == view.times, 0, _elapsed(view.times, view.cutoffs)),
        )
    for name, days in main.dates.items():
        if name != main.time and main.times is not None:
            yield Feature(
                0,
                f"days from {main.time} to {name}",
                partial(_elapsed, days, main.times),
                f"{main.name}.{name}",
            )
    for anchor in view.anchors:
        yield from _facts(view, anchor, chosen[anchor.table])
        for events in view.events(anchor):
            yield from _summaries(view, events, chosen)
    yield from _popularity(view)
