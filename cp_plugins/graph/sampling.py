"""Parts of a graph whose size does not depend on the graph's: random walks, and neighbourhoods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.items import induced, nodes_of
from cp_plugins.graph.large import is_large

_FAN_OUT, _SAMPLE = 25, 50_000


def _running_weights(graph: Graph) -> np.ndarray | None:
    data = graph.links.data
    return None if (data == 1).all() else np.append(0, data.cumsum(dtype=np.float64))


def _degrees(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Weighted, and without the self-loop."""
    starts, running = graph.links.indptr, graph.cached("running", lambda: _running_weights(graph))
    first, last = starts[nodes], starts[nodes + 1]
    return last - first if running is None else running[last] - running[first]


def hop(graph: Graph, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One step of a random walk on A + I from each node."""
    links, degrees = graph.links, _degrees(graph, nodes)
    drawn = rng.random(len(nodes)) * (degrees + 1)
    moves, result = np.flatnonzero(drawn < degrees), nodes.copy()
    first, drawn = links.indptr[nodes[moves]], drawn[moves]
    if (running := graph.cached("running", lambda: _running_weights(graph))) is None:
        places = first + drawn.astype(np.int64)
    else:
        places = np.searchsorted(running, running[first] + drawn, "right") - 1
        places = np.minimum(places, links.indptr[nodes[moves] + 1] - 1)
    result[moves] = links.indices[places]
    return result


@dataclass(frozen=True)
class Guide:
    """What a backbone makes of a graph's features, exactly, which steadies its walks."""

    features: Tensor
    """P X, for the backbone's polynomial P."""
    ones: Tensor
    """P 1, as a column."""
    horizon: int
    """The most steps that a walk then takes."""


class Roots(Graph):
    """Some nodes of ``whole``, whose propagated features are estimated from random walks.

    (Âᵏ z)_i = √d̃_i · E[z_j / √d̃_j], where j ends a walk of k steps from i.
    """

    def __init__(
        self, whole: Graph, nodes: np.ndarray, walks: int, seed: Any, guide: Guide | None = None
    ) -> None:
        super().__init__(whole.rows(nodes).matrix, None)
        self.whole, self.nodes, self.walks, self.seed = whole, nodes, walks, seed
        self.guide = guide
        self.device, self.dtype = whole.device, whole.dtype

    def ends(self, lengths: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For roots × walks of these lengths, the last nodes and the factors √(d̃_i / d̃_j)."""
        order = np.argsort(lengths.ravel(), kind="stable")
        at, ends = self.nodes[order // lengths.shape[1]], np.empty(lengths.size, np.int64)
        for start in np.bincount(lengths.ravel()).cumsum()[:-1]:
            at[start:] = hop(self.whole, at[start:], rng)
        ends[order] = at
        own, last = (_degrees(self.whole, k) + 1 for k in (self.nodes, ends))
        return ends.reshape(lengths.shape), np.sqrt(own[:, None] / last.reshape(lengths.shape))


def neighbourhood(
    graph: Graph, roots: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``size`` nodes, ascending, grown hop by hop; and which have their neighbours there.

    A node adds up to 25 neighbours. The roots always do.
    """
    starts, nodes, inner, rim = graph.links.indptr, np.unique(roots), roots[:0], np.unique(roots)
    while len(rim):
        counts = np.minimum(starts[rim + 1] - starts[rim], _FAN_OUT)
        taken = (
            len(np.flatnonzero(counts.cumsum() <= size - len(nodes))) if len(inner) else len(rim)
        )
        grown, counts = rim[:taken], counts[:taken]
        owners = grown.repeat(counts)
        degrees, places = starts[owners + 1] - starts[owners], np.arange(len(owners))
        places -= (counts.cumsum() - counts).repeat(counts)
        places = np.where(degrees > _FAN_OUT, rng.integers(degrees), places)
        new = np.setdiff1d(graph.links.indices[starts[owners] + places], nodes)
        nodes, inner = np.union1d(nodes, new), np.append(inner, grown)
        rim = np.append(rim[taken:], rng.permutation(new)) if taken > len(rim) // 10 else rim[:0]
    return nodes, np.isin(nodes, inner)


def has_many_nodes(graph: Graph) -> bool:
    """Whether it is large, and its nodes are what is classified."""
    others = not graph.rows_are_nodes or graph.members is not None or graph.pairs is not None
    return is_large(graph.num_nodes) and not others


def sample(graph: Graph) -> Graph:
    """The graph or, if it is large, one fixed part of it with its edges."""
    return part_of(graph, _SAMPLE) if has_many_nodes(graph) else graph


def sample_of_nodes(graph: Graph) -> Graph:
    """``sample``, of the graph behind any edges or pairs that are classified."""
    graph = nodes_of(graph)
    large = graph.pairs is not None and is_large(graph.num_nodes)
    return sample(graph.with_items() if large else graph)


def part_of(graph: Graph, size: int) -> Graph:
    """Some random nodes with their surroundings, about this many in all."""

    def build() -> Graph:
        rng = np.random.default_rng(0)
        roots = rng.choice(graph.num_nodes, min(size // 25, graph.num_nodes), replace=False)
        return induced(graph, neighbourhood(graph, roots, size, rng)[0])

    return graph.cached(("sample", size), build)
