"""An example candidate for ``auto``: the class whose mean features are nearest.

cpgda label examples/old examples/new --plugin examples/centroids.py --candidate centroids
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cp_plugins import Candidate, CandidateSpec, Domain, Graph, Param, hookimpl


@dataclass(frozen=True)
class Means:
    means: np.ndarray
    """Features × classes."""


class Centroids(Candidate):
    state: Means

    def __init__(self, shrinkage: float) -> None:
        super().__init__()
        self.shrinkage = shrinkage

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        sums = np.zeros((domains[0].graph.num_features, classes))
        counts = np.full(classes, self.shrinkage)
        for domain in domains:
            rows = domain.training_rows
            members = np.eye(classes)[domain.labels[rows]] * domain.weights[rows, None]
            sums += domain.graph.matrix[rows].T @ members
            counts += members.sum(0)
        self.state = Means(sums / counts)

    def score(self, domain: Domain) -> np.ndarray:
        """-‖x - mean‖² / 2, without the part that all classes share."""
        means = self.state.means
        return domain.graph.matrix @ means - (means**2).sum(0) / 2

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return seed, self.state.means


@hookimpl
def cp_candidates() -> list[CandidateSpec]:
    shrinkage = Param("shrinkage", 1.0, "rows of zeros added to each class", low=0.01)
    return [CandidateSpec("centroids", Centroids, "The nearest class mean", [shrinkage])]
