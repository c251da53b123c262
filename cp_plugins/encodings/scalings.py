"""Encodings that learn nothing: each scales a graph's features by that graph alone."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from cp_plugins.encodings.base import Encoding
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, inverse


def _scale(matrix: Any, factors: np.ndarray) -> Any:
    return sp.csr_array(matrix * factors) if sp.issparse(matrix) else matrix * factors


def _rows(matrix: Any) -> Any:
    """Each row divided by the sum of its magnitudes."""
    return _scale(matrix, inverse(abs(matrix).sum(axis=1))[:, None].astype(np.float32))


def _tfidf(matrix: Any) -> Any:
    """Columns weighted by smoothed inverse frequency, and rows given the graph's mean length."""
    frequency = (matrix != 0).sum(axis=0)
    idf = np.log((1 + matrix.shape[0]) / (1 + frequency)) + 1
    weighted = _scale(matrix, idf[None, :].astype(np.float32))
    length = np.sqrt((matrix**2).sum(axis=1)).mean()
    factors = length * inverse(np.sqrt((weighted**2).sum(axis=1)))
    return _scale(weighted, factors[:, None].astype(np.float32))


def host_features(graph: Graph, scaling: str) -> Any:
    """The graph's features under the scaling ``raw``, ``rows`` or ``tfidf``, on the host."""
    if scaling == "raw":
        return graph.matrix
    scale = {"rows": _rows, "tfidf": _tfidf}[scaling]
    return graph.cached(("host-features", scaling), lambda: scale(graph.matrix))


def scaled_features(graph: Graph, scaling: str) -> Tensor | Operator:
    """The same on the graph's device."""
    return _scaled(graph, scaling).x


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
