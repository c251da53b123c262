"""How far a graph bears smoothing. Every default that depends on the graph asks here.

Two things decide it: whether the source's edges follow its classes, and how fast propagation
erases signals. Where that is fast, the classes go along with the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.large import is_large
from cp_plugins.registry.builtin import GATE

Smooth = Callable[[Tensor, Graph], Tensor]
_KEPT = 0.25  # of a random signal; where less survives, the classes' signal goes too
_ENOUGH = 0.15  # of what one hop leaves; the paper's 16 hops leave its citation graphs a fifth


@dataclass(frozen=True)
class Gate:
    homophily: float
    """The source's, adjusted so that chance is 0."""

    @classmethod
    def of(cls, source: Graph, labels: Tensor) -> "Gate":
        return cls(adjusted_homophily(source, labels))

    def trust(self, full: float = float(GATE.default)) -> float:
        """0 up to a homophily of ``full`` / 2, rising to 1 at ``full``. Always 1 if that is 0."""
        return min(max(2 * self.homophily / full - 1, 0), 1) if full else 1.0

    def alpha(self, power: float) -> float:
        """A fidelity weight: 1 where the edges say nothing of the classes."""
        return (1 - max(self.homophily, 0)) ** power


@dataclass(frozen=True)
class Depth:
    repeats: int
    """The smoothings that were safe on the target."""


def _left(graph: Graph, smooth: Smooth, passes: int) -> np.ndarray:
    """Passes × nodes: the size of random signals after each pass."""
    level = np.sqrt(graph.links.sum(axis=1, dtype=float) + 1)[:, None]  # what Â never changes
    columns = 1 if is_large(graph.num_nodes) else 16
    x = np.random.default_rng(0).normal(size=(graph.num_nodes, columns))
    h = graph.place(x - level @ (level.T @ x) / (level.T @ level))
    sizes = []
    for _ in range(passes):
        h = smooth(h, graph)
        sizes.append(h.norm(dim=1).cpu().numpy())
    return np.array(sizes)


def safe_repeats(graph: Graph, smooth: Smooth, most: int, kept: float = _KEPT) -> int:
    """How many more passes, up to ``most``, keep this share of what the first one leaves."""
    first, *later = np.linalg.norm(_left(graph, smooth, most + 1), axis=1)
    return int(sum(size > kept * first for size in later))


def reach(graph: Graph, most: int) -> int:
    """How many hops, up to ``most``, leave a typical node with edges enough of a random signal."""
    linked = np.diff(graph.links.indptr) > 0
    if not linked.any():
        return most
    sizes = _left(graph, lambda h, own: own.adjacency @ h, most)[:, linked]
    return int((np.median(sizes / sizes[0].clip(1e-12), axis=1) >= _ENOUGH).sum())
