"""Known target labels: which to ask for, and how they correct the nodes around them."""

import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from cp_plugins.encodings.shared_basis import Shared
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import normalise_symmetric
from cp_plugins.graph.sampling import sample
from cp_plugins.nn.kept import Kept

_DOUBTED, _CANDIDATES = 0.3, 20_000
_CENTRES, _CHUNK = 1000, 20_000
_REACH, _PENALTY, _FEW = 2.0, 0.05, 3.0
_LINEAR = 0.15  # the share of each linear kernel
_CERTAIN = 30.0


def ask(
    p: np.ndarray, embedding: np.ndarray, count: int, open_nodes: np.ndarray, seed: int
) -> np.ndarray:
    """One node from each of ``count`` clusters among the least sure, the largest cluster first."""
    top = np.sort(p[open_nodes], axis=1)
    size = max(min(int(_DOUBTED * len(open_nodes)), _CANDIDATES), 2 * count)
    doubted = open_nodes[np.argsort(top[:, -1] - top[:, -2], kind="stable")[:size]]
    points = normalize(embedding[doubted])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(count, n_init=1, random_state=seed).fit(points)
    order = np.argsort(-np.bincount(clusters.labels_, minlength=count), kind="stable")
    central = doubted[pairwise_distances_argmin(clusters.cluster_centers_[order], points)]
    # Identical nodes make fewer clusters, and then the least sure fill the gap.
    return np.array(list(dict.fromkeys([*central.tolist(), *doubted.tolist()]))[:count])


def likeness(tamed: Graph, homophily: float) -> np.ndarray:
    """Points that are close for nodes with like features and, if edges tell, neighbours."""
    shared = Shared(tamed.num_features)
    shared.fit([sample(tamed)])
    x = shared.emphasis * shared.coordinates(tamed)
    x = smooth = x - x.mean(0)
    alpha, operator = max((1 - max(homophily, 0)) ** 4, 0.1), normalise_symmetric(tamed.looped)
    for _ in range(8):
        smooth = (1 - alpha) * (operator @ smooth) + alpha * x
    return normalize(smooth) if shared.words else smooth / (np.sqrt((smooth**2).sum(1).mean()) or 1)


def correction(
    logits: np.ndarray, known: np.ndarray, points: np.ndarray, skill: float
) -> np.ndarray:
    """What kernel logistic regression on the known labels adds to every node's logits.

    The kernel is Gaussian in the points, plus linear in the points and in the model's own scores,
    which corrects what is wrong throughout the graph.

    Where the features said little about the source's classes, one label says little about its
    surroundings. So the penalty grows as ``skill`` falls from 1. It is high for a handful of
    labels too, or one mistake would overturn a whole class.
    """
    rows = np.flatnonzero(known >= 0)
    penalty = max(_PENALTY / max(skill, 0.1) ** 2, _FEW / len(rows))
    centres = points[rows[:: 1 + len(rows) // _CENTRES]]
    sizes, axes = np.linalg.eigh(rbf_kernel(centres, gamma=_REACH))
    whiten = np.sqrt(1 - 2 * _LINEAR) * axes / np.sqrt(sizes.clip(1e-4))
    scores = normalize(logits - logits.mean(1, keepdims=True))

    def features(nodes: np.ndarray | slice) -> np.ndarray:
        linear = np.sqrt(_LINEAR) * np.hstack([points[nodes], scores[nodes]])
        return np.hstack([rbf_kernel(points[nodes], centres, _REACH) @ whiten, linear])

    x, truth = features(rows), np.eye(logits.shape[1])[known[rows]]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(logits[rows] + x @ flat.reshape(x.shape[1], -1), axis=1)
        slope = (x.T @ (np.exp(log_p) - truth)).ravel() + penalty * flat
        return penalty * flat @ flat / 2 - (log_p * truth).sum(), slope

    best = minimize(objective, np.zeros(x.shape[1] * logits.shape[1]), jac=True, method="L-BFGS-B")
    weights, chunks = best.x.reshape(x.shape[1], -1), range(0, len(points), _CHUNK)
    return np.vstack([features(slice(k, k + _CHUNK)) @ weights for k in chunks])


class Answers(Kept):
    """The known labels of one graph, which is recognised by its fingerprint."""

    def fit(
        self, graph: Graph, known: np.ndarray, logits: np.ndarray, points: np.ndarray, skill: float
    ) -> None:
        added = correction(logits, known, points, skill).astype(np.float32)
        self.kept = {"graph": graph.digest, "known": known, "correction": added}

    def of(self, graph: Graph) -> np.ndarray:
        """Each node's known label, or -1."""
        if self.kept and np.array_equal(self.kept["graph"], graph.digest):
            return self.kept["known"]
        return np.full(graph.num_nodes, -1)

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        known = self.of(graph)
        if not (rows := np.flatnonzero(known >= 0)).size:
            return logits
        logits = logits + self.kept["correction"]
        logits[rows] = _CERTAIN * (np.eye(logits.shape[1])[known[rows]] - 1)
        return logits
