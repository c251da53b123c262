"""For any owner and any moment, the events before that moment: two binary searches each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Span:
    """For each query, a run of places in a history."""

    start: np.ndarray
    stop: np.ndarray

    @property
    def count(self) -> np.ndarray:
        return self.stop - self.start


class History:
    """A table's rows by owner, and then by time. Those without either are left out."""

    def __init__(self, owners: np.ndarray, times: np.ndarray) -> None:
        rows = np.flatnonzero((owners >= 0) & ~np.isnan(times))
        self._moments, ranks = np.unique(times[rows], return_inverse=True)
        keys = owners[rows].astype(np.int64) * (len(self._moments) + 1) + ranks
        order = np.argsort(keys, kind="stable")
        self.rows = rows[order]
        self._keys = keys[order]
        self._owners = owners[self.rows]
        self._first_of_moment = np.append(np.searchsorted(self._keys, self._keys), len(order))

    def before(self, owners: np.ndarray, moments: np.ndarray) -> Span:
        """Each owner's events that are strictly earlier."""
        first = owners.astype(np.int64) * (len(self._moments) + 1)
        last = first + np.searchsorted(self._moments, moments)
        return Span(np.searchsorted(self._keys, first), np.searchsorted(self._keys, last))

    def latest(self, span: Span, count: int | None) -> Span:
        """The last ``count``, and any at the same moment, so that a file's order plays no part."""
        if count is None:
            return span
        start = self._first_of_moment[np.maximum(span.stop - count, span.start)]
        return Span(np.where(span.count > 0, start, span.start), span.stop)

    def row(self, span: Span, back: int = 1) -> np.ndarray:
        """The table's row that is this far from the end, or -1."""
        return np.append(self.rows, -1)[np.where(span.count >= back, span.stop - back, -1)]

    def first_row(self, span: Span) -> np.ndarray:
        return np.append(self.rows, -1)[np.where(span.count > 0, span.start, -1)]

    def running(self, values: np.ndarray) -> np.ndarray:
        """Sums and counts of the filled values so far. Each owner's start afresh, so that no
        other row, and no later one, can change even their rounding."""
        own = values[self.rows].astype(float)
        both = pd.DataFrame({"sum": np.nan_to_num(own), "count": ~np.isnan(own)}, dtype=float)
        return np.vstack([both.groupby(self._owners, sort=False).cumsum().to_numpy(), [0, 0]])

    @staticmethod
    def totals(running: np.ndarray, whole: Span, part: Span) -> np.ndarray:
        """The sum and the count in ``part``, which ends the owner's ``whole``."""
        upper = running[np.where(part.count > 0, part.stop - 1, -1)]
        lower = running[np.where((part.count > 0) & (part.start > whole.start), part.start - 1, -1)]
        return upper - lower
