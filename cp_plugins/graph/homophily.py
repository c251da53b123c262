"""How far the source's edges follow its classes. It sets how much a graph is trusted."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from cp_plugins.graph import Graph


def adjusted_homophily(graph: Graph, labels: Tensor) -> float:
    """The share of edge weight within a class, rescaled so that chance is 0 and all of it is 1.

    Only edges between labelled nodes count, and without any the answer is 0.
    """
    members = one_hot(labels.clamp(min=-1) + 1)[:, 1:].cpu().to(torch.float64).numpy()
    mixing = members.T @ (graph.links @ members)
    total = mixing.sum()
    chance = (mixing.sum(axis=0) ** 2).sum()
    return (
        float((total * mixing.trace() - chance) / (total**2 - chance)) if total**2 > chance else 0.0
    )


def trust(graph: Graph, labels: Tensor, gate: float) -> float:
    """0 up to a homophily of ``gate`` / 2, rising to 1 at ``gate``. A gate of 0 gives 1."""
    return min(max(2 * adjusted_homophily(graph, labels) / gate - 1, 0), 1) if gate else 1.0
