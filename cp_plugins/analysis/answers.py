"""Known target labels: which to ask for, and how they correct the nodes around them."""

import warnings
from dataclasses import dataclass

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
from cp_plugins.nn.fitted import Fitted

_DOUBTED = 0.3  # the least sure share of the nodes, among which labels are asked for
_CLUSTERED = 20_000  # at most this many of them, for speed
_SMOOTHING_STEPS = 8
_HOMOPHILY_POWER = 4  # α = (1 - homophily) to this power, as in the adaptive backbone but shallower
_LEAST_ALPHA = 0.1
_CENTRES = 1000  # known rows that span the kernel, which bounds its cost
_CHUNK = 20_000
_REACH = 2.0  # the Gaussian kernel's γ, for points of unit length
_LINEAR = 0.15  # the share of each linear kernel
_PENALTY = 0.05  # for a model of full skill
_LEAST_SKILL = 0.1
_FEW = 3.0  # the penalty for a single label, which falls with their number
_CERTAIN = 30.0  # a known label's lead in log odds


def ask(
    p: np.ndarray, embedding: np.ndarray, count: int, open_nodes: np.ndarray, seed: int
) -> np.ndarray:
    """One node from each of ``count`` clusters among the least sure, the largest cluster first."""
    top = np.sort(p[open_nodes], axis=1)
    size = max(min(int(_DOUBTED * len(open_nodes)), _CLUSTERED), 2 * count)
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
    alpha = max((1 - max(homophily, 0)) ** _HOMOPHILY_POWER, _LEAST_ALPHA)
    operator = normalise_symmetric(tamed.looped)
    for _ in range(_SMOOTHING_STEPS):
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
    penalty = max(_PENALTY / max(skill, _LEAST_SKILL) ** 2, _FEW / len(rows))
    centres = points[rows[:: 1 + len(rows) // _CENTRES]]
    sizes, axes = np.linalg.eigh(rbf_kernel(centres, gamma=_REACH))
    whiten = np.sqrt(1 - 2 * _LINEAR) * axes / np.sqrt(sizes.clip(1e-4))
    scores = normalize(logits - logits.mean(1, keepdims=True))

    def features(nodes: np.ndarray | slice) -> np.ndarray:
        linear = np.sqrt(_LINEAR) * np.hstack([points[nodes], scores[nodes]])
        return np.hstack([rbf_kernel(points[nodes], centres, _REACH) @ whiten, linear])

    x = features(rows)
    truth = np.eye(logits.shape[1])[known[rows]]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(logits[rows] + x @ flat.reshape(x.shape[1], -1), axis=1)
        slope = (x.T @ (np.exp(log_p) - truth)).ravel() + penalty * flat
        return penalty * flat @ flat / 2 - (log_p * truth).sum(), slope

    best = minimize(objective, np.zeros(x.shape[1] * logits.shape[1]), jac=True, method="L-BFGS-B")
    weights = best.x.reshape(x.shape[1], -1)
    chunks = range(0, len(points), _CHUNK)
    return np.vstack([features(slice(k, k + _CHUNK)) @ weights for k in chunks])


@dataclass(frozen=True)
class KnownLabels:
    graph: np.ndarray
    """Its fingerprint."""
    known: np.ndarray
    correction: np.ndarray
    """What is added to each row's logits."""


class Answers(Fitted):
    """The known labels of one graph, which is recognised by its fingerprint."""

    state: KnownLabels

    @property
    def count(self) -> int:
        return int((self.state.known >= 0).sum()) if self.fitted else 0

    def fit(
        self, graph: Graph, known: np.ndarray, logits: np.ndarray, points: np.ndarray, skill: float
    ) -> None:
        added = correction(logits, known, points, skill).astype(np.float32)
        self.state = KnownLabels(graph.digest, known, added)

    def of(self, graph: Graph) -> np.ndarray:
        """Each node's known label, or -1."""
        if self.fitted and np.array_equal(self.state.graph, graph.digest):
            return self.state.known
        return np.full(graph.num_nodes, -1)

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        known = self.of(graph)
        if not (rows := np.flatnonzero(known >= 0)).size:
            return logits
        logits = logits + self.state.correction
        logits[rows] = _CERTAIN * (np.eye(logits.shape[1])[known[rows]] - 1)
        return logits
