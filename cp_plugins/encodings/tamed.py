"""The encodings ``tamed`` and ``robust``, for columns in any units and with wild cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.shared_basis import Shared
from cp_plugins.graph import Graph
from cp_plugins.graph.large import CHUNK, in_chunks, in_threads, is_large
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.frozen import Frozen

_ROWS = 20_000  # of each graph, which is plenty for quantiles
_FAIR_SIZE = (0.1, 10.0)  # a column whose largest value is within this needs no scaling
_TRIMMED = 0.01  # of the cells at each end, which may be wild and so set no bounds


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


@dataclass(frozen=True)
class Scales:
    columns: np.ndarray
    """The measurements, which the next three are for."""
    bounds: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    factors: np.ndarray
    """For every other column."""
    limit: np.ndarray
    """The largest size that those keep."""


class Tamed(Fitted, Encoding):
    """Standardises measurements within bounds. Small counts and mostly empty columns keep zeros."""

    state: Scales

    def __init__(self, features: int) -> None:
        super().__init__()
        self.width = features

    def fit(self, graphs: Sequence[Graph]) -> None:
        parts = [g.matrix[:: 1 + g.num_nodes // _ROWS] for g in graphs]
        x = sp.csc_array(sp.vstack([sp.csr_array(part) for part in parts]))
        largest = abs(x).max(axis=0).toarray().ravel()
        fair = (largest >= _FAIR_SIZE[0]) & (largest <= _FAIR_SIZE[1]) | (largest == 0)
        other = sp.csc_array(((x.data < 0) | (x.data % 1 != 0), x.indices, x.indptr), x.shape)
        counts = fair & (other.sum(axis=0) == 0)
        fair |= (embedded := graphs[0].is_embedded)  # a vector's places keep their common scale
        columns = np.flatnonzero((2 * np.diff(x.indptr) > x.shape[0]) & ~counts & ~embedded)
        values = x[:, columns].toarray().astype(np.float64)
        low, high = np.quantile(values, [_TRIMMED, 1 - _TRIMMED], axis=0, method="nearest")
        span = np.where(high > low, high - low, np.ptp(values, axis=0))
        values = values.clip(low - span, high + span)
        # Within the other columns, a value far above nearly all stored ones is wild.
        sizes = np.abs(x.data / np.repeat(np.where(fair, 1, largest), np.diff(x.indptr)))
        self.state = Scales(
            columns=columns,
            bounds=np.array([low - span, high + span]),
            centre=values.mean(0),
            spread=np.where(span > 0, values.std(0), 1),
            factors=(1 / np.where(fair, 1, largest)).astype(np.float32),
            limit=np.array(2 * sizes.max(initial=1), np.float32),
        )

    def forward(self, graph: Graph) -> Any:
        if sp.issparse(x := graph.matrix):
            if not is_large(graph.num_nodes):
                return self._rows(x)
            parts = [slice(start, start + CHUNK) for start in range(0, graph.num_nodes, CHUNK)]
            return sp.vstack(in_threads(lambda rows: self._rows(x[rows]), parts), format="csr")
        return in_chunks(graph.num_nodes, lambda rows: self._rows(x[rows]), in_threads)

    def _rows(self, x: Any) -> Any:
        scales = self.state
        columns, limit = scales.columns, scales.limit
        only = not sp.issparse(x) and len(columns) == x.shape[1]
        measured = (x if only else dense(x[:, columns])).clip(*scales.bounds)
        measured -= scales.centre
        measured /= scales.spread
        if only:
            return measured.astype(np.result_type(x, scales.factors))
        factors = scales.factors.copy()
        factors[columns] = 0
        if not sp.issparse(x):
            rest = (x * factors).clip(-limit, limit)
            rest[:, columns] = measured
            return rest
        rest = sp.csr_array(x * factors)
        rest.data = rest.data.clip(-limit, limit)
        return rest + sp.csr_array(measured) @ sp.eye_array(x.shape[1], format="csr")[columns]


class Robust(Encoding):
    """``tamed``, then ``shared``. The graph's ``origin`` has the features between the two."""

    def __init__(self, features: int, **shared: Any) -> None:
        super().__init__()
        self.tamed, self.shared = Tamed(features), Shared(features, **shared)
        self.width = self.shared.width

    def fit(self, graphs: Sequence[Graph]) -> None:
        self.tamed.fit(graphs)
        self.shared.fit([self.tamed.encoded(graph) for graph in graphs])

    def freeze(self, graph: Graph) -> None:
        if self.shared.words:
            self.shared.freeze(self.tamed.encoded(graph))

    def forward(self, graph: Graph) -> Any:
        return self.encoded(graph).matrix

    def encoded(self, graph: Graph) -> Graph:
        tamed = self.tamed.encoded(graph)
        result = self.shared.encoded(tamed)
        result.origin = tamed
        return result

    def unfold(self, graph: Graph, weight: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.shared.unfold(self.tamed.encoded(graph), weight)


@dataclass(frozen=True)
class Centre:
    mean: np.ndarray


class Basis(Robust):
    """Only the coordinates in ``robust``'s smooth basis, centred within the graph."""

    def __init__(self, features: int, rank: int) -> None:
        super().__init__(features, rank=max(rank, 1))
        self.width = self.shared.width - features
        self.centre = Frozen(Centre)

    def freeze(self, graph: Graph) -> None:
        super().freeze(graph)
        self.centre.state = Centre(self.shared.coordinates(self.tamed.encoded(graph)).mean(0))

    def encoded(self, graph: Graph) -> Graph:
        x = self.shared.coordinates(self.tamed.encoded(graph))
        return graph.with_features(x - self.centre.or_else(lambda: Centre(x.mean(0))).mean)

    def unfold(self, graph: Graph, weight: np.ndarray) -> tuple[Any, np.ndarray]:
        return self(graph), weight
