"""On one graph: the columns that say which rows are the target, when each came, and its group."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.columns.dates import days_in
from cp_benchmark.data.dataset import Dataset, Values, table_of
from cp_benchmark.data.edge_columns import TIME_NAME
from cp_benchmark.data.readers.cells import folded
from cp_benchmark.data.readers.nodes import MASKS
from cp_benchmark.data.readers.options import Condition, ReadOptions
from cp_benchmark.data.readers.table import tidy, untyped
from cp_benchmark.data.tables.database import Database
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.graph.surroundings import surroundings

_SIGNS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_DAY = 86_400  # seconds
_EPOCH_SECONDS = (1e8, 1e10)  # from 1973 to 2286
_LATER = 0.9  # the chance that a target row is later than a source row, for a column to be the time
_MOSTLY_LATER = 0.7  # that chance, for a database to be validated on its latest labels
_STRANGE = 0.2
_GAP = 1.5
_LONGEST_DELAY = 0.6  # of the labels' span, so that a fold has labels left to train on


def _built_in(dataset: Dataset, name: str) -> Values | None:
    if name == "degree":
        return surroundings(dataset.graph).degrees.astype(float)
    if (ids := dataset.keys.get(name)) is None:
        return None
    numbers = pd.to_numeric(ids, errors="coerce")
    return pd.Categorical(ids) if np.isnan(numbers).any() else numbers.astype(float)


def column(dataset: Dataset, name: str, flag: str) -> Cells:
    """One of the classified rows' columns, their ids, or their ``degree``."""
    rows = dataset.rows
    own = rows.columns or {}
    name = next((key for key in own if untyped(key) == tidy(name)), tidy(name))
    if name in own:
        return Cells(rows, name, [])
    if (values := _built_in(dataset, name)) is None:
        names = [*own, *dataset.keys, "degree"]
        raise InputError(f"{flag}: {dataset.name} has an {unknown('column', name, names)}")
    return Cells(table_of(dataset.name, len(values), columns={name: values}), name, [])


def times_in(cells: Cells) -> np.ndarray | None:
    return cells.column.astype(float) if cells.numeric else days_in(cells)


def _units_per_day(times: np.ndarray) -> float | None:
    """If these numbers count seconds, or thousandths of them and so on, since 1970."""
    middle = np.nanmedian(times)
    for factor in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] < middle / factor < _EPOCH_SECONDS[1]:
            return _DAY * factor
    return None


def as_days(cells: Cells) -> np.ndarray | None:
    """Days since 1970, if the column holds dates or counts from then."""
    if not cells.numeric:
        return days_in(cells)
    units = None if cells.blank.all() else _units_per_day(cells.column)
    return None if units is None else cells.column.astype(float) / units


def _day_of(text: str, cells: Cells) -> float | None:
    typed = f"{text}-01-01" if text.isdecimal() and len(text) == 4 else text
    table = table_of("--split", 1, columns={cells.name: pd.Categorical([typed])})
    table.date_order = cells.dataset.date_order
    days = days_in(Cells(table, cells.name, []))
    return None if days is None else float(days[0])


def _matching(cells: Cells, condition: Condition, flag: str, strict: bool) -> np.ndarray:
    _, sign, text = condition
    compare = _SIGNS[sign]
    number = _FLAGS.get(text.lower(), pd.to_numeric(text, errors="coerce"))
    if cells.numeric and not np.isnan(number):
        return compare(cells.column, cells.column.dtype.type(number))
    if (days := as_days(cells)) is not None and (day := _day_of(text, cells)) is not None:
        return compare(days, day)
    if cells.numeric or days is not None:
        kind = "numbers" if cells.numeric else "dates"
        raise InputError(f"{flag}: column {cells.name!r} has {kind}, and {text!r} is not one")
    values = cells.categories.categories
    if sign not in ("=", "!="):
        numbers = np.append(pd.to_numeric(values, errors="coerce"), np.nan)
        if np.isnan(number) or np.isnan(numbers[:-1]).any():
            raise InputError(f"{flag}: column {cells.name!r} has text, which only = can divide")
        return compare(numbers[cells.categories.codes], number)
    same = values == text if text in values else values.map(folded) == folded(text)
    if strict and not same.any():
        raise InputError(
            f"{flag}: no row has {text!r} in {cells.name!r}. It has {listed(list(values))}"
        )
    return compare(np.append(same, False)[cells.categories.codes], True)


def matching(cells: Cells, condition: Condition, flag: str, strict: bool = True) -> np.ndarray:
    """True where a filled cell meets it. If ``strict``, a text that no cell has is refused."""
    return _matching(cells, condition, flag, strict) & ~cells.blank


def matching_rows(
    dataset: Dataset, split: str, notes: list[str], proper: bool = True
) -> np.ndarray:
    """A ``proper`` split must leave rows on both sides."""
    condition = Condition.parse(split)
    cells = column(dataset, condition.column, "--split")
    rows = matching(cells, condition, "--split")
    if proper and (not rows.any() or rows.all()):
        raise InputError(f"--split: {'every' if rows.any() else 'no'} row has {split}")
    if blank := int(cells.blank.sum()):
        notes.append(f"{blank:,} rows have no {cells.name!r}, and so are not in the target")
    return rows


def _later(times: np.ndarray, source: np.ndarray, target: np.ndarray) -> float:
    """The chance that a target row is later than a source row."""
    then = np.sort(times[source & ~np.isnan(times)])
    now = times[target]
    if len(np.unique(then)) < 2 or 2 * len(then) < source.sum():
        return 0.0
    return float(np.mean(np.where(np.isnan(now), 0, np.searchsorted(then, now)) / len(then)))


def _dated(dataset: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    for name in dataset.rows.columns or {}:
        cells = Cells(dataset.rows, name, [])
        times = cells.column if cells.numeric and TIME_NAME.fullmatch(name) else as_days(cells)
        if times is not None:
            yield name, times.astype(float)


def evident_time(dataset: Dataset, source: np.ndarray, target: np.ndarray) -> str | None:
    """The column of times by which nearly all of the target comes after the source, if any."""
    chances = {name: _later(times, source, target) for name, times in _dated(dataset)}
    best = max(chances, key=chances.__getitem__, default=None)
    return best if best is not None and chances[best] >= _LATER else None


class Calendar(NamedTuple):
    column: str
    values: np.ndarray
    are_days: bool
    """Whether the values are days since 1970."""


@dataclass(frozen=True)
class Order:
    """What validation goes by, for the source's rows."""

    calendar: Calendar | None
    times: np.ndarray | None
    groups: np.ndarray | None
    group: str | None
    """The column that has them."""
    delay: float
    """From a row's time until its label is known."""


def calendar_of(database: Database) -> Calendar | None:
    if (main := database.labelled).times is None:
        return None
    return Calendar(str(main.time), main.times, any(s.dates for s in database.sheets.values()))


def _calendar(
    dataset: Dataset,
    options: ReadOptions,
    source: np.ndarray,
    target: np.ndarray | None,
    notes: list[str],
) -> Calendar | None:
    if dataset.database and (calendar := calendar_of(dataset.database)):
        return calendar
    name = options.time
    if (
        name is None
        and options.group is None
        and target is not None
        and (name := evident_time(dataset, source, target))
    ):
        notes.append(
            f"the rows to label are the latest by {name!r}, which is taken as their --time"
        )
    if name is None:
        return None
    cells = column(dataset, name, "--time")
    days = as_days(cells)
    if (times := times_in(cells) if days is None else days) is None or cells.blank.all():
        raise InputError(f"--time: column {cells.name!r} has neither dates nor numbers")
    if blank := int(np.isnan(times).sum()):
        notes.append(f"{blank:,} rows have no {cells.name!r}, and count as the earliest")
    return Calendar(cells.name, times, are_days=days is not None)


def _strangers(dataset: Dataset, source: np.ndarray, target: np.ndarray) -> tuple[str, Any] | None:
    """A key whose values have labels among the labelled rows, and hardly any among the target's."""
    database = dataset.database
    for link in database.up(database.labelled.name) if database else ():
        counts = np.append(
            np.bincount(link.rows[source & (link.rows >= 0)], minlength=link.rows.max() + 1), 0
        )
        has_others = counts[link.rows] - source > 0
        if has_others[source].mean() > 1 / 2 and has_others[target].mean() < _STRANGE:
            return "+".join(link.columns), np.where(link.rows < 0, np.nan, link.rows)
    return None


def _delay(times: np.ndarray, source: np.ndarray, target: np.ndarray) -> float:
    """A gap between the last label and the first row to label, if it exceeds the usual step."""
    then = np.unique(times[source & ~np.isnan(times)])
    if len(then) < 2 or np.isnan(times[target]).all():
        return 0.0
    gap = np.nanmin(times[target]) - then[-1]
    if gap <= _GAP * np.quantile(np.diff(then), 0.9):
        return 0.0
    return float(min(gap, np.ptp(then) * _LONGEST_DELAY) * (1 - 1e-9))


def order_of(
    dataset: Dataset,
    options: ReadOptions,
    source: np.ndarray,
    target: np.ndarray | None,
    notes: list[str],
) -> Order:
    """Labels are held out as the target's are missing: later, of other groups, or both.

    ``source`` is True for the labelled rows and, on one graph, ``target`` for the target's.
    """
    calendar = _calendar(dataset, options, source, target, notes)
    group: str | None = options.group
    groups = np.asarray(column(dataset, group, "--group").column) if group else None
    if group is None and target is not None and dataset.asked is None:
        group, groups = _strangers(dataset, source, target) or (None, None)
    times = None
    delay = dataset.database.labelled.delay if dataset.database else 0.0
    if calendar and (
        options.time
        or dataset.asked is not None
        or (target is not None and _later(calendar.values, source, target) > _MOSTLY_LATER)
    ):
        times = calendar.values
        delay = delay or (0.0 if target is None else _delay(times, source, target))
    return Order(calendar, times, groups, group, delay)


def times_of(dataset: Dataset, name: str) -> np.ndarray:
    """Those of a ``Calendar`` with this column, for a later graph."""
    calendar = _calendar(dataset, ReadOptions(time=name), np.zeros(0, bool), None, [])
    assert calendar is not None
    return calendar.values


def without_dividers(
    datasets: list[Dataset],
    options: ReadOptions,
    source: np.ndarray,
    target: np.ndarray | None,
    notes: list[str],
) -> list[Dataset]:
    """A column that names the target, or its groups, has no value that training could learn."""
    first, last = (own.rows.columns or {} for own in (datasets[0], datasets[-1]))
    condition = options.split and Condition.parse(options.split)
    naming = [condition.column] if condition and condition.sign in ("=", "!=") else []
    naming += [tidy(options.group)] if options.group else []
    dropped = options.dividing & {*MASKS, *map(tidy, options.ignore)}
    for name in (name for name in naming if name in first and name in last):
        values = pd.Series(last[name] if target is None else last[name][target]).dropna()
        if not values.isin(pd.Series(first[name][source])).any():
            notes.append(
                f"column {name!r} is no feature: the source has none of the target's values"
            )
            dropped.add(name)
    return [dataset.without(dropped) for dataset in datasets]
