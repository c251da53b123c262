"""``Kind``, which is now ``Column``."""

from typing import Any

from cp_benchmark.data.columns.base import Cells, Column, Field


class Kind(Column):
    def encode(self, field: Field, cells: Cells) -> Any:
        raise NotImplementedError

    def transform(self, field: Field, cells: Cells) -> Any:
        return self.encode(field, cells)
