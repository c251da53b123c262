"""For numbers: an entity's label in the source, as evidence of its label in the target."""

from dataclasses import dataclass

import numpy as np

from cp_plugins.graph import Graph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.nn.fitted import Fitted

_FEWEST = 20  # shared ids, to show that they are the same entities
_SAME = 0.5  # the least correlation of their two predictions


@dataclass(frozen=True)
class Carried:
    keys: np.ndarray
    """The hashes of the source's ids."""
    labels: np.ndarray
    share: float


class EarlierLabels(Fitted):
    """Where the target has the source's entities in a later state, each is drawn to its label.

    That counts for as much as the entities' two predictions are correlated.
    """

    state: Carried

    def fit(self, source: Domain, then: np.ndarray, target: Domain, now: np.ndarray) -> None:
        keys = identity.row_keys(source.graph)
        here, there = identity.matched(keys, identity.row_keys(target.graph))
        here, there = here[source.labelled[here]], there[source.labelled[here]]
        if len(here) < _FEWEST or not (then[here].std() and now[there].std()):
            return
        if (kept := np.corrcoef(then[here], now[there])[0, 1]) > _SAME:
            self.state = Carried(keys[here], source.labels[here], float(kept))

    def rows(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """The places of the entities that it knows: in its state, and in the graph."""
        keys = self.state.keys if self.fitted else np.zeros(0, np.int64)
        return identity.matched(keys, identity.row_keys(graph))

    def forward(self, graph: Graph, values: np.ndarray) -> np.ndarray:
        if not self.fitted:
            return values
        own, rows = self.rows(graph)
        values = values.copy()
        values[rows] += self.state.share * (self.state.labels[own, None] - values[rows])
        return values
