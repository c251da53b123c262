"""The encoding ``structural``: a node's place in its graph, beside its own features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.graph import Graph
from cp_plugins.nn.frozen import Frozen


@dataclass(frozen=True)
class Ranks:
    degrees: np.ndarray
    """Those that occur in a graph, ascending."""
    ranks: np.ndarray
    """Their middle ranks, scaled to a mean of 0 and a variance of about 1."""

    @classmethod
    def of(cls, graph: Graph) -> "Ranks":
        degrees, counts = np.unique(np.diff(graph.links.indptr), return_counts=True)
        shares = (counts.cumsum() - counts / 2) / graph.num_nodes
        return cls(degrees, (shares - 0.5) * 12**0.5)


class Structural(Encoding):
    """``tamed``, and the degree as a rank within the graph, which no change of density moves."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.tamed = Tamed(features)
        self.ranks = Frozen(Ranks)
        self.width = features + 1

    def fit(self, graphs: Sequence[Graph]) -> None:
        self.tamed.fit(graphs)

    def freeze(self, graph: Graph) -> None:
        self.ranks.state = Ranks.of(graph)

    def forward(self, graph: Graph) -> Any:
        known = self.ranks.or_else(lambda: Ranks.of(graph))
        ranks = np.interp(np.diff(graph.links.indptr), known.degrees, known.ranks)
        column = ranks[:, None].astype(np.float32)
        x = self.tamed(graph)
        return sp.hstack([x, sp.csr_array(column)]) if sp.issparse(x) else np.hstack([x, column])

    def unfold(self, graph: Graph, weight: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.tamed(graph), weight[:-1]
