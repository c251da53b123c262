"""An example kind of column: sizes such as ``12 MB`` and ``1.5 GB``, which would be text.

cpgda label OLD NEW --plugin examples/sizes.py
"""

from typing import Any

import numpy as np

from cp_benchmark import Cells, Column
from cp_plugins import ColumnSpec, hookimpl

SIZE = r"^(\d+(?:\.\d+)?) ?([kMGT]?)B$"
POWERS = {"": 0, "k": 3, "M": 6, "G": 9, "T": 12}


class Sizes(Column):
    def recognises(self, source: Cells, target: Cells) -> bool:
        return source.share(source.texts.str.match(SIZE)) > 0.9

    def gauge(self, field: dict[str, Any], cells: Cells) -> np.ndarray:
        """The logarithm of the bytes. Drift is then checked in it."""
        parts = cells.texts.str.extract(SIZE)
        size = parts[0].astype(float) * 10.0 ** parts[1].map(POWERS).astype(float)
        return cells.spread(np.log10(1 + size.to_numpy()))

    def fit(self, source: Cells, target: Cells) -> dict[str, Any]:
        return {"centre": float(np.nanmean(self.gauge({}, source)))}

    def transform(self, field: dict[str, Any], cells: Cells) -> np.ndarray:
        values = self.gauge(field, cells)
        if unread := int((np.isnan(values) & ~cells.blank).sum()):
            cells.note(f"{unread:,} cells of {cells.name!r} are no sizes, and count as empty")
        return np.nan_to_num(values - field["centre"])[:, None]

    def names(self, field: dict[str, Any]) -> list[str]:
        return [f"{field['name']} in log bytes"]


@hookimpl
def cp_columns() -> list[ColumnSpec]:
    return [ColumnSpec("size", Sizes, "Bytes with a unit")]
