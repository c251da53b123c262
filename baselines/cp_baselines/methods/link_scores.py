"""Classic scores for missing links, put on a logistic curve that keeps their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cp_plugins.candidates.base import Candidate
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.heads.units.measures import ADAMIC_ADAR, COSINE, likeness
from cp_plugins.methods.base import Parts
from cp_plugins.methods.single import Single


@dataclass(frozen=True)
class Curve:
    curve: np.ndarray
    """Its middle and its slope."""


class OneMeasure(Candidate):
    state: Curve

    def __init__(self, column: int) -> None:
        super().__init__()
        self.column = column

    def fit(self, sides: Sequence[Domain], classes: int) -> None:
        values = self._values(sides[0].graph)
        labels = sides[0].codes
        low, high = (values[labels == k].mean() for k in (0, 1))
        self.state = Curve(np.array([(low + high) / 2, 1 / (values[labels >= 0].std() or 1)]))

    def _values(self, items: Graph) -> np.ndarray:
        """Measured again, since the encoding clips the largest values."""
        graph: Any = items.given
        return graph.cached("likeness", lambda: likeness(graph, graph.pairs))[:, self.column]

    def forward(self, graph: Graph) -> np.ndarray:
        middle, slope = self.state.curve
        return np.outer(slope * (self._values(graph) - middle), [-0.5, 0.5])

    def score(self, domain: Domain) -> np.ndarray:
        return self(domain.graph)


def adamic_adar(parts: Parts) -> Single:
    return Single(parts, OneMeasure(ADAMIC_ADAR))


def cosine(parts: Parts) -> Single:
    return Single(parts, OneMeasure(COSINE))
