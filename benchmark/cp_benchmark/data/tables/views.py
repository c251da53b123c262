"""What each labelled row can see of a database: the rows that it refers to, and their events."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import borrowing, moments
from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.history import History, Span

_FRESHNESS = 3  # the power of a draw: most rows should see much, or little is learnt
_WITHIN = 1 - 1e-6  # of its day, by which a row without a clock is known
FOLDS = 5
"""Without times, a row sees only the labels of the other folds."""


@dataclass(frozen=True)
class Anchor:
    """For each labelled row, one row of a table, or -1."""

    table: str
    rows: np.ndarray
    name: str
    """Such as "its customer". It is empty for the labelled row itself."""
    depth: int


@dataclass(frozen=True, eq=False)
class Events:
    """A table's rows that belong to an anchor's, one key below it or two."""

    anchor: Anchor
    sheet: Sheet
    path: list[Link]
    """From that table up to the anchor's."""
    owners: np.ndarray
    times: np.ndarray
    """Minus infinity for rows that are always seen."""
    cutoffs: np.ndarray
    name: str

    @property
    def is_dated(self) -> bool:
        return not np.isneginf(self.times).all() if self.sheet.size else bool(self.sheet.time)

    @cached_property
    def history(self) -> History:
        return History(self.owners, self.times)

    @cached_property
    def span(self) -> Span:
        return self.history.before(self.anchor.rows, self.cutoffs)


def _lagged(times: np.ndarray, draws: np.ndarray, end: float, horizon: float) -> np.ndarray:
    """Rows after ``end`` see nothing later than it. So earlier ones, which train the model, see
    things only up to a random time before their own, at most as far back as the target's."""
    return np.where(times < end, times - draws**_FRESHNESS * horizon, times)


def role(link: Link, database: Database) -> str:
    """What a link's parent is to its child."""
    if len(link.columns) > 1:
        return link.parent
    name = link.columns[0]
    short = name.removesuffix("id").rstrip("_-")
    return short if short and short not in database.sheets[link.child].columns else name


class View:
    def __init__(
        self, database: Database, plan: dict[str, Any], ids: np.ndarray, labelled: np.ndarray
    ) -> None:
        self.database = database
        self.main = main = database.labelled
        hashes = pd.util.hash_array(ids.astype(object), categorize=False)
        self.folds = (hashes % FOLDS).astype(int)
        self.order = draws = (hashes >> 11) / 2.0**53
        """A number from 0 to 1 for each row, which only its id decides."""
        as_of = np.inf if plan["as_of"] is None else plan["as_of"]
        self.dated = database.is_dated
        self.horizon = plan.get("delay", 0.0)
        """How far ahead a label looks, if that is known."""
        self.delay = main.delay or plan.get("delay", 0.0)
        self.borrowed = plan.get("borrowed", {})
        self._grains = plan.get("grains", {})
        if self.dated:
            assert main.times is not None
            self.times = np.nan_to_num(main.times, nan=np.inf, posinf=np.inf)
            lagged = _lagged(self.times, draws, as_of, plan["horizon"])
            self.cutoffs = np.minimum(lagged, as_of)
            self.label_cutoffs = _lagged(
                self.times, draws, plan["labels_end"], plan["label_horizon"]
            )
        else:
            now = moments.of_entities(database, plan, labelled)
            self.times = self.cutoffs = self.label_cutoffs = now

    def _parent(self, anchor: Anchor, link: Link, name: str, depth: int) -> Anchor:
        """A row that it refers to may be as late as itself, and no later."""
        rows = link.follow(anchor.rows)
        if (times := self.database.sheets[link.parent].times) is not None:
            rows = np.where(np.append(times, np.nan)[rows] > self.cutoffs, -1, rows)
        return Anchor(link.parent, rows, name, depth)

    @property
    def rows_of_anchors(self) -> dict[str, tuple[str, np.ndarray]]:
        return {anchor.name: (anchor.table, anchor.rows) for anchor in self.anchors[1:]}

    def column(self, name: str) -> pd.Categorical:
        """One of the labelled table's categories, or one that it borrows."""
        if name in self.main.columns:
            return self.main.columns[name]
        return borrowing.column(self.database, self.rows_of_anchors, self.borrowed[name])

    @cached_property
    def anchors(self) -> list[Anchor]:
        """The row itself, those that it refers to within two steps, and its last events' own."""
        database = self.database
        found = [Anchor(self.main.name, np.arange(self.main.size), "", 0)]
        for depth in (1, 2):
            for anchor in [own for own in found if own.depth == depth - 1]:
                for link in database.up(anchor.table):
                    start = f"{anchor.name}'s" if anchor.name else "its"
                    name = f"{start} {role(link, database)}"
                    if database.is_forecast and depth == 1:
                        name = "the entity"
                    found.append(self._parent(anchor, link, name, depth))
        found += [own for anchor in found[1:] for own in self._version(anchor)]
        reached = {anchor.table for anchor in found}
        for anchor in [own for own in found if own.depth < 2]:
            for events in self.events(anchor):
                if events.is_dated and len(events.path) == 1:
                    found += self._of_last(events, reached)
        return found

    def _version(self, anchor: Anchor) -> Iterator[Anchor]:
        """Of an entity whose table has several rows for it, the latest that the row can see."""
        home = self.database.sheets[anchor.table].home
        for events in self.events(anchor) if home else ():
            if events.is_dated and (events.sheet.name, events.path[0].columns[0]) == home:
                rows = events.history.row(events.span)
                yield Anchor(events.sheet.name, rows, f"{anchor.name} as it was then", 2)

    def _of_last(self, events: Events, reached: set[str]) -> Iterator[Anchor]:
        last = Anchor(events.sheet.name, events.history.row(events.span), "", 2)
        for link in self.database.up(events.sheet.name):
            parent = self.database.sheets[link.parent]
            if link.parent not in reached and (parent.times is None or parent.lasting):
                reached.add(link.parent)
                name = f"the {role(link, self.database)} in the last of {events.name}"
                yield self._parent(last, link, name, 3)

    def _times_of(self, anchor: Anchor, own: Sheet) -> np.ndarray:
        """Rows that have their time from the labelled row are its parts, and are seen with it."""
        inherited = own.time in (self.main.time, f"{self.main.name}.{self.main.time}")
        if own.times is None or (anchor.depth == 0 and inherited and not own.has_own_time):
            return np.full(own.size, -np.inf)
        if grain := self._grains.get(own.name):
            return own.times + grain * _WITHIN
        return own.times

    def events(self, anchor: Anchor) -> list[Events]:
        key = anchor.name
        if key not in self._events:
            self._events[key] = list(self._below(anchor))
        return self._events[key]

    @cached_property
    def _events(self) -> dict[str, list[Events]]:
        return {}

    def _below(self, anchor: Anchor) -> Iterator[Events]:
        database = self.database
        if database.is_forecast and anchor.depth != 1:  # it rests on an entity's own history
            return
        for link in database.down(anchor.table):
            if (child := database.sheets[link.child]).implicit:
                continue
            times = self._times_of(anchor, child)
            twice = sum(other.parent == link.parent for other in database.up(child.name)) > 1
            name = f"{child.name} as {role(link, database)}" if twice else child.name
            if anchor.name:
                name = f"its {name}" if database.is_forecast else f"{anchor.name}'s {name}"
            yield Events(anchor, child, [link], link.rows, times, self.cutoffs, name)
            for lower in database.down(child.name) if anchor.depth < 2 else ():
                sheet = database.sheets[lower.child]
                shortcut = any(other.parent == anchor.table for other in database.up(sheet.name))
                if sheet is not child and sheet is not self.main and not shortcut:
                    both = np.maximum(
                        self._times_of(anchor, sheet), np.append(times, np.nan)[lower.rows]
                    )
                    owners = link.follow(lower.rows)
                    yield Events(
                        anchor,
                        sheet,
                        [lower, link],
                        owners,
                        both,
                        self.cutoffs,
                        f"{name}' {sheet.name}",
                    )

    @property
    def earlier_tables(self) -> set[str]:
        """Those of which a row sees only what came before it, which cannot tell its label."""
        if not self.dated:
            return set()
        whole = {anchor.table for anchor in self.anchors}
        whole |= {own.sheet.name for own in self.events(self.anchors[0]) if not own.is_dated}
        return {name for name, own in self.database.tables.items() if own.time} - whole

    def bridges(self) -> Iterator[tuple[Events, Link, np.ndarray]]:
        """The labelled rows' own events, each other key that they have, and which are seen."""
        for events in self.events(self.anchors[0]):
            if len(events.path) == 1 and events.sheet is not self.main:
                seen = (events.owners >= 0) & (events.times < self.cutoffs[events.owners])
                for link in self.database.up(events.sheet.name):
                    if link is not events.path[0]:
                        yield events, link, seen & (link.rows >= 0)
