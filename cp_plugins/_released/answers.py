"""Known labels that hang on one graph's fingerprint, as models up to format version 2 have them."""

from dataclasses import dataclass

import numpy as np

from cp_plugins.analysis.correction import Correction, Similarity
from cp_plugins.analysis.known import pinned
from cp_plugins.graph import Graph
from cp_plugins.nn.fitted import Fitted


def likeness(tamed: Graph, homophily: float) -> np.ndarray:
    return Similarity(tamed.num_features).fit(tamed, homophily)


def correction(
    logits: np.ndarray, known: np.ndarray, points: np.ndarray, skill: float
) -> np.ndarray:
    kernel = Correction()
    kernel.fit(logits, known, points, skill)
    return kernel(logits, points)


@dataclass(frozen=True)
class OnOneGraph:
    graph: np.ndarray
    """Its fingerprint."""
    known: np.ndarray
    correction: np.ndarray
    """What is added to each row's logits."""


class Answers(Fitted):
    """The known labels of one graph, which is recognised by its fingerprint."""

    state: OnOneGraph

    @property
    def count(self) -> int:
        return int((self.state.known >= 0).sum()) if self.fitted else 0

    def fit(
        self, graph: Graph, known: np.ndarray, logits: np.ndarray, points: np.ndarray, skill: float
    ) -> None:
        added = correction(logits, known, points, skill).astype(np.float32)
        self.state = OnOneGraph(graph.digest, known, added)

    def of(self, graph: Graph) -> np.ndarray:
        """Each node's known label, or -1."""
        if self.fitted and np.array_equal(self.state.graph, graph.digest):
            return self.state.known
        return np.full(graph.num_nodes, -1)

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        known = self.of(graph)
        if not (rows := np.flatnonzero(known >= 0)).size:
            return logits
        return pinned(logits + self.state.correction, rows, known[rows])

    def notes(self, graph: Graph) -> list[str]:
        if not self.count or (self.of(graph) >= 0).any():
            return []
        return [
            f"the model's {self.count:,} known labels hold only for the very graph that it was "
            "trained with. Pass them again with --known, or train again"
        ]
