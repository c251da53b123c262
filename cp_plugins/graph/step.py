"""The graphs and labels that training may see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from cp_plugins.graph.graph import Graph


@dataclass(frozen=True)
class Source:
    """One of several sources, and its place in their union."""

    graph: Graph
    rows: slice
    nodes: slice
    """The same as ``rows``, unless edges or graphs are classified."""
    weight: float
    """Its share of the loss."""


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
    sources: tuple[Source, ...] = ()
    """If there are several, of which ``source`` is then the union."""
    node_labels: Tensor | None = None
    """Where edges are classified, any labels of the source's nodes."""

    def by_source(self) -> Iterator[tuple[float, "Step"]]:
        """Each source's weight, and the step as if that were the only one."""
        if not self.sources:
            yield 1.0, self
        for source in self.sources:
            labels, nodes = self.labels[source.rows], self.node_labels
            nodes = None if nodes is None else nodes[source.nodes]
            alone = replace(self, source=source.graph, labels=labels, node_labels=nodes, sources=())
            yield source.weight, alone
