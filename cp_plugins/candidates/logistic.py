"""Logistic regression on own features and the neighbours' means.

The means are never formed: (P X) W is P (X W), which keeps sparse features sparse.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from cp_plugins.candidates.base import Candidate
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.neighbours import averaged, averaging, structure
from cp_plugins.nn.softmax import log_softmax

_BIAS_SCALE = 10.0  # the bias's input, which is large so that the penalty hardly reaches it
_LENGTH_PER_PENALTY = 10  # the penalty follows a row's squared length, so it suits any width


@dataclass(frozen=True)
class LogisticState:
    mean: np.ndarray
    """Of the source's features."""
    directed: bool
    degree: np.ndarray
    """The source's mean log degrees."""
    w: np.ndarray
    """The weights of own features and, beside them, of the neighbours' means."""
    v: np.ndarray
    """The weights of any degrees, and of the bias."""


class Logistic(Candidate):
    state: LogisticState

    def __init__(self, neighbours: bool = True, degree: bool = True, steps: int = 40) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.degree = degree
        self.steps = steps

    def _extras(self, graph: Graph, state: LogisticState) -> np.ndarray:
        bias = np.full((graph.num_nodes, 1), _BIAS_SCALE, np.float32)
        if not self.degree:
            return bias
        return np.hstack([structure(graph, state.directed) - state.degree, bias])

    def _logits(self, graph: Graph, extras: np.ndarray, state: LogisticState) -> np.ndarray:
        classes = state.v.shape[1]
        z = graph.matrix @ state.w - state.mean @ state.w
        near = averaged(averaging(graph), z[:, classes:]) if self.neighbours else 0
        return z[:, :classes] + near + extras @ state.v

    def _back(self, graph: Graph, slope: np.ndarray) -> np.ndarray:
        """From the slope at the logits to that at X W."""
        return np.hstack([slope, averaging(graph).T @ slope]) if self.neighbours else slope

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        domains = [domain.sampled(self.neighbours or self.degree) for domain in domains]
        source = domains[0].graph
        blocks = 1 + self.neighbours
        mean = source.matrix.mean(axis=0)
        directed = source.flow is not None
        degree = structure(source, directed).mean(0)
        blank = LogisticState(mean, directed, degree, w=np.empty(0), v=np.empty(0))
        squared_length = (source.matrix**2).sum() / source.num_nodes - mean @ mean
        penalty = max(blocks * squared_length / _LENGTH_PER_PENALTY, 1)
        extras = [self._extras(domain.graph, blank) for domain in domains]
        training = [domain.training_rows for domain in domains]
        total = sum(d.weights[d.training_rows].sum(dtype=float) for d in domains)
        size = source.num_features * blocks * classes

        def unpacked(theta: np.ndarray) -> LogisticState:
            w, v = np.split(theta.astype(np.float32), [size])
            return replace(blank, w=w.reshape(source.num_features, -1), v=v.reshape(-1, classes))

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value = penalty * theta @ theta / 2
            slope = penalty * theta
            for domain, extra, rows in zip(domains, extras, training, strict=True):
                graph = domain.graph
                weights, labels = domain.weights[rows], domain.labels[rows]
                log_p = log_softmax(self._logits(graph, extra, unpacked(theta))[rows])
                value -= (weights * log_p[np.arange(len(rows)), labels]).sum(dtype=float)
                at_logits = np.zeros((graph.num_nodes, classes), np.float32)
                at_logits[rows] = weights[:, None] * np.exp(log_p)
                at_logits[rows, labels] -= weights
                back = self._back(graph, at_logits)
                slope[:size] += (graph.matrix.T @ back - np.outer(mean, back.sum(0))).ravel()
                slope[size:] += (extra.T @ at_logits).ravel()
            return value / total, slope / total

        start = np.zeros(size + extras[0].shape[1] * classes)
        options = {"maxiter": self.steps, "ftol": 1e-6, "maxcor": 5}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        self.state = unpacked(best.x)

    def score(self, domain: Domain) -> np.ndarray:
        return self._logits(domain.graph, self._extras(domain.graph, self.state), self.state)

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._back(graph, seed), self.state.w


def on_own_features() -> Logistic:
    return Logistic(neighbours=False, degree=False)


def with_neighbours(on_nodes: bool = True) -> Logistic:
    """It gets no degree, which says more of a graph's density than of a node."""
    return Logistic(neighbours=on_nodes, degree=False)


def regressions() -> dict[str, Logistic]:
    """The two quick candidates by which any model's target can be judged."""
    return {"no-edges": on_own_features(), "logistic": with_neighbours()}
