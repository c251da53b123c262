"""A forecast's rows: each entity at each date, with its label and its own earlier outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cp_benchmark.data.forecasts.log import Log, moved
from cp_benchmark.data.forecasts.wording import Forecast, span_in_words
from cp_benchmark.data.tables.database import Database
from cp_plugins.errors import InputError

LAST_WINDOW = "outcome in the last window"
"""The feature that is also the simplest forecast."""
_ROWS = 40_000  # to train on
_ROWS_A_DATE = 8000
_FEWEST_DATES, _MOST_DATES = 8, 1000
_FINEST = 6  # dates for each horizon
_WARM_UP = 0.25  # horizons of history that the earliest date has
_MULTIPLES = (0.25, 0.5, 2, 4, 12)  # of the horizon, over which the outcome is taken too
_EARLIER = 8  # windows whose outcomes are averaged
_NAMED = 4  # of those are features by themselves
_YEAR = 364  # days, which keeps the day of the week


@dataclass(frozen=True)
class Rows:
    entities: np.ndarray
    dates: np.ndarray
    labels: np.ndarray
    """Numbers, or 1 for yes and 0 for no. NaN where it is unknown, or has no value."""

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def first_seen(database: Database, log: Log) -> np.ndarray:
    """When each entity came to be: at its own time, or when a row first named it."""
    if log.entity.times is not None:
        return log.entity.times
    found = pd.Series(log.events.times).groupby(log.owners).min()
    parts = [found] + [
        pd.Series(child.times).groupby(link.rows).min()
        for link in database.down(log.entity.name)
        if (child := database.sheets[link.child]).times is not None and log.link is None
    ]
    first = pd.concat(parts).groupby(level=0).min().reindex(range(log.entity.size)).to_numpy()
    if log.entity.implicit:
        return first
    # A table without a time lists all that exist. If each has had an event, they may have come
    # with it, and a past date must not know of those that were still to come.
    return np.full(len(first), -np.inf) if np.isnan(first).any() else first


def at_date(log: Log, forecast: Forecast, began: np.ndarray, date: float, end: float) -> Rows:
    """The entities that are asked about then. ``end`` is just after the last event."""
    entities = np.flatnonzero(began < date)
    dates = np.full(len(entities), date)
    if days := forecast.active_days:
        is_active = log.count(entities, moved(dates, -days), dates) > 0
        entities, dates = entities[is_active], dates[is_active]
    labels = np.full(len(entities), np.nan)
    if moved(date, forecast.days) <= end:
        labels = log.what.answers(log.value(entities, dates, moved(dates, forecast.days)))
    return Rows(entities, dates, labels)


def _earlier_dates(log: Log, forecast: Forecast, at: float) -> Iterator[float]:
    """The latest first. They overlap where the history is short."""
    horizon, first = forecast.days, log.times.min(initial=at)
    room = at - first - (1 + _WARM_UP) * horizon
    if room < horizon:
        history = span_in_words(round(at - first, 1))
        needed = span_in_words(round((2 + _WARM_UP) * horizon, 1))
        raise InputError(
            f"the history is too short: {log.events.name} has {history} of it, and this horizon "
            f"needs {needed}, to learn from one window and test on the next. Ask about a shorter "
            "--horizon"
        )
    parts = int(np.clip(np.ceil(_FEWEST_DATES * horizon / room), 1, _FINEST))
    for k in range(min(int(room * parts / horizon) + 1, _MOST_DATES)):
        back = horizon * (k // parts + 1) + horizon * (k % parts) / parts
        if log.events.grain and horizon % 1 == 0:
            back = round(back)
        yield float(moved(at, -back))


def earlier(log: Log, forecast: Forecast, began: np.ndarray, at: float) -> Rows:
    """Those whose windows were complete by ``at``, from the earliest date on."""
    parts: list[Rows] = []
    count = 0
    for date in _earlier_dates(log, forecast, at):
        rows = at_date(log, forecast, began, date, at)
        known = ~np.isnan(rows.labels)
        # Each date draws its own entities, so that all of them get their turn.
        known[np.random.default_rng(len(parts)).permutation(len(known))[_ROWS_A_DATE:]] = False
        parts.append(Rows(rows.entities[known], rows.dates[known], rows.labels[known]))
        count += known.sum()
        reaches_a_test = date <= moved(at, -2 * forecast.days)
        if count >= _ROWS and len(parts) >= _FEWEST_DATES and reaches_a_test:
            break
    return Rows.joined(parts[::-1])


def own_past(log: Log, forecast: Forecast, rows: Rows) -> dict[str, np.ndarray]:
    """What the question's own quantity came to before each row's date."""
    owners, dates, horizon = rows.entities, rows.dates, forecast.days
    quantity = log.what.quantity + (
        f" with {' and '.join(forecast.where)}" if forecast.where else ""
    )

    def value(start: float, stop: float) -> np.ndarray:
        return log.value(owners, moved(dates, -start), moved(dates, -stop))

    windows = [value((k + 1) * horizon, k * horizon) for k in range(_EARLIER)]
    found = {LAST_WINDOW: windows[0]}
    found |= {f"{quantity}, {k + 1} windows before": windows[k] for k in range(1, _NAMED)}
    for multiple in _MULTIPLES:
        name = f"{quantity} in the last {span_in_words(multiple * horizon)}"
        found[name] = value(multiple * horizon, 0)
    if horizon < _YEAR:
        is_covered = log.history.before(owners, dates - _YEAR + horizon).count > 0
        last_year = np.where(is_covered, value(_YEAR, _YEAR - horizon), np.nan)
        found[f"{quantity} in the same window a year before"] = last_year

    # Windows from before an entity's first event say nothing of it.
    span = log.history.before(owners, dates)
    first = np.append(log.times, np.inf)[np.where(span.count > 0, span.start, -1)]
    counts = first[:, None] < dates[:, None] - horizon * np.arange(_EARLIER)
    past = pd.DataFrame(log.what.answers(np.column_stack(windows))).where(counts)
    found["mean outcome in its earlier windows"] = past.mean(axis=1).to_numpy()
    found["median outcome in its earlier windows"] = past.median(axis=1).to_numpy()
    found["days since the last event that counts"] = dates - log.last_before(owners, dates)
    if log.what.function in ("count", "sum"):
        rate = log.value(owners, first, dates) / (dates - first + horizon / 4).clip(horizon / 4)
        found[f"{quantity} for each {span_in_words(horizon)} so far"] = rate * horizon
    return {name: own.astype(np.float32) for name, own in found.items()}
