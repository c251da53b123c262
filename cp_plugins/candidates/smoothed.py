"""A linear head on one pass of APPNP, whose rows are scaled to equal length.

The smoothed features are never formed: (P X) W is P (X W), which keeps sparse ones sparse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.optimize import minimize

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.candidates.base import Candidate
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import unit_rows
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.nn.softmax import log_softmax

_PENALTY = 1.0  # strong for rows of length 1, so that rows with few neighbours are not overfitted
_SKETCH = 32  # random directions, along which a smoothed row's length is measured
_SHORTEST = 1e-6


@dataclass(frozen=True)
class SmoothedState:
    emphasis: np.ndarray
    """A weight for each feature: the inverse document frequency, if they are sparse."""
    weights: np.ndarray
    bias: np.ndarray


def one_pass(graph: Graph, h: np.ndarray) -> np.ndarray:
    """It is symmetric, so it takes slopes back too."""
    rows = torch.from_numpy(np.ascontiguousarray(h, np.float32))
    host = graph.to("cpu", torch.float32)
    host.relations = None  # any causal edges would not be symmetric
    return APPNP()(rows, host).numpy()


def _emphasis(graph: Graph) -> np.ndarray:
    if not sp.issparse(graph.matrix):
        return np.ones(graph.num_features, np.float32)
    counts = (graph.matrix != 0).sum(axis=0)
    return (1 + np.log(graph.num_nodes / (1 + counts))).astype(np.float32)


def _inputs(graph: Graph, emphasis: np.ndarray) -> tuple[Any, np.ndarray]:
    """The features, and a column that scales their smoothed rows to about length 1."""

    def build() -> tuple[Any, np.ndarray]:
        x = graph.matrix
        if sp.issparse(x):
            x = unit_rows(sp.csr_array(x * emphasis))
        if graph.num_features > _SKETCH:
            signs = np.random.default_rng(0).choice([-1, 1], (graph.num_features, _SKETCH))
            sketch = x @ (signs / _SKETCH**0.5).astype(np.float32)
        else:
            sketch = x.toarray() if sp.issparse(x) else x
        lengths = np.linalg.norm(one_pass(graph, sketch), axis=1, keepdims=True)
        return x, 1 / lengths.clip(_SHORTEST)

    return graph.cached(("smoothed inputs", emphasis.tobytes()), build)


class Smoothed(Candidate):
    """All classes count equally in its fit, and their shares are added to the bias afterwards."""

    state: SmoothedState

    def __init__(self, steps: int = 25) -> None:
        super().__init__()
        self.steps = steps

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source = domains[0].sampled()
        graph = source.graph
        rows = source.training_rows
        emphasis = _emphasis(graph)
        x, scale = _inputs(graph, emphasis)
        prior = prior_of(source.codes, classes)
        truth = np.eye(classes)[source.labels[rows]]
        counts = 1 / (classes * prior[source.labels[rows], None])

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            bias, w = np.split(theta.reshape(-1, classes).astype(np.float32), [1])
            log_p = log_softmax((scale * one_pass(graph, x @ w))[rows] + bias)
            at_logits = np.zeros((graph.num_nodes, classes), np.float32)
            at_logits[rows] = counts * (np.exp(log_p) - truth)
            at_weights = x.T @ one_pass(graph, scale * at_logits) + _PENALTY * w
            value = _PENALTY * (w**2).sum(dtype=float) / 2 - (counts * truth * log_p).sum()
            slope = np.vstack([at_logits.sum(0), at_weights]).ravel().astype(float)
            return value / len(rows), slope / len(rows)

        start = np.zeros((graph.num_features + 1) * classes)
        options = {"maxiter": self.steps, "ftol": 1e-6, "maxcor": 5}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        found = best.reshape(-1, classes).astype(np.float32)
        self.state = SmoothedState(emphasis, found[1:], found[0] + np.log(prior))

    def score(self, domain: Domain) -> np.ndarray:
        state = self.state
        x, scale = _inputs(domain.graph, state.emphasis)
        return scale * one_pass(domain.graph, x @ state.weights) + state.bias

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the rows' scales held fixed."""
        state = self.state
        back = one_pass(graph, _inputs(graph, state.emphasis)[1] * seed)
        if sp.issparse(graph.matrix):
            lengths = np.sqrt((graph.matrix**2) @ state.emphasis**2)
            back = back / lengths.clip(_SHORTEST)[:, None]
        return back, state.emphasis[:, None] * state.weights
