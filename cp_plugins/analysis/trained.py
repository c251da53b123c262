"""Recognises the source's labelled rows in a later graph, without keeping their ids or cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cp_plugins.graph import Graph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import UNLABELLED
from cp_plugins.nn.fitted import Fitted

_CHANCE = 3  # times the matches that rows get with each other's ids
_FEWEST = 5  # matches beyond those


@dataclass(frozen=True)
class Seals:
    sums: np.ndarray
    """For each labelled row, a hash of its id and features plus its class number. Ascending."""


class TrainedRows(Fitted):
    """A row is found only by someone who has its id and all of its features."""

    state: Seals

    def fit(self, sources: Sequence[Domain]) -> None:
        sums = []
        for source in sources:
            seals, usable = identity.seals(source.graph)
            sums.append((seals + source.labels)[usable & source.labelled])
        if sum(map(len, sums)):
            self.state = Seals(np.sort(np.concatenate(sums)))

    def _labels(self, graph: Graph, classes: int, shift: int = 0) -> np.ndarray:
        seals, usable = identity.seals(graph, shift)
        sums = self.state.sums
        labels = sums[np.searchsorted(sums, seals).clip(max=len(sums) - 1)] - seals
        return np.where(usable & (labels >= 0) & (labels < classes), labels, UNLABELLED)

    def of(self, graph: Graph, classes: int) -> np.ndarray | None:
        """Each row's trained class, or -1. None unless more rows match than chance explains."""
        if not self.fitted:
            return None
        labels = self._labels(graph, classes)
        if (matches := (labels >= 0).sum()) < _FEWEST:
            return None
        by_chance = (self._labels(graph, classes, shift=1) >= 0).sum()
        return labels if matches >= _CHANCE * by_chance + _FEWEST else None
