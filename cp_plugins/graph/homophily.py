"""How far the source's edges follow its classes. It sets how much a graph is trusted."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from cp_plugins.graph import Graph
from cp_plugins.graph.large import is_large, some


def mixing(links: Any, labels: np.ndarray) -> np.ndarray:
    """The edge weight between each pair of classes. Only labelled nodes count."""
    nodes = np.flatnonzero(labels >= 0)
    shape = len(labels), max(int(labels.max()), 0) + 1
    members = sp.csr_array((np.ones(len(nodes)), (nodes, labels[nodes])), shape)
    return (members.T @ links @ members).toarray()


def edge_homophily(graph: Graph, labels: np.ndarray) -> float | None:
    """The share of edges between labelled nodes that stay within a class."""
    between = mixing(graph.links.sign(), labels)
    return float(between.trace() / between.sum()) if between.any() else None


def adjusted_homophily(graph: Graph, labels: Tensor) -> float:
    """The share of edge weight within a class, rescaled so that chance is 0 and all of it is 1.

    Only edges between labelled nodes count, and without any the answer is 0.
    """
    links, y = graph.links, labels.cpu().numpy()
    if is_large(len(y)):  # the edges of a sample of the labelled nodes
        rows, classes = some(np.flatnonzero(y >= 0)), max(int(y.max()), 0) + 1
        edges = links[rows].tocoo()
        entries = edges.data * (y[edges.col] >= 0), (y[rows][edges.row], y[edges.col].clip(0))
        between = sp.coo_array(entries, (classes, classes), dtype=float).toarray()
    else:
        between = mixing(links, y)
    total, chance = between.sum(), (between.sum(axis=0) ** 2).sum()
    return (
        float((total * between.trace() - chance) / (total**2 - chance))
        if total**2 > chance
        else 0.0
    )
