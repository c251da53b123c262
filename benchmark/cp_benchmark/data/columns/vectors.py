"""A list of numbers in each cell, such as an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.numbers import fit_scale, scaled
from cp_benchmark.data.readers.cells import NUMBER_LIST, matches


def _texts(cells: Cells) -> pa.Array:
    return pa.array(cells.texts, pa.large_string())


def _lists(cells: Cells) -> pa.Array:
    return pc.split_pattern_regex(pc.utf8_trim(_texts(cells), "[](){} \n"), r"[\s,;|]+")


def _sizes(cells: Cells) -> np.ndarray:
    """The length of each list, and 0 for a cell that is none."""
    return np.asarray(pc.list_value_length(_lists(cells))) * matches(_texts(cells), NUMBER_LIST)


def _numbers(cells: Cells, size: int) -> np.ndarray:
    if (bad := _sizes(cells) != size).any():
        cause = f"is not a list of {size} numbers, as the others are. Correct it"
        raise cells.error(cells.texts.index[bad.argmax()], cause)
    return cells.spread(np.asarray(_lists(cells).flatten().cast(pa.float64())).reshape(-1, size))


class Vectors(Column):
    name = "vector"

    def recognises(self, source: Cells, target: Cells) -> bool:
        return not source.numeric

    def fit(self, source: Cells, target: Cells) -> Field | None:
        """Lists of whole numbers that differ in length are tags."""
        if source.share(matches(_texts(source), NUMBER_LIST)) < 0.5:
            return None
        sizes = _sizes(source)
        size = int(np.bincount(sizes[sizes > 0]).argmax())
        if (
            source.share(sizes == size) < 0.9
            and not source.texts.str.contains(".", regex=False).any()
        ):
            return None
        parts = list(map(fit_scale, _numbers(source, size).T, _numbers(target, size).T))
        return {"parts": [part | {"flag": False} for part in parts]}

    def transform(self, field: Field, cells: Cells) -> np.ndarray:
        return np.hstack(list(map(scaled, _numbers(cells, len(field["parts"])).T, field["parts"])))

    def names(self, field: Field) -> list[str]:
        return [f"{field['name']}[{k}]" for k in range(len(field["parts"]))]

    def gauge(self, field: Field, cells: Cells) -> np.ndarray:
        return np.linalg.norm(_numbers(cells, len(field["parts"])), axis=1)
