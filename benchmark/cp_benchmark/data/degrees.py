"""Features for a graph that has none."""

import numpy as np

from cp_plugins.graph import Graph

_BINS = 24  # half a doubling each, so the last begins near 3,000 neighbours
_OWN = ("degree", "rank of degree")
NAMES = (*_OWN, *(f"neighbours' {name}" for name in _OWN), *["degree"] * _BINS)
Ranks = dict[str, list[float]]


def degree_ranks(graph: Graph) -> Ranks:
    """Its distinct degrees, and the mean rank of each as a share of the nodes."""
    degrees, counts = np.unique(np.diff(graph.links.indptr), return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2) / graph.num_nodes
    return {"degrees": degrees.tolist(), "ranks": ranks.tolist()}


def degree_features(graph: Graph, ranks: Ranks | None = None) -> np.ndarray:
    """Log degree, its rank, the neighbours' mean of both, and a one-hot size bin.

    The rank is within the graph, unless another's ``ranks`` are given.
    """
    ranks = ranks or degree_ranks(graph)
    degrees = np.diff(graph.links.indptr)
    own = np.column_stack([np.log1p(degrees), np.interp(degrees, ranks["degrees"], ranks["ranks"])])
    near = graph.links.sign() @ own / np.maximum(degrees, 1)[:, None]
    bins = np.minimum(2 * np.log2(1 + degrees), _BINS - 1).astype(int)
    return np.hstack([own, near, np.eye(_BINS, dtype=np.float32)[bins]], dtype=np.float32)
