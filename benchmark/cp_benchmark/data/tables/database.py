"""A database as it was understood: its tables, the links between them, and each row's time."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import names

Layout = dict[str, Any]
"""Plain JSON, with the form of a schema file."""


@dataclass
class Sheet:
    """One table."""

    name: str
    size: int
    columns: dict[str, Any]
    """Numbers, or categories."""
    keys: dict[str, pd.Categorical]
    """The same cells as text, for the columns that could be keys."""
    dates: dict[str, np.ndarray] = field(default_factory=dict)
    """Days since 1970, for the columns that hold dates."""
    key: list[str] = field(default_factory=list)
    """The columns that tell its rows apart."""
    time: str | None = None
    """The column that dates its rows or, as ``TABLE.COLUMN``, that of a table that it links to."""
    times: np.ndarray | None = None
    lasting: bool = False
    """Set if its rows are entities, whose time is only when they began."""
    delay: float = 0.0
    """The days from a row's time until its label is known."""
    implicit: bool = False
    """Set if it is no table of the user's: the ids of an entity that has none, or a forecast."""
    home: tuple[str, str] | None = None
    """Then, any table that has several versions of each, and its column for them."""

    def is_number(self, column: str) -> bool:
        return isinstance(self.columns[column], np.ndarray)

    @cached_property
    def plain_names(self) -> dict[str, str]:
        return names.without_prefix(self.columns)

    @cached_property
    def distinct_rows(self) -> float:
        """The share of its rows that are no exact repeats."""
        return float((~pd.DataFrame(self.columns).duplicated()).mean())

    @property
    def grain(self) -> float:
        """How coarse its times are: a date without a clock is known only when its day ends."""
        times = np.zeros(0) if self.times is None else self.times[~np.isnan(self.times)]
        return float(len(times) > 0 and not (times % 1).any())

    @property
    def has_own_time(self) -> bool:
        return self.time in self.columns


@dataclass(eq=False)
class Link:
    child: str
    columns: list[str]
    parent: str
    parent_columns: list[str]
    rows: np.ndarray
    """For each of the child's rows, the parent's, or -1."""

    @property
    def start(self) -> str:
        return f"{self.child}.{'+'.join(self.columns)}"

    @property
    def end(self) -> str:
        return f"{self.parent}.{'+'.join(self.parent_columns)}"

    def follow(self, rows: np.ndarray) -> np.ndarray:
        """From some of the child's rows, of which -1 is none."""
        return np.append(self.rows, -1)[rows]


@dataclass
class Database:
    sheets: dict[str, Sheet]
    links: list[Link]
    main: str | None = None
    """The table whose rows are labelled."""
    unjoined: str | None = None
    """If nothing joins that to the other tables, the lines of a schema that might."""

    @property
    def tables(self) -> dict[str, Sheet]:
        """The user's own."""
        return {name: sheet for name, sheet in self.sheets.items() if not sheet.implicit}

    def up(self, table: str) -> list[Link]:
        return [link for link in self.links if link.child == table]

    def down(self, table: str) -> list[Link]:
        return [link for link in self.links if link.parent == table]

    @property
    def labelled(self) -> Sheet:
        assert self.main is not None
        return self.sheets[self.main]

    @property
    def is_forecast(self) -> bool:
        return self.main is not None and self.labelled.implicit

    @property
    def is_dated(self) -> bool:
        """Whether each labelled row is to see only what came before it."""
        return self.labelled.times is not None and not self.labelled.lasting

    def _entry(self, sheet: Sheet) -> dict[str, Any]:
        links, entities, versions = {}, {}, None
        for link in self.up(sheet.name):
            start, parent = "+".join(link.columns), self.sheets[link.parent]
            if parent.home == (sheet.name, start):
                versions = start
            elif parent.implicit and not parent.home:
                entities[start] = parent.name
            else:
                links[start] = ".".join(parent.home) if parent.home else link.end
        entry: dict[str, Any] = {"key": sheet.key, "time": sheet.time or ""}
        entry |= {"lasting": sheet.lasting} if sheet.time else {}
        optional = {"delay": sheet.delay, "versions": versions, "entities": entities}
        return entry | {"links": links} | {name: own for name, own in optional.items() if own}

    @property
    def layout(self) -> Layout:
        """With nothing left to infer."""
        return {"tables": {name: self._entry(sheet) for name, sheet in self.tables.items()}}

    def described(self) -> dict[str, Any]:
        tables = {name: {"rows": s.size, **self._entry(s)} for name, s in self.tables.items()}
        return {"labelled": self.main, "tables": tables}
