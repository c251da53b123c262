"""Checks a graph against summaries of the source, which a saved model holds."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.nn.kept import Kept

LEVELS = np.linspace(0.02, 0.98, 25)
"""The quantiles that summarise a column of numbers."""
STRANGERS = "unlike any in the source"
FEWEST = 20
"""Nodes that can show a drift."""
_EDGES, _SPREAD, _HEAVY_SPREAD = 4, 5, 20  # factors beyond which a change is no ordinary shift
_CENTRES, _ROWS, _STRANGE = 16, 2000, 0.1


def _some(matrix: Any) -> Any:
    return matrix[:: 1 + matrix.shape[0] // _ROWS]


def in_other_units(source: np.ndarray, values: np.ndarray) -> bool:
    """Whether values are out of range or scale, by the source's quantiles at ``LEVELS``."""
    if len(values) < FEWEST or np.isin(np.append(source, values), (0, 1)).all():  # flags have none
        return False
    if ((values < source[0]) | (values > source[-1])).mean() > 0.9:
        return True
    if len(np.unique(source)) < len(source) / 2:  # a few codes have no scale
        return False
    now = np.quantile(values, LEVELS)
    ratio = (now[18] - now[6]) / (source[18] - source[6] or np.ptp(source))
    factor = _HEAVY_SPREAD if np.ptp(source) > 10 * (source[18] - source[6]) else _SPREAD
    # Units move the ends with the quartiles, which one common value alone can squeeze together.
    ends = np.ptp(now) / np.ptp(source)
    return bool(
        (ratio <= 1 / factor and ends < 2 / factor) or (ratio >= factor and ends > factor / 2)
    )


def _points(graph: Graph, words: Any) -> Any:
    """Rows of words are compared by direction, since documents differ in length."""
    x = _some(graph.matrix)
    if sp.issparse(x):
        x = sp.csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)
    return normalize(x) if words else dense(x)


class Summary(Kept):
    """``graph`` is always as it was given, and ``tamed`` the same with standardised features."""

    def fit(self, graph: Graph, tamed: Graph) -> None:
        x, words = _some(graph.matrix), sp.issparse(tamed.matrix) and tamed.num_features > 100
        columns = np.flatnonzero(2 * (x != 0).sum(axis=0) > x.shape[0])
        points = _points(tamed, words)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            count = int(np.clip(points.shape[0] // FEWEST, 1, _CENTRES))
            centres = (
                KMeans(count, n_init=1, max_iter=10, random_state=0)
                .fit(points[::2])
                .cluster_centers_
            )
        reach = np.quantile(pairwise_distances_argmin_min(points[1::2], centres)[1], 0.99)
        self.kept = {
            "degree": np.array(2 * graph.num_edges / graph.num_nodes),
            "columns": columns,
            "quantiles": np.quantile(dense(x[:, columns]), LEVELS, axis=0).T,
            "size": np.array(abs(x).sum() / x.shape[0]),
            "words": np.array(words),
            "centres": centres,
            "reach": np.array(reach),
        }

    def edges(self, graph: Graph) -> list[str]:
        then, now = float(self.kept["degree"]), 2 * graph.num_edges / graph.num_nodes
        if then and not now:
            return [
                f"the graph has no edges, while the source had {then:.1f} for each node. Check "
                "the export of its edges; without them, labels rest on each node's own features"
            ]
        if graph.num_nodes < FEWEST or then / _EDGES <= now <= then * _EDGES:
            return []
        return [
            f"the graph has far {'more' if now > then else 'fewer'} edges than the source: "
            f"{now:.1f} for each node, against {then:.1f}. Export both with the same kind of "
            "edge, or train again with this graph as the target"
        ]

    def features(self, graph: Graph) -> list[str]:
        x, kept, advice = (
            _some(graph.matrix),
            self.kept,
            "Restore the source's units, and run again",
        )
        columns = zip(
            kept["columns"], kept["quantiles"], dense(x[:, kept["columns"]]).T, strict=True
        )
        if odd := [str(k) for k, then, now in columns if in_other_units(then, now)]:
            listed = ", ".join(odd[:8]) + (f" and {len(odd) - 8} more" if odd[8:] else "")
            return [f"feature {listed}: the values seem to be blank or in other units. {advice}"]
        ratio = abs(x).sum() / x.shape[0] / (kept["size"] or 1)
        if x.shape[0] >= FEWEST and kept["size"] and not 1 / _SPREAD < ratio < _SPREAD:
            return [f"the features are {ratio:.2g} times their size in the source. {advice}"]
        return []

    def strangers(self, tamed: Graph, noun: str = "nodes") -> list[str]:
        points = _points(tamed, self.kept["words"])
        distances = pairwise_distances_argmin_min(points, self.kept["centres"])[1]
        strange = distances > 1.1 * self.kept["reach"] + 1e-3
        if strange.mean() < _STRANGE or strange.sum() < FEWEST / 2:
            return []
        return [
            f"{strange.mean():.0%} of the {noun} are {STRANGERS}, and may be a new "
            "class. Label a few with cpgda ask, and pass them with --known, which can add a class"
        ]
