"""A database as it was understood: its tables, the links between them, and each row's time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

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

    @property
    def grain(self) -> float:
        """How coarse its times are: a date without a clock is known only when its day ends."""
        times = np.zeros(0) if self.times is None else self.times[~np.isnan(self.times)]
        return float(len(times) > 0 and not (times % 1).any())

    @property
    def has_own_time(self) -> bool:
        return self.time in self.columns


@dataclass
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

    def up(self, table: str) -> list[Link]:
        return [link for link in self.links if link.child == table]

    def down(self, table: str) -> list[Link]:
        return [link for link in self.links if link.parent == table]

    @property
    def labelled(self) -> Sheet:
        assert self.main is not None
        return self.sheets[self.main]

    @property
    def is_dated(self) -> bool:
        """Whether each labelled row is to see only what came before it."""
        return self.labelled.times is not None and not self.labelled.lasting

    @property
    def layout(self) -> Layout:
        """With nothing left to infer."""
        return {
            "tables": {
                name: {
                    "key": sheet.key,
                    "time": sheet.time or "",
                    **({"lasting": sheet.lasting} if sheet.time else {}),
                    **({"delay": sheet.delay} if sheet.delay else {}),
                    "links": {"+".join(link.columns): link.end for link in self.up(name)},
                }
                for name, sheet in self.sheets.items()
            }
        }

    def described(self) -> dict[str, Any]:
        tables = self.layout["tables"]
        return {
            "labelled": self.main,
            "tables": {name: {"rows": s.size, **tables[name]} for name, s in self.sheets.items()},
        }
