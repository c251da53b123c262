"""Encodings that only scale the features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.encodings.base import Encoding
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import inverse
from cp_plugins.nn.frozen import Frozen


def _scale(matrix: Any, factors: np.ndarray) -> Any:
    return sp.csr_array(matrix * factors) if sp.issparse(matrix) else matrix * factors


def _rows(matrix: Any) -> Any:
    """Each row divided by the sum of its magnitudes."""
    return _scale(matrix, inverse(abs(matrix).sum(axis=1))[:, None].astype(np.float32))


@dataclass(frozen=True)
class Frequencies:
    """What TF-IDF takes from a whole graph."""

    idf: np.ndarray
    """Each feature's smoothed inverse frequency."""
    length: np.ndarray
    """The rows' mean."""

    @classmethod
    def of(cls, matrix: Any) -> "Frequencies":
        idf = np.log((1 + matrix.shape[0]) / (1 + (matrix != 0).sum(axis=0))) + 1
        return cls(idf.astype(np.float32), np.sqrt((matrix**2).sum(axis=1)).mean())

    def weigh(self, matrix: Any) -> Any:
        weighted = _scale(matrix, self.idf[None, :])
        factors = self.length * inverse(np.sqrt((weighted**2).sum(axis=1)))
        return _scale(weighted, factors[:, None].astype(np.float32))


def _tfidf(matrix: Any) -> Any:
    return Frequencies.of(matrix).weigh(matrix)


def host_features(graph: Graph, scaling: str) -> Any:
    """The graph's features under the scaling ``raw``, ``rows`` or ``tfidf``, on the host."""
    if scaling == "raw":
        return graph.matrix
    scale = {"rows": _rows, "tfidf": _tfidf}[scaling]
    return graph.cached(("host-features", scaling), lambda: scale(graph.matrix))


def _scaled(graph: Graph, scaling: str) -> Graph:
    """Kept with the graph, so that many fits build its operators once."""

    def build() -> Graph:
        scaled = graph.with_features(host_features(graph, scaling))
        scaled.cached("fingerprint", lambda: graph.fingerprint)  # it is the same data
        return scaled

    return graph if scaling == "raw" else graph.cached(("scaled", scaling), build)


class Raw(Encoding):
    scaling = "raw"

    def __init__(self, features: int) -> None:
        super().__init__()
        self.width = features

    def forward(self, graph: Graph) -> Any:
        return host_features(graph, self.scaling)

    def encoded(self, graph: Graph) -> Graph:
        return _scaled(graph, self.scaling)


class Rows(Raw):
    scaling = "rows"


class Tfidf(Raw):
    scaling = "tfidf"

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.frequencies = Frozen(Frequencies)

    def freeze(self, graph: Graph) -> None:
        self.frequencies.state = Frequencies.of(graph.matrix)

    def forward(self, graph: Graph) -> Any:
        if self.frequencies.fitted:
            return self.frequencies.state.weigh(graph.matrix)
        return super().forward(graph)

    def encoded(self, graph: Graph) -> Graph:
        if not self.frequencies.fitted:
            return super().encoded(graph)
        scaled = graph.with_features(self(graph))
        scaled.cached("fingerprint", lambda: graph.fingerprint)  # it is the same data
        return scaled
