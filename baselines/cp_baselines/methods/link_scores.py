"""Classic scores for missing links, put on a logistic curve that keeps their order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cp_plugins.graph import Graph
from cp_plugins.heads.measures import ADAMIC_ADAR, COSINE, likeness
from cp_plugins.methods.base import Parts
from cp_plugins.methods.simple.base import Learner, Side, Simple


class OneMeasure(Learner):
    def __init__(self, column: int) -> None:
        super().__init__()
        self.column = column

    def _values(self, items: Graph) -> np.ndarray:
        """Measured again, since the encoding clips the largest values."""
        graph: Any = items.given
        return graph.cached("likeness", lambda: likeness(graph, graph.pairs))[:, self.column]

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        values, labels = self._values(sides[0].graph), sides[0].labels
        low, high = (values[labels == k].mean() for k in (0, 1))
        self.kept = {"curve": np.array([(low + high) / 2, 1 / (values[labels >= 0].std() or 1)])}

    def forward(self, graph: Graph) -> np.ndarray:
        middle, slope = self.kept["curve"]
        return np.outer(slope * (self._values(graph) - middle), [-0.5, 0.5])


def adamic_adar(parts: Parts) -> Simple:
    return Simple(parts, OneMeasure(ADAMIC_ADAR))


def cosine(parts: Parts) -> Simple:
    return Simple(parts, OneMeasure(COSINE))
