"""What the user can say about how tables are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry.specs import ITEMS

MERGES = ("max", "min", "mean", "sum")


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
    decimal: str | None = None
    features: Sequence[str] = ()
    """Columns known to be features, which are never taken for the label."""
    dates: str | None = None
    """``dmy`` or ``mdy``, for dates whose cells do not show their order."""
    merge: str | None = None
    """How the weights of a repeated or two-way edge combine; ``max`` unless given."""
    schema: int = 2
    """The version of the rules that encode columns. A stored config keeps the one it had."""
    unlabelled: Sequence[str] = ()
    """Labels that mean that a node has none."""
    drop_unknown: bool = False
    """Whether an edge to an unknown node is dropped, rather than refused."""
    graph_column: Sequence[str] = ()
    items: str = "nodes"
    """What the labels belong to, as the head's spec has it."""

    def __post_init__(self) -> None:
        for key, field in self.__dataclass_fields__.items():
            if field.default == () and isinstance(value := getattr(self, key), str | int | float):
                object.__setattr__(self, key, [str(value)])
        if self.dates not in (None, "dmy", "mdy"):
            raise ConfigError(f"dates must be dmy or mdy, not {self.dates!r}")
        if self.items not in ITEMS:
            raise ConfigError(unknown("kind of item", self.items, ITEMS))
        if self.merge not in (None, *MERGES):
            raise ConfigError(unknown("merge rule", self.merge, MERGES))
