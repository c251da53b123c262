"""The contract of a kind of column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers.cells import MISSING
from cp_plugins.errors import InputError

Field = dict[str, Any]


@dataclass
class Cells:
    """One graph's column."""

    dataset: Dataset
    name: str
    notes: list[str]

    @property
    def column(self) -> Any:
        return (self.dataset.columns or {})[self.name]

    @cached_property
    def blank(self) -> np.ndarray:
        return np.asarray(pd.isna(self.column))

    @property
    def numeric(self) -> bool:
        return isinstance(self.column, np.ndarray)

    @cached_property
    def categories(self) -> pd.Categorical:
        return pd.Categorical(np.full(len(self.blank), None), []) if self.numeric else self.column

    @cached_property
    def texts(self) -> pd.Series:
        """The distinct cells, by their code, without words that mean an empty cell."""
        texts = pd.Series(self.categories.categories, dtype=object)
        return texts[~texts.str.lower().isin(MISSING)]

    @cached_property
    def counts(self) -> np.ndarray:
        codes = self.categories.codes
        return np.bincount(codes[codes >= 0], minlength=len(self.categories.categories))

    def share(self, chosen: Any) -> float:
        """The share of the filled cells that a mask over ``texts`` picks."""
        counts = self.counts[self.texts.index]
        return counts[np.asarray(chosen, bool)].sum() / max(counts.sum(), 1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value, or a row of values, for each of ``texts`` to one for each node."""
        table = np.full((len(self.counts) + 1, *values.shape[1:]), np.nan)
        table[self.texts.index] = values
        return table[self.categories.codes]

    def note(self, text: str) -> None:
        self.notes.append(f"{self.dataset.name}: {text}")

    def error(self, code: int, cause: str) -> InputError:
        node = self.dataset.node_ids[np.argmax(self.categories.codes == code)]
        return InputError(
            f"{self.dataset.name}, node {str(node)!r}: {self.texts[code][:60]!r} in column "
            f"{self.name!r} {cause}, or pass --categorical {self.name} or --ignore {self.name}"
        )


class Kind:
    name: str
    """What the schema and ``cpgda data`` call it."""

    def fit(self, source: Cells, target: Cells) -> Field | None:
        """The field, or None if the column is not of this kind."""
        raise NotImplementedError

    def encode(self, field: Field, cells: Cells) -> Any:
        """A nodes × features array: SciPy's for indicators, else NumPy's."""
        raise NotImplementedError

    def names(self, field: Field) -> list[str]:
        """What each feature is."""
        raise NotImplementedError

    def gauge(self, field: Field, cells: Cells) -> np.ndarray | None:
        """One number for each node, by which a drift shows; None if there is none."""
        return None
