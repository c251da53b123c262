"""The graphs and labels that training may see."""

from dataclasses import dataclass

from torch import Tensor

from cp_plugins.graph.graph import Graph


@dataclass(frozen=True)
class Step:
    """All that a method may see in an epoch. Validation and scored labels are not in it."""

    source: Graph
    target: Graph | None
    labels: Tensor
    """The source's training labels, with -1 for all other nodes."""
    progress: float = 1.0
    ramp: float = 1.0
    """How far the warm-up has come, up to 1."""
    known: Tensor | None = None
    """The target labels that the user handed over, with -1 for all other nodes."""
