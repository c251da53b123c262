"""An example kind of column: IPv4 addresses, which seldom repeat, by their networks, which do.

cpgda label OLD NEW --plugin examples/networks.py
"""

from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark import Cells, Column
from cp_plugins import ColumnSpec, hookimpl

ADDRESS = r"^(\d{1,3}\.\d{1,3})\.\d{1,3}\.\d{1,3}$"
FEWEST = 10  # rows of a network that is kept, so that the model holds no one person's


def networks(cells: Cells) -> pd.Series:
    """The first two numbers of each distinct cell."""
    return cells.texts.str.extract(ADDRESS)[0]


class Networks(Column):
    def recognises(self, source: Cells, target: Cells) -> bool:
        return source.share(networks(source).notna()) > 0.9

    def fit(self, source: Cells, target: Cells) -> dict[str, Any] | None:
        rows = pd.Series(source.counts).groupby(networks(source)).sum()
        common = rows.index[rows >= FEWEST].tolist()
        return {"networks": common} if common else None

    def transform(self, field: dict[str, Any], cells: Cells) -> np.ndarray:
        within = networks(cells).to_numpy(object)[:, None] == np.array(field["networks"], object)
        return np.nan_to_num(cells.spread(within))

    def names(self, field: dict[str, Any]) -> list[str]:
        return [f"{field['name']} in {network}.0.0/16" for network in field["networks"]]


@hookimpl
def cp_columns() -> list[ColumnSpec]:
    return [ColumnSpec("network", Networks, "IPv4 addresses, by their first two numbers")]
