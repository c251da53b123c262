"""For numbers: a ridge regression on own and smoothed features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.utils.extmath import randomized_svd

from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.blocks import Rows
from cp_plugins.candidates.smoothed import one_pass
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import stacked
from cp_plugins.graph.large import is_large
from cp_plugins.graph.neighbours import averaging

_SMOOTHED = 24  # features; of more, as many principal axes are smoothed
_SMOOTHED_IF_LARGE = 4
_ROWS = 50_000  # more barely improve such small models
_DENSE = 500  # columns, up to which every penalty is tried at once
_PENALTIES = np.logspace(-3, 1, 9)  # for each row
_WIDE_PENALTIES = (3.0, 30.0, 300.0)  # in all
_TRIAL = 5  # one row in so many chooses among those
_TAIL = 0.01
_BEYOND = 0.1  # of the target's rows, past those tails of the source's
_LEFT = 0.2  # of the labels' variance


@dataclass(frozen=True)
class RidgeState:
    axes: np.ndarray
    """From the features to those that are smoothed."""
    weights: np.ndarray
    bias: float


def _axes(graph: Graph) -> np.ndarray:
    count = _SMOOTHED_IF_LARGE if is_large(graph.num_nodes) else _SMOOTHED
    if graph.num_features <= count:
        return np.eye(graph.num_features, dtype=np.float32)
    return randomized_svd(graph.matrix[:_ROWS], count, n_iter=3, random_state=0)[2].T


def _smoothed(graph: Graph, axes: np.ndarray) -> np.ndarray:
    """After one hop, after one pass of APPNP, and after CP's second pass."""

    def build() -> np.ndarray:
        x = graph.matrix @ axes
        once = one_pass(graph, x)
        return np.hstack([averaging(graph) @ x, once, one_pass(graph, once)], dtype=np.float32)

    if not axes.size:
        return np.zeros((graph.num_nodes, 0), np.float32)
    return graph.cached(("smoothed features", axes.tobytes()), build)


def _some(domain: Domain, seed: int = 0) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(domain.training_rows)[:_ROWS])


def _regression(x: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    if x.shape[1] <= _DENSE:
        model = linear_model.RidgeCV(_PENALTIES * weights.sum())
        return model.fit(dense(x).astype(float), y, weights)
    tried = np.arange(len(y)) % _TRIAL == 0

    def fitted(penalty: float, rows: Any) -> Any:
        return linear_model.Ridge(penalty, solver="lsqr").fit(x[rows], y[rows], weights[rows])

    def error(penalty: float) -> float:
        return np.abs(fitted(penalty, ~tried).predict(x[tried]) - y[tried]).mean()

    return fitted(min(_WIDE_PENALTIES, key=error), slice(None))


class Ridge(Candidate):
    """It follows a trend, or an earlier value of the label, beyond the source's range."""

    state: RidgeState

    def __init__(self, neighbours: bool = True) -> None:
        super().__init__()
        self.neighbours = neighbours

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        domains = [domain for domain in domains if len(domain.training_rows)]
        key = "ridge", self.neighbours, len(domains)
        self.state = domains[0].remembered(key, lambda: self._solved(domains))

    def _solved(self, domains: Sequence[Domain]) -> RidgeState:
        source = domains[0].graph
        axes = np.zeros((source.num_features, 0), np.float32)
        if self.neighbours and source.num_edges:
            axes = source.cached("smoothed axes", lambda: _axes(source))
        chosen = [(domain, _some(domain)) for domain in domains]
        tables = [
            sp.hstack(
                [sp.csr_array(part[rows]) for part in (d.graph.matrix, _smoothed(d.graph, axes))],
                "csr",
            )
            for d, rows in chosen
        ]
        y = np.concatenate([d.labels[rows] for d, rows in chosen])
        weights = np.concatenate([d.weights[rows] for d, rows in chosen], dtype=float)
        model = _regression(stacked(tables), y, weights)
        return RidgeState(axes, model.coef_.astype(np.float32), float(model.intercept_))

    def score(self, domain: Domain) -> np.ndarray:
        graph, state = domain.graph, self.state
        own, smoothed = np.split(state.weights, [graph.num_features])
        return (graph.matrix @ own + _smoothed(graph, state.axes) @ smoothed + state.bias)[:, None]

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = self.state
        own, smoothed = np.split(state.weights, [graph.num_features])
        if not state.axes.size:
            return seed, own[:, None]
        once = one_pass(graph, seed)
        back = [seed, averaging(graph).T @ seed, once, one_pass(graph, once)]
        return np.hstack(back), np.column_stack([own, state.axes @ smoothed.reshape(3, -1).T])

    def smoothed_block(self, graph: Graph, deep: bool) -> Rows:
        """For trees. Deep smoothing magnifies a shift between two graphs, so they get two hops."""
        axes = self.state.axes
        near, passes = np.split(_smoothed(graph, axes), [axes.shape[1]], axis=1)
        return lambda rows: passes[rows] if deep else averaging(graph)[rows] @ near

    def is_needed(self, domains: Sequence[Domain]) -> bool:
        """Trees are flat beyond their range, and clumsy where a line explains nearly all."""
        source, target = domains[0], domains[-1]
        if source.graph.num_features > _DENSE:  # its residuals on its own labels are too small
            return False
        rows = source.training_rows
        then = self.score(source)[rows, 0]
        now = self.score(target)[target.in_play, 0]
        low, high = np.quantile(then, [_TAIL, 1 - _TAIL])
        beyond = np.mean((now < low) | (now > high)) > _BEYOND
        explains = np.var(source.labels[rows] - then) < _LEFT * np.var(source.labels[rows])
        return bool(beyond or explains or source.times is not None)
