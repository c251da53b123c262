"""What the user can say about how tables are read."""

from collections.abc import Sequence
from dataclasses import dataclass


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
