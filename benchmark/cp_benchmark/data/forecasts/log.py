"""The events that a question counts, by entity, and what they come to in any window."""

from collections.abc import Mapping

import numpy as np

from cp_benchmark.data import splits
from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.dataset import table_of
from cp_benchmark.data.forecasts.wording import Forecast
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.tables import entities
from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.history import History, Span
from cp_plugins.errors import InputError, listed, unknown

_STEPS = 3  # links from the events up to the entities
_MILLISECONDS = 86_400_000
_REDUCE = {"sum": np.add, "mean": np.add, "min": np.fmin, "max": np.fmax}


def moved(moments: np.ndarray | float, days: float) -> np.ndarray:
    """To the millisecond, so that rounding never moves an event across a window's edge."""
    return np.round((np.asarray(moments) + days) * _MILLISECONDS) / _MILLISECONDS


def _named(text: str, tables: Mapping[str, Sheet], flag: str) -> tuple[Sheet, str | None]:
    """From TABLE or TABLE.COLUMN; or from COLUMN, if one table has it."""
    name = tidy(text)
    if name in tables:
        return tables[name], None
    table, _, column = name.rpartition(".")
    owners = [sheet for sheet in tables.values() if column in sheet.columns]
    if not table and len(owners) == 1:
        return owners[0], column
    if (sheet := tables.get(table.rpartition(".")[2])) is None:
        raise InputError(f"{flag}: {unknown('table', table or name, tables)}")
    if column not in sheet.columns:
        raise InputError(f"{flag}: {table} has an {unknown('column', column, sheet.columns)}")
    return sheet, column


def find_entity(database: Database, each: str) -> tuple[Sheet, Link | None]:
    """The entities' table, which is made if there is none; and any link that ``each`` names."""
    sheet, column = _named(each, database.tables, "--each")
    for link in database.up(sheet.name):
        parent = database.sheets[link.parent]
        if link.columns == [column] or (
            not column and parent.home == (sheet.name, link.columns[0])
        ):
            return parent, link
    if column is None or [column] == sheet.key:
        if len(sheet.key) != 1:
            raise InputError(f"--each: no one column is the key of {sheet.name}: name TABLE.COLUMN")
        return sheet, None
    if column not in sheet.keys:
        raise InputError(f"--each: {sheet.name}.{column} has fractions, so it is no key")
    entity = entities.add_entity(database, column, [(sheet.name, column)])
    return entity, database.links[-1]


def _path(database: Database, events: Sheet, entity: Sheet, named: Link | None) -> list[Link]:
    """The fewest links from the events up to the entities."""
    paths = [[link] for link in database.up(events.name)]
    for _ in range(_STEPS):
        found = [path for path in paths if path[-1].parent == entity.name]
        found = [path for path in found if path[-1] is named] or found
        if len(found) == 1:
            return found[0]
        if found:
            ways = listed([path[-1].start for path in found])
            raise InputError(f"{events.name} lead to {entity.name} by {ways}: name one in --each")
        paths = [[*path, link] for path in paths for link in database.up(path[-1].parent)]
    raise InputError(
        f"no key leads from {events.name} to {entity.name}. See what was understood with cpgda "
        "data, and correct it with --schema"
    )


def _counted(
    database: Database, path: list[Link], forecast: Forecast, order: str | None
) -> np.ndarray:
    """True for the events that meet ``where``. It may name a table that they refer to."""
    events = database.sheets[path[0].child]
    near = {events.name: np.arange(events.size)}
    for link in [*path, *database.up(events.name)]:
        near.setdefault(link.parent, link.follow(near[link.child]))
    kept = np.ones(events.size, bool)
    for condition in forecast.conditions:
        name, tables = condition.column, {table: database.sheets[table] for table in near}
        is_elsewhere = "." in name or any(name in sheet.columns for sheet in tables.values())
        if name in events.columns or not is_elsewhere:
            name = f"{events.name}.{name}"
        sheet, column = _named(name, tables, "--where")
        table = table_of(sheet.name, max(sheet.size, 1), columns=sheet.columns)
        table.date_order = order
        meets = splits.matching(
            Cells(table, str(column), []), condition, "--where", forecast.since is None
        )
        kept &= np.append(meets, False)[near[sheet.name]]
    return kept


class Log:
    def __init__(self, database: Database, forecast: Forecast, date_order: str | None) -> None:
        self.what = what = forecast.outcome
        self.entity, self.link = find_entity(database, forecast.each)
        self.events, column = _named(what.subject, database.tables, "--what")
        events = self.events
        if (column is None) != (what.function == "count"):
            form = "count(TABLE)" if column else f"{what.function}(TABLE.COLUMN)"
            raise InputError(f"--what: write {form}, not {what.function}({what.subject})")
        if column and not events.is_number(column):
            raise InputError(f"--what: {events.name}.{column} has text, and not numbers")
        if events.times is None:
            raise InputError(
                f"--what: {events.name} has no time. Name its column in a file for --schema:\n"
                f'[tables.{events.name}]\ntime = "COLUMN"'
            )
        path = _path(database, events, self.entity, self.link)
        self.owners = np.arange(events.size)
        for link in path:
            self.owners = link.follow(self.owners)
        counted = _counted(database, path, forecast, date_order)
        self.history = History(np.where(counted, self.owners, -1), events.times)
        values = events.columns[column] if column else np.ones(events.size)
        self._values = np.append(values[self.history.rows].astype(float), np.nan)
        self.times = events.times[self.history.rows]
        """Of the events that count."""

    def _window(self, owners: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Span:
        return Span(*(self.history.before(owners, ends).stop for ends in (starts, stops)))

    def count(self, owners: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self._window(owners, starts, stops).count

    def value(self, owners: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Over [start, stop). Without a value there, a sum is 0, and the others are NaN."""
        span, function = self._window(owners, starts, stops), self.what.function
        if function == "count" or not len(owners):
            return span.count.astype(float)
        order = np.argsort(span.start, kind="stable")  # reduceat also goes through the gaps
        edges = np.column_stack([span.start, span.stop])[order].ravel()
        values = np.nan_to_num(self._values) if function in ("sum", "mean") else self._values
        found = np.empty(len(owners))
        found[order] = _REDUCE[function].reduceat(values, edges)[::2]
        so_far = np.append(0, np.cumsum(~np.isnan(self._values)))
        filled = so_far[span.stop] - so_far[span.start]
        if function == "mean":
            found /= filled.clip(1)
        return np.where(filled > 0, found, 0.0 if function == "sum" else np.nan)

    def last_before(self, owners: np.ndarray, moments: np.ndarray) -> np.ndarray:
        span = self.history.before(owners, moments)
        return np.append(self.times, np.nan)[np.where(span.count > 0, span.stop - 1, -1)]
