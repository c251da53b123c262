"""Chooses the rows whose labels would help most."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

from cp_plugins.graph.distances import unit_rows

_DOUBTED = 0.3  # the least sure share of the nodes, among which labels are asked for
_CLUSTERED = 20_000  # at most this many of them, for speed


def ask(
    p: np.ndarray | None, embedding: np.ndarray, count: int, open_nodes: np.ndarray, seed: int
) -> np.ndarray:
    """One node from each of ``count`` clusters among the least sure, the largest cluster first.

    Without probabilities, the clusters are of all the open nodes.
    """
    if p is None:
        doubted = np.random.default_rng(seed).permutation(open_nodes)[: max(_CLUSTERED, count)]
    else:
        top = np.sort(p[open_nodes], axis=1)
        size = max(min(int(_DOUBTED * len(open_nodes)), _CLUSTERED), 2 * count)
        doubted = open_nodes[np.argsort(top[:, -1] - top[:, -2], kind="stable")[:size]]
    points = unit_rows(embedding[doubted])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(count, n_init=1, random_state=seed).fit(points)
    order = np.argsort(-np.bincount(clusters.labels_, minlength=count), kind="stable")
    central = doubted[pairwise_distances_argmin(clusters.cluster_centers_[order], points)]
    # Identical nodes make fewer clusters, and then the least sure fill the gap.
    return np.array(list(dict.fromkeys([*central.tolist(), *doubted.tolist()]))[:count])
