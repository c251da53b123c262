"""Reads a database, and gives a forecast's rows as the table that is to be labelled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.forecasts import rows as building
from cp_benchmark.data.forecasts.log import Log, moved
from cp_benchmark.data.forecasts.rows import Rows
from cp_benchmark.data.forecasts.wording import NO, YES, Forecast
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table
from cp_benchmark.data.tables import layout, reading, times
from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.sources import Source, find_sources, read_sources
from cp_plugins.errors import InputError

_SECOND = 1 / 86_400


@dataclass
class Read:
    """The tables as files and as they were understood, and the question's events in them."""

    sources: dict[str, Source]
    tables: dict[str, Table]
    database: Database
    log: Log
    notes: list[str]

    @classmethod
    def of(
        cls, name: str, sources: dict[str, Source], tables: dict[str, Table], options: ReadOptions
    ) -> "Read":
        stated = layout.stated(options.layout, tables)
        sheets = reading.read_sheets(name, sources, tables, stated, options)
        notes = [note for table in tables.values() for note in table.notes]
        declared = {own: sources[own].declared for own in tables}
        database = reading.understood(sheets, None, stated, options, notes, declared)
        log = Log(database, Forecast(**options.forecast), options.dates)
        return cls(sources, tables, database, log, list(dict.fromkeys(notes)))

    @property
    def end(self) -> float:
        """Just after the last event."""
        events = self.log.events
        last = np.nanmax(events.times, initial=-np.inf)  # type: ignore[arg-type]
        return float(moved(last, events.grain or _SECOND))

    def before(self, name: str, at: float, options: ReadOptions) -> "Read":
        """As if the tables had been exported at that moment."""
        later = {
            own: sheet.times >= at
            for own, sheet in self.database.tables.items()
            if sheet.times is not None and (sheet.times >= at).any()
        }
        if not later:
            return self
        tables = {own: replace(table) for own, table in self.tables.items()}
        for own, rows in later.items():
            tables[own].keep(~rows)
        if not len(tables[self.log.events.name]):
            raise InputError(f"--at: {self.log.events.name} has no event before then")
        return self.of(name, self.sources, tables, options)

    def keys(self) -> tuple[str, np.ndarray]:
        """The entities' key under its own name, and each one's, with the user's own type."""
        entity, link = self.log.entity, self.log.link
        if link is None:
            table, column, rows = entity.name, entity.key[0], np.arange(entity.size)
        else:
            table, column, rows = link.child, link.columns[0], link.rows
        found = reading.row_ids(entity, link.parent_columns if link else entity.key)
        assert found is not None
        own = reading.as_given(
            self.database.sheets[table], column, self.tables[table], self.sources[table]
        )
        found[rows[rows >= 0]] = own[rows >= 0]
        return self.tables[table].spelt[column], found


def _moments(read: Read, forecast: Forecast, given: Any) -> list[float]:
    if given is None:
        return [max(read.end, forecast.since or -np.inf)]
    texts = given if isinstance(given, list) else [given]
    found = [times.moment(text, read.database, "--at") for text in texts]
    return np.floor(found).tolist() if read.log.events.grain else found


def _entity_ids(log: Log) -> np.ndarray:
    ids = reading.row_ids(log.entity, log.link.parent_columns if log.link else log.entity.key)
    assert ids is not None
    return ids


def _with_truth(asked: Rows, known: Read, whole: Read, forecast: Forecast) -> Rows:
    """With what then happened, from the tables that were not cut."""
    at = asked.dates[0]
    if known is whole or moved(at, forecast.days) > whole.end:
        return asked
    places = pd.Index(_entity_ids(whole.log)).get_indexer(_entity_ids(known.log)[asked.entities])
    values = whole.log.value(places, asked.dates, moved(asked.dates, forecast.days))
    return replace(asked, labels=whole.log.what.answers(values))


def _dataset(
    name: str, read: Read, rows: Rows, is_asked: np.ndarray, forecast: Forecast
) -> Dataset:
    database, log = read.database, read.log
    key, typed = read.keys()
    column = log.link.columns[0] if log.link else log.entity.key[0]
    ids = _entity_ids(log)
    cells = pd.Categorical.from_codes(rows.entities, ids)
    main = Sheet(
        name="forecast" if "forecast" not in database.sheets else "the forecast",
        size=len(rows.dates),
        columns={column: cells, "the date": rows.dates},
        keys={column: cells},
        time="the date",
        times=rows.dates,
        delay=forecast.days * (1 - 1e-9),
        implicit=True,
    )
    database.sheets[main.name], database.main = main, main.name
    database.links.append(Link(main.name, [column], log.entity.name, log.entity.key, rows.entities))

    distinct, places = np.unique(rows.dates, return_inverse=True)
    days = np.array([times.in_words(date, database) for date in distinct], object)[places]
    one_date = len(np.unique(rows.dates[is_asked])) == 1
    ids = np.where(is_asked & one_date, ids[rows.entities], ids[rows.entities] + " " + days)
    labels: Any = rows.labels
    if log.what.sign is not None:
        labels = pd.Categorical.from_codes(np.nan_to_num(labels, nan=-1).astype(int), [NO, YES])
    dataset = table_of(name, main.size, labels, ids, building.own_past(log, forecast, rows))
    dataset.key_columns = {key: typed[rows.entities]} | ({} if one_date else {"at": days})
    return replace(dataset, database=database, asked=is_asked, notes=read.notes)


def read_forecast(name: str, given: Any, options: ReadOptions) -> Dataset:
    """For a fitted model, only the rows that are asked about. Otherwise the earlier ones too."""
    forecast = Forecast(**options.forecast)
    notes: list[str] = []
    sources = find_sources(name, given, options, notes, forecast.tables)
    whole = Read.of(name, sources, read_sources(sources, options, notes), options)
    moments = _moments(whole, forecast, options.at)
    is_fitting = not options.features
    if is_fitting and moments[1:]:
        raise InputError("a forecast is fitted at one date. Ask the fitted model about the others")
    if options.at is not None and (last := max(moments)) > moved(whole.end, forecast.days):
        date = times.in_words(last, whole.database)
        notes.append(f"the events end long before {date}, so every entity looks idle")

    read = whole.before(name, moments[0], options) if is_fitting else whole
    began = building.first_seen(read.database, read.log)
    is_listed = not read.log.entity.implicit and read.log.entity.times is None
    now = np.full(len(began), -np.inf) if is_listed else began
    asked = Rows.joined([building.at_date(read.log, forecast, now, at, read.end) for at in moments])
    if not len(asked.dates):
        cause = "had an event that counts in the span of --active" if forecast.active else "exists"
        raise InputError(f"no entity {cause} by {times.in_words(moments[0], read.database)}")
    parts = [_with_truth(asked, read, whole, forecast)]
    if is_fitting:
        # After a long silence, the log may simply have ended.
        complete = moments[0] if moments[0] - read.end < forecast.days / 2 else read.end
        parts.insert(0, building.earlier(read.log, forecast, began, complete))
        _refuse_constant(parts[0], forecast)
    if unowned := int(((read.log.owners < 0) | np.isnan(read.log.events.times)).sum()):  # type: ignore[arg-type]
        notes.append(f"{unowned:,} rows of {read.log.events.name} have no entity or no time")
    read.notes[:0] = notes
    rows = Rows.joined(parts)
    return _dataset(
        name, read, rows, np.arange(len(rows.dates)) >= len(rows.dates) - len(asked.dates), forecast
    )


def _refuse_constant(rows: Rows, forecast: Forecast) -> None:
    if len(values := np.unique(rows.labels)) > 1:
        return
    if not len(values):
        raise InputError(f"no earlier window has an answer to {forecast.what}")
    answer = f"{values[0]:g}" if forecast.outcome.sign is None else (YES if values[0] else NO)
    raise InputError(f"in every earlier window, {forecast.what} is {answer}: nothing can be learnt")
