"""Known labels that hang on one graph's fingerprint, as models up to format 2 stored them.

Those kept no ids, so no migration can turn them into ``KnownLabels``.
"""

from dataclasses import dataclass

import numpy as np

from cp_plugins.analysis.known import pinned
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import UNLABELLED
from cp_plugins.nn.fitted import Fitted


@dataclass(frozen=True)
class OnOneGraph:
    graph: np.ndarray
    """Its fingerprint."""
    known: np.ndarray
    correction: np.ndarray
    """What is added to each row's logits."""


class FingerprintedLabels(Fitted):
    state: OnOneGraph

    @property
    def count(self) -> int:
        return int((self.state.known >= 0).sum())

    def of(self, graph: Graph) -> np.ndarray:
        """Each node's known label, or -1."""
        if np.array_equal(self.state.graph, graph.digest):
            return self.state.known
        return np.full(graph.num_nodes, UNLABELLED)

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        known = self.of(graph)
        if not (rows := np.flatnonzero(known >= 0)).size:
            return logits
        return pinned(logits + self.state.correction, rows, known[rows])

    def notes(self, graph: Graph) -> list[str]:
        if (self.of(graph) >= 0).any():
            return []
        return [
            f"the model's {self.count:,} known labels hold only for the very graph that it was "
            "trained with. Pass them again with --known, or train again"
        ]
