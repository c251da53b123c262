"""What the user can say about how tables are read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pandas.api.types import is_list_like

from cp_benchmark.data.readers.table import FileOptions, tidy, untyped
from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry.items import ITEM_KINDS
from cp_plugins.registry.specs import ITEMS, Param

MERGES = ("max", "min", "mean", "sum")
LABEL_TYPES = ("class", "labels", "number", "auto")
NO_SPLIT = "none"
"""As a split, it drops the one that a model or a config has stored."""

_CONDITION = re.compile(r"([^<>=!]+)(>=|<=|!=|==?|<|>)([^<>=].*)", re.DOTALL)


class Condition(NamedTuple):
    column: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str, what: str = "a split") -> "Condition":
        found = _CONDITION.fullmatch(str(text).strip())
        if not found:
            raise ConfigError(
                f"{what} is COLUMN=VALUE, COLUMN<VALUE or COLUMN>=VALUE, not {text!r}. In a "
                "shell, put it in quotes"
            )
        column, sign, value = (part.strip() for part in found.groups())
        return cls(tidy(column), sign.replace("==", "="), value.strip("'\""))


@dataclass(frozen=True)
class ReadOptions:
    """Each ``*_column`` lists names to look for instead of the usual ones."""

    id_column: Sequence[str] = ()
    label_column: Sequence[str] = ()
    source_column: Sequence[str] = ()
    target_column: Sequence[str] = ()
    weight_column: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Columns or tables that stay, even if they seem to give the label away."""
    decimal: str | None = None
    features: Sequence[str] = ()
    """Columns known to be features, which are never taken for the label."""
    dates: str | None = None
    """``dmy`` or ``mdy``, for dates whose cells do not show their order."""
    merge: str | None = None
    """How the weights of a repeated or two-way edge combine; ``max`` unless given."""
    schema: int = 3
    """The version of the rules that read and encode columns. What is stored keeps its own."""
    unlabelled: Sequence[str] = ()
    """Labels that mean that a node has none."""
    drop_unknown: bool = False
    """Whether an edge to an unknown node is dropped, rather than refused."""
    graph_column: Sequence[str] = ()
    items: str = "nodes"
    """What the labels belong to, as the head's spec has it."""
    split: str | None = None
    """On one graph, which rows are the target, such as ``joined>=2024-01-01``."""
    time: str | None = None
    """The column that says when each row came."""
    group: str | None = None
    """The column whose values are held out whole."""
    edge_columns: bool = True
    """Whether features are made from the edges' columns. A stored config keeps what it had."""
    positive: str | None = None
    """The class that is sought, so that the rows are ranked by it."""
    budget: int | None = None
    """How many of the likeliest rows can be looked at."""
    label_type: str = "class"
    """``number`` for quantities, or ``auto`` to go by how the source's labels look."""
    text_model: str | None = None
    """A sentence encoder's name or folder, whose vectors then join the words of each text."""
    layout: Any = None
    """For a database: a schema file, or what one holds. A stored config has all that was found."""
    tables: Sequence[str] = ()
    """For a database: the only tables and views to read."""
    as_of: str | None = None
    """For a database: the date from which no row of it is seen."""
    forecast: Any = None
    """For a database: a question about the future, as the fields of ``Forecast``."""
    at: Any = None
    """The date of a forecast. A fitted model also takes a list of them."""
    kind: str | None = None
    """Where the nodes have a column for their kind, the kind that is labelled."""
    encoding: str | None = None
    """Of text files, such as ``cp1251``. Otherwise the likeliest common one is chosen."""
    revised: bool = True
    """Whether the rules apply that came after release 1b45a7a: character n-grams, durations in
    seconds, Excel's dates, and a data frame's categories. What is stored keeps what it had."""

    def __post_init__(self) -> None:
        for key, field in self.__dataclass_fields__.items():
            if field.default == () and isinstance(value := getattr(self, key), str | int | float):
                object.__setattr__(self, key, [str(value)])
        if self.dates not in (None, "dmy", "mdy"):
            raise ConfigError(f"dates must be dmy or mdy, not {self.dates!r}")
        if self.items not in ITEMS:
            raise ConfigError(unknown("kind of item", self.items, ITEMS))
        if not isinstance(self.schema, int):  # as the flag --schema has it
            object.__setattr__(self, "layout", self.schema)
            object.__setattr__(self, "schema", type(self).schema)
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ConfigError(f"unknown encoding {self.encoding!r}: try cp1252") from None
        if self.as_of is not None:
            object.__setattr__(self, "as_of", str(self.as_of))
        if self.at is not None:
            dates = list(map(str, self.at)) if is_list_like(self.at) else str(self.at)
            object.__setattr__(self, "at", dates)
        if self.label_type not in LABEL_TYPES:
            raise ConfigError(unknown("label type", self.label_type, LABEL_TYPES))
        if self.budget is not None:
            Param("budget", 1, low=1).parse(self.budget)
        if self.split and self.split != NO_SPLIT:
            Condition.parse(self.split)
        if self.split == NO_SPLIT:
            object.__setattr__(self, "split", "")
        if self.merge not in (None, *MERGES):
            raise ConfigError(unknown("merge rule", self.merge, MERGES))

    @property
    def numeric(self) -> bool:
        return self.label_type == "number"

    @property
    def several(self) -> bool:
        """Whether a row has any number of labels."""
        return not ITEM_KINDS[self.items].takes_one

    @property
    def dividing(self) -> set[str]:
        """The columns that ``split``, ``time`` and ``group`` name. They are read if ignored too."""
        split = self.split and Condition.parse(self.split).column
        return {tidy(name) for name in (split, self.time, self.group) if name}

    def as_spelt(self, columns: Collection[str]) -> "ReadOptions":
        """With the names that a header has, where it adds a type, as in ``age:int``."""

        def spelt(names: Sequence[str]) -> list[str]:
            wanted = {untyped(tidy(name)) for name in names}
            return [*names, *(name for name in columns if untyped(name) in wanted)]

        return replace(self, ignore=spelt(self.ignore), categorical=spelt(self.categorical))

    @property
    def for_files(self) -> FileOptions:
        keys = [*self.id_column, *self.label_column, *self.source_column, *self.target_column]
        unread = frozenset(self.unread - {*map(tidy, keys)})
        return FileOptions(self.encoding, unread, self.revised, self.decimal)

    @property
    def unread(self) -> set[str]:
        return set(map(tidy, self.ignore)) - self.dividing
