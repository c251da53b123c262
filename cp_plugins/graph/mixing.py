"""How fast propagation erases signals. Where it is fast, the classes go along with the noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.large import is_large


@dataclass(frozen=True)
class Depth:
    repeats: int
    """The smoothings that were safe on the target."""


def safe_repeats(graph: Graph, smooth: Callable[[Tensor], Tensor], most: int, kept: float) -> int:
    """How many more smoothings keep this share of what the first leaves of random signals."""
    level = np.sqrt(graph.links.sum(axis=1, dtype=float) + 1)[:, None]  # what Â never changes
    columns = 1 if is_large(graph.num_nodes) else 16
    x = np.random.default_rng(0).normal(size=(graph.num_nodes, columns))
    h, sizes = graph.place(x - level @ (level.T @ x) / (level.T @ level)), []
    for _ in range(most + 1):
        h = smooth(h)
        sizes.append(float(h.norm()))
    return sum(size > kept * sizes[0] for size in sizes[1:])
