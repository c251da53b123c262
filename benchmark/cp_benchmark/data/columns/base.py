"""The contract of a kind of column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.columns import comparing
from cp_benchmark.data.columns.comparing import Comparison
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers.cells import MISSING
from cp_plugins.errors import InputError
from cp_plugins.privacy import FEW

Field = dict[str, Any]
_KEPT = 0.01  # of the cells, for a value to be in a summary
_COMPARED = 200  # values; a rarer one is under every threshold of a comparison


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

    @property
    def value_shares(self) -> dict[str, float]:
        """Of the filled cells, for the commonest values."""
        total = max(self.counts.sum(), 1)
        commonest = np.argsort(-self.counts, kind="stable")[:_COMPARED]
        return {self.categories.categories[k]: self.counts[k] / total for k in commonest}

    @property
    def frequent(self) -> set[str]:
        """The values that enough rows have for a model or a result to name them."""
        return set(self.categories.categories[self.counts >= FEW])

    @property
    def common_shares(self) -> dict[str, float]:
        """Those of ``value_shares`` that a summary keeps."""
        frequent = self.frequent
        return {v: p for v, p in self.value_shares.items() if p >= _KEPT and v in frequent}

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


class Column:
    """A kind of column. It keeps nothing itself: all that it learns is in the field."""

    categorical = False
    """Set if it may take a column that the user has declared categorical."""

    def recognises(self, source: Cells, target: Cells) -> bool:
        """Whether the column is of this kind. Without a second graph, both are the same."""
        return True

    def fit(self, source: Cells, target: Cells) -> Field | None:
        """JSON data, which is saved with the model. None leaves the column to the next kind."""
        raise NotImplementedError

    def transform(self, field: Field, cells: Cells) -> Any:
        """A rows × features array: SciPy's for indicators, else NumPy's."""
        raise NotImplementedError

    def names(self, field: Field) -> list[str]:
        """What each feature is. ``field["name"]`` is the column's name."""
        raise NotImplementedError

    def measure(self, field: Field, cells: Cells) -> dict[str, Any]:
        """JSON data: whatever ``transform`` needs to know of a graph's column as a whole.

        The target's is frozen, so that a row's features do not depend on the rows beside it.
        """
        return {}

    def measured(self, field: Field, cells: Cells) -> dict[str, Any]:
        """For ``transform``: the target's measures or, for a source, the graph's own."""
        return field["frozen"] if "frozen" in field else self.measure(field, cells)

    def unlike_target(self, field: Field, cells: Cells) -> str | None:
        """How a warning goes on, if what is in ``field["frozen"]`` does not suit these cells."""
        return None

    def revealed(self, field: Field, cells: Cells) -> Field:
        """For ``names``: with any concealed values that these cells have in plain text."""
        return field

    def gauge(self, field: Field, cells: Cells) -> np.ndarray | None:
        """One number for each row, by which a drift shows. Without one, its values show it."""
        return None

    def summarise(self, field: Field, cells: Cells) -> dict[str, Any]:
        """JSON data about the source's cells, which ``compare`` finds in ``field["summary"]``."""
        if (numbers := self.gauge(field, cells)) is not None:
            return comparing.of_numbers(numbers)
        common = cells.common_shares
        return {"values": common} if comparing.are_few(common) else {}

    def compare(self, field: Field, cells: Cells) -> Comparison | None:
        """How another graph's cells differ from the source's."""
        if (numbers := self.gauge(field, cells)) is not None:
            return comparing.numbers(field, numbers, self.out_of_range(field))
        if "values" not in field["summary"]:
            return None
        return comparing.values(field, cells.value_shares, cells.common_shares)

    def out_of_range(self, field: Field) -> str | None:
        """How a warning about the gauge's range goes on; None if that does no harm."""
        whose = "the target's" if "frozen" in field else "its own"
        scaled = f"It was scaled to {whose} range; check that. " if field.get("relative") else ""
        return f", as if in other units. {scaled}Convert it to the source's units, and run again"
