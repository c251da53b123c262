"""Spreads what known labels say to the rows that are like them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cp_plugins.encodings.shared_basis import Shared
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import squared_distances, unit_rows
from cp_plugins.graph.operators import normalise_symmetric
from cp_plugins.graph.sampling import sample
from cp_plugins.nn.fitted import Fitted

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


@dataclass(frozen=True)
class Smoothing:
    mean: np.ndarray
    alpha: float
    scale: float = 1.0


class Similarity(Fitted):
    """Gives points that are close for nodes with like features and, if edges tell, neighbours."""

    state: Smoothing

    def __init__(self, features: int) -> None:
        super().__init__()
        self.shared = Shared(features)

    def fit(self, tamed: Graph, homophily: float) -> np.ndarray:
        """Returns this graph's points."""
        self.shared.fit([sample(tamed)])
        self.shared.freeze(tamed)
        mean = (self.shared.emphasis * self.shared.coordinates(tamed)).mean(0)
        alpha = max((1 - max(homophily, 0)) ** _HOMOPHILY_POWER, _LEAST_ALPHA)
        self.state = Smoothing(mean, alpha)
        points = self(tamed)
        self.state = replace(self.state, scale=float(np.sqrt((points**2).sum(1).mean())) or 1.0)
        return points / self.state.scale

    def forward(self, tamed: Graph) -> np.ndarray:
        alpha = self.state.alpha
        x = smooth = self.shared.emphasis * self.shared.coordinates(tamed) - self.state.mean
        operator = normalise_symmetric(tamed.looped)
        for _ in range(_SMOOTHING_STEPS):
            smooth = (1 - alpha) * (operator @ smooth) + alpha * x
        return (unit_rows(smooth) if self.shared.words else smooth) / self.state.scale


@dataclass(frozen=True)
class Kernel:
    centres: np.ndarray
    weights: np.ndarray
    """For each centre, and then for each linear feature."""


def _gaussian(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.exp(-_REACH * squared_distances(points, centres)).astype(points.dtype)


def _features(logits: np.ndarray, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    scores = unit_rows(logits - logits.mean(1, keepdims=True))
    linear = np.sqrt(_LINEAR) * np.hstack([points, scores])
    return np.hstack([_gaussian(points, centres), linear])


class Correction(Fitted):
    """Kernel logistic regression on the known labels, which adds to every row's logits.

    The kernel is Gaussian in the points, plus linear in the points and in the model's own scores,
    which corrects what is wrong throughout the graph.
    """

    state: Kernel

    def fit(self, logits: np.ndarray, known: np.ndarray, points: np.ndarray, skill: float) -> None:
        """Where features said little about the source's classes, a label says little of its like.

        So the penalty grows as ``skill`` falls from 1. It is high for a handful of labels too, or
        one mistake would overturn a whole class.
        """
        rows = np.flatnonzero(known >= 0)
        penalty = max(_PENALTY / max(skill, _LEAST_SKILL) ** 2, _FEW / len(rows))
        centres = points[rows[:: 1 + len(rows) // _CENTRES]]
        sizes, axes = np.linalg.eigh(_gaussian(centres, centres))
        whiten = np.sqrt(1 - 2 * _LINEAR) * axes / np.sqrt(sizes.clip(1e-4))
        near, linear = np.split(_features(logits[rows], points[rows], centres), [len(centres)], 1)
        x = np.hstack([near @ whiten, linear])
        truth = np.eye(logits.shape[1])[known[rows]]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = log_softmax(logits[rows] + x @ flat.reshape(x.shape[1], -1), axis=1)
            slope = (x.T @ (np.exp(log_p) - truth)).ravel() + penalty * flat
            return penalty * flat @ flat / 2 - (log_p * truth).sum(), slope

        start = np.zeros(x.shape[1] * logits.shape[1])
        best = minimize(objective, start, jac=True, method="L-BFGS-B").x.reshape(x.shape[1], -1)
        self.state = Kernel(
            centres, np.vstack([whiten @ best[: len(centres)], best[len(centres) :]])
        )

    def forward(self, logits: np.ndarray, points: np.ndarray) -> np.ndarray:
        """What is added."""
        centres, weights = self.state.centres, self.state.weights
        chunks = (slice(k, k + _CHUNK) for k in range(0, len(points), _CHUNK))
        return np.vstack(
            [_features(logits[rows], points[rows], centres) @ weights for rows in chunks]
        )
