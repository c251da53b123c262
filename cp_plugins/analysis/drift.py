"""Checks a graph against summaries of the source, which a saved model holds."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from cp_plugins.encodings.tamed import dense
from cp_plugins.errors import listed
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import squared_distances, unit_rows
from cp_plugins.nn.fitted import Fitted
from cp_plugins.privacy import FEW, blurred

LEVELS = np.linspace(0.02, 0.98, 25)
"""The quantiles that summarise a column of numbers."""
_LOWER_QUARTILE, _UPPER_QUARTILE = 6, 18  # their places among those
FEWEST = 20
"""Nodes that can show a drift."""
UNFAMILIAR_ROWS = "unfamiliar-rows"
# Factors beyond which a change is no ordinary shift:
_EDGES = 4
_SPREAD = 5
_HEAVY_SPREAD = 20
_HEAVY = 10  # a range of this many interquartile ranges has a heavy tail
_OUTSIDE = 0.9  # of the values; no change of class balance puts so many outside the source's range
_ROWS = 2000  # plenty for quantiles and centres
_WORDS = 100  # sparse features that are taken for words
_CENTRES = 16
_REACHED = 0.99  # of the source's rows, which are near a centre by definition
_MARGIN = 1.1
_STRANGE = 0.1  # of the rows: ten times the source's share


def _some(matrix: Any) -> Any:
    return matrix[:: 1 + matrix.shape[0] // _ROWS]


def in_other_units(source: np.ndarray, values: np.ndarray) -> bool:
    """Whether values are out of range or scale, by the source's quantiles at ``LEVELS``."""
    if len(values) < FEWEST or np.isin(np.append(source, values), (0, 1)).all():  # flags have none
        return False
    if ((values < source[0]) | (values > source[-1])).mean() > _OUTSIDE:
        return True
    if len(np.unique(source)) < len(source) / 2:  # a few codes have no scale
        return False
    now = np.quantile(values, LEVELS)
    spread_then, spread_now = (q[_UPPER_QUARTILE] - q[_LOWER_QUARTILE] for q in (source, now))
    ratio = spread_now / (spread_then or np.ptp(source))
    factor = _HEAVY_SPREAD if np.ptp(source) > _HEAVY * spread_then else _SPREAD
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
    return unit_rows(x) if words else dense(x)


def _to_nearest(points: Any, centres: np.ndarray) -> np.ndarray:
    return np.sqrt(squared_distances(points, centres).min(1))


@dataclass(frozen=True)
class SourceSummary:
    degree: float
    """The mean."""
    columns: np.ndarray
    """The features that are mostly filled."""
    quantiles: np.ndarray
    size: float
    """A row's mean sum of magnitudes."""
    words: bool
    centres: np.ndarray
    reach: float
    """Nearly all of the source's rows are this near to a centre."""


class Summary(Fitted):
    """``graph`` is always as it was given, and ``tamed`` the same with standardised features."""

    state: SourceSummary

    def fit(self, graph: Graph, tamed: Graph) -> None:
        x = _some(graph.matrix)
        words = sp.issparse(tamed.matrix) and tamed.num_features > _WORDS
        columns = np.flatnonzero(2 * (x != 0).sum(axis=0) > x.shape[0])
        points = _points(tamed, words)
        count = int(np.clip(points.shape[0] // FEWEST, 1, _CENTRES))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            clusters = KMeans(count, n_init=1, max_iter=10, random_state=0).fit(points[::2])
        # The centre of a few rows would give them away.
        sizes = np.bincount(clusters.labels_, minlength=count)
        centres = clusters.cluster_centers_[sizes >= min(FEW, sizes.max())]
        distances = _to_nearest(points[1::2], centres)
        self.state = SourceSummary(
            degree=2 * graph.num_edges / graph.num_nodes,
            columns=columns,
            quantiles=np.reshape(
                [blurred(np.quantile(own, LEVELS), own) for own in dense(x[:, columns]).T],
                (len(columns), len(LEVELS)),
            ),
            size=float(abs(x).sum() / x.shape[0]),
            words=words,
            centres=centres,
            reach=float(np.quantile(distances, _REACHED)),
        )

    def edges(self, graph: Graph) -> list[str]:
        then = self.state.degree
        now = 2 * graph.num_edges / graph.num_nodes
        if then and not now:
            text = (
                f"the graph has no edges, while the source had {then:.1f} for each node. Check "
                "the export of its edges; without them, labels rest on each node's own features"
            )
            return [Finding(text, "no-edges", source=then)]
        if graph.num_nodes < FEWEST or then / _EDGES <= now <= then * _EDGES:
            return []
        text = (
            f"the graph has far {'more' if now > then else 'fewer'} edges than the source: "
            f"{now:.1f} for each node, against {then:.1f}. Export both with the same kind of "
            "edge, or train again with this graph as the target"
        )
        return [Finding(text, "edge-count", source=then, here=now)]

    def features(self, graph: Graph) -> list[str]:
        source = self.state
        x = _some(graph.matrix)
        advice = "Restore the source's units, and run again"
        columns = zip(source.columns, source.quantiles, dense(x[:, source.columns]).T, strict=True)
        if odd := [int(k) for k, then, now in columns if in_other_units(then, now)]:
            text = f"feature {listed(odd)}: the values seem to be blank or in other units. {advice}"
            return [Finding(text, "units", features=odd)]
        ratio = float(abs(x).sum() / x.shape[0] / (source.size or 1))
        if x.shape[0] >= FEWEST and source.size and not 1 / _SPREAD < ratio < _SPREAD:
            text = f"the features are {ratio:.2g} times their size in the source. {advice}"
            return [Finding(text, "units", ratio=ratio)]
        return []

    def strangers(self, tamed: Graph, noun: str = "nodes") -> list[str]:
        points = _points(tamed, self.state.words)
        distances = _to_nearest(points, self.state.centres)
        strange = distances > _MARGIN * self.state.reach + 1e-3
        if strange.mean() < _STRANGE or strange.sum() < FEWEST / 2:
            return []
        share = float(strange.mean())
        text = f"{share:.0%} of the {noun} are unlike any in the source, and may be a new class"
        advice = "Label a few with cpgda ask, and pass them with --known, which can add a class"
        return [Finding(text, UNFAMILIAR_ROWS, share=share).advising(advice, "known")]
