"""Logistic regression on own features and the neighbours' means.

The means are never formed: (P X) W is P (X W), which keeps sparse features sparse.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cp_plugins.graph import Graph
from cp_plugins.methods.base import Parts
from cp_plugins.methods.simple.base import Learner, Side, Simple, averaging, structure

_BIAS_SCALE = 10.0  # the bias's input, which is large so that the penalty hardly reaches it


class Logistic(Learner):
    """The penalty is a tenth of a row's squared length, so it suits any width, and at least 1."""

    def __init__(self, neighbours: bool = True, degree: bool = True, steps: int = 40) -> None:
        super().__init__()
        self.neighbours, self.degree, self.steps = neighbours, degree, steps

    def _extras(self, graph: Graph) -> np.ndarray:
        bias = np.full((graph.num_nodes, 1), _BIAS_SCALE, np.float32)
        if not self.degree:
            return bias
        return np.hstack([structure(graph, self.kept["directed"]) - self.kept["degree"], bias])

    def _logits(self, graph: Graph, extras: np.ndarray, w: np.ndarray, v: np.ndarray) -> np.ndarray:
        z, classes = graph.matrix @ w - self.kept["mean"] @ w, v.shape[1]
        near = averaging(graph) @ z[:, classes:] if self.neighbours else 0
        return z[:, :classes] + near + extras @ v

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        sides = [side.sampled(self.neighbours or self.degree) for side in sides]
        source, blocks = sides[0].graph, 1 + self.neighbours
        mean, directed = source.matrix.mean(axis=0), np.array(source.flow is not None)
        self.kept = {
            "mean": mean,
            "directed": directed,
            "degree": structure(source, directed).mean(0),
        }
        length = (source.matrix**2).sum() / source.num_nodes - mean @ mean
        penalty, total = (
            max(blocks * length / 10, 1),
            sum(s.weights[s.rows].sum(dtype=float) for s in sides),
        )
        extras = [self._extras(side.graph) for side in sides]
        size = source.num_features * blocks * classes

        def unpack(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            w, v = np.split(theta.astype(np.float32), [size])
            return w.reshape(source.num_features, -1), v.reshape(-1, classes)

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = penalty * theta @ theta / 2, penalty * theta
            for side, extra in zip(sides, extras, strict=True):
                graph, rows = side.graph, side.rows
                weights = side.weights[rows]
                log_p = log_softmax(self._logits(graph, extra, *unpack(theta))[rows], axis=1)
                value -= (weights * log_p[np.arange(len(rows)), side.labels[rows]]).sum(dtype=float)
                g = np.zeros((graph.num_nodes, classes), np.float32)
                g[rows] = weights[:, None] * np.exp(log_p)
                g[rows, side.labels[rows]] -= weights
                both = self._back(graph, g)
                slope[:size] += (graph.matrix.T @ both - np.outer(mean, both.sum(0))).ravel()
                slope[size:] += (extra.T @ g).ravel()
            return value / total, slope / total

        start = np.zeros(size + extras[0].shape[1] * classes)
        options = {"maxiter": self.steps, "ftol": 1e-6, "maxcor": 5}
        best = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        self.kept["w"], self.kept["v"] = unpack(best.x)

    def forward(self, graph: Graph) -> np.ndarray:
        return self._logits(graph, self._extras(graph), self.kept["w"], self.kept["v"])

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._back(graph, seed), self.kept["w"]

    def _back(self, graph: Graph, g: np.ndarray) -> np.ndarray:
        return np.hstack([g, averaging(graph).T @ g]) if self.neighbours else g


def method(parts: Parts, neighbours: bool) -> Simple:
    return Simple(parts, Logistic(neighbours, degree=neighbours))
