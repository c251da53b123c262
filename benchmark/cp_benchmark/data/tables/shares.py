"""Features from the known labels of the rows that share a key with a row, and never its own."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from cp_benchmark.data.tables.aggregates import Feature
from cp_benchmark.data.tables.database import Link
from cp_benchmark.data.tables.history import History, Span
from cp_benchmark.data.tables.views import FOLDS, Events, View, role

COUNT = "number of labels among "
_DOUBT = 2.0  # labels of the overall mean, which are imagined beside those that are seen
_RECENT_DOUBT = 0.1
_MOST_VOTES = 5
_WINDOWS = (None, 10, 3, 1)

Totals = Callable[[np.ndarray, int | None], np.ndarray]
"""From a value for each labelled row, and a window, each row's visible sum and count."""


def _shared(
    view: View,
    owners: np.ndarray,
    rows: np.ndarray,
    since: np.ndarray | float,
    most: float = np.inf,
) -> Totals:
    """Each entry joins one of the labelled ``rows`` to one of the ``owners``, from ``since`` on."""
    size = view.main.size
    usable = owners >= 0
    owners, rows, since = owners[usable], rows[usable], np.broadcast_to(since, usable.shape)[usable]

    @cache
    def dated() -> tuple[History, Span]:
        history = History(owners, np.maximum(view.times[rows] + view.delay, since))
        return history, history.before(owners, view.label_cutoffs[rows])

    def totals(values: np.ndarray, last: int | None) -> np.ndarray:
        own = values[rows]
        if view.dated:
            history, span = dated()
            each = history.totals(history.running(own), span, history.latest(span, last))
        else:
            cells = owners * FOLDS + view.folds[rows]
            parts = np.nan_to_num(own), ~np.isnan(own)
            each = np.column_stack(
                [np.bincount(owners, p)[owners] - np.bincount(cells, p)[cells] for p in parts]
            )
        # Of several owners, none counts for more than ``most`` labels.
        votes = np.minimum(1, most / each[:, 1:].clip(1))
        return np.column_stack([np.bincount(rows, part, size) for part in (each * votes).T])

    return totals


def _direct(view: View, rows: np.ndarray, others: np.ndarray) -> Totals:
    """Each entry joins one labelled row to another."""

    def totals(values: np.ndarray, last: int | None) -> np.ndarray:
        if view.dated:
            visible = view.times[others] + view.delay < view.label_cutoffs[rows]
        else:
            visible = view.folds[others] != view.folds[rows]
        own = np.where(visible & (others >= 0), values[others], np.nan)
        parts = np.nan_to_num(own), ~np.isnan(own)
        return np.column_stack([np.bincount(rows, part, view.main.size) for part in parts])

    return totals


def _across(view: View, events: Events, link: Link, seen: np.ndarray) -> Totals:
    if link.parent == view.main.name:
        return _direct(view, events.owners[seen], link.rows[seen])
    return _shared(view, link.rows[seen], events.owners[seen], events.times[seen], _MOST_VOTES)


class Way(NamedTuple):
    """A way of being near."""

    rank: int
    name: str
    totals: Totals
    origin: str
    has_windows: bool = False


def ways(view: View, categories: list[str]) -> Iterator[Way]:
    main = view.main
    every = np.arange(main.size)
    for anchor in view.anchors[1:]:
        if anchor.table == main.name:
            yield Way(0, anchor.name, _direct(view, every, anchor.rows), anchor.name)
        totals = _shared(view, anchor.rows, every, -np.inf)
        name = f"{main.name} that share {anchor.name}"
        yield Way(2 if anchor.depth > 1 else 0, name, totals, name, view.dated)
    for name in categories:
        totals = _shared(view, view.column(name).codes.astype(int), every, -np.inf)
        if name in main.columns:
            yield Way(1, f"{main.name} that share its {name}", totals, f"{main.name}.{name}")
        else:
            yield Way(2, f"{main.name} that share the {name}", totals, name)
    for events, link, seen in view.bridges():
        other = role(link, view.database)
        name = f"each {other}" if link.parent == main.name else f"{main.name} that share a {other}"
        totals = _across(view, events, link, seen)
        yield Way(0, f"{name} in {events.name}", totals, events.sheet.name)


def features(
    view: View, targets: dict[str, np.ndarray], usual: dict[str, float], categories: list[str]
) -> Iterator[Feature]:
    """``targets`` has a value for each labelled row, or NaN, under a name such as "mean label"."""

    def mean(totals: Totals, name: str, last: int | None) -> np.ndarray:
        sums, counts = totals(targets[name], last).T
        doubt = _DOUBT if last is None else _RECENT_DOUBT
        return (sums + doubt * usual[name]) / (counts + doubt)

    def count(totals: Totals) -> np.ndarray:
        return totals(next(iter(targets.values())), None)[:, 1]

    for way in ways(view, categories):
        yield Feature(way.rank, COUNT + way.name, partial(count, way.totals), way.origin)
        for name in targets:
            for last in _WINDOWS if way.has_windows else [None]:
                among = way.name if last is None else f"the last {last} {way.name}"
                compute = partial(mean, way.totals, name, last)
                yield Feature(way.rank, f"{name} among {among}", compute, way.origin)
