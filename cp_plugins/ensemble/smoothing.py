"""The blend's last step: what the rows around a row say of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cp_plugins.candidates.evidence import propagated_numbers
from cp_plugins.ensemble.crossfit import Scores
from cp_plugins.ensemble.scales import centred
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.large import in_chunks, in_threads
from cp_plugins.graph.neighbours import averaged, averaging
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.nn.softmax import softmax
from cp_plugins.registry.pooling import NETWORK

_ALPHA = 0.2
_STEPS = 6


@dataclass(frozen=True)
class Smoothing:
    near: Callable[[np.ndarray, Scores, Domain, np.ndarray], np.ndarray]
    """From the pooled scores, the members' own, the domain and the prior to smoothed scores."""
    back: Callable[[Graph, int, np.ndarray], np.ndarray]
    """From a slope at one node's smoothed scores to that at the pooled ones, for explanations."""
    caution: float
    """Against giving them weight."""


def _among_neighbours(
    pooled: np.ndarray, members: Scores, domain: Domain, prior: np.ndarray
) -> np.ndarray:
    """The mean probabilities over a node and its neighbours."""
    p = in_chunks(len(pooled), lambda rows: softmax(pooled[rows] + np.log(prior)), in_threads)
    degrees = np.diff(domain.graph.links.indptr)[:, None]
    near = averaged(averaging(domain.graph), p)

    def mean(rows: slice) -> np.ndarray:
        total = p[rows] + degrees[rows] * near[rows]
        return centred(np.log(total / (1 + degrees[rows]) + 1e-12), prior)

    return in_chunks(len(pooled), mean, in_threads)


def _to_neighbours(graph: Graph, node: int, seed: np.ndarray) -> np.ndarray:
    degree = np.diff(graph.links.indptr)[node]
    return (seed + degree * (averaging(graph).T @ seed)) / (1 + degree)


def _with_labels_fixed(
    pooled: np.ndarray, members: Scores, domain: Domain, prior: np.ndarray
) -> np.ndarray:
    """The lower-level problem on the pooled probabilities, with known labels as fixed points."""
    anchor = softmax(pooled + np.log(prior)).astype(np.float32)
    anchor[domain.labelled] = np.eye(len(prior))[domain.labels[domain.labelled]]
    solution = surroundings(domain.graph).solve(anchor, domain.labelled, _ALPHA, _STEPS)
    return centred(np.log(solution.clip(0) + 1e-12), prior)


def _with_residuals(
    pooled: np.ndarray, members: Scores, domain: Domain, prior: np.ndarray
) -> np.ndarray:
    """The first candidate's residuals at known labels, propagated. It must not read labels."""
    first = next(scores for name, scores in members.items() if name != NETWORK)
    return pooled + propagated_numbers(replace(domain, labels=domain.labels - first[:, 0]))[:, None]


NEIGHBOURS = Smoothing(_among_neighbours, _to_neighbours, caution=0.003)
FIXED_LABELS = Smoothing(_with_labels_fixed, lambda graph, node, seed: 0 * seed, caution=0.05)
RESIDUALS = Smoothing(_with_residuals, lambda graph, node, seed: seed, caution=0.02)
