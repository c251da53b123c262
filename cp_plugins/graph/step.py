"""The graphs and labels that training may see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from cp_plugins.graph.domain import Domain, Role
from cp_plugins.graph.graph import Graph
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.rows import Rows
from cp_plugins.graph.split import InPlay, in_play

KNOWN_WEIGHT = 5.0
"""A known target label counts as this many of the source's."""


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
    source_rows: InPlay | None = None
    """Where the two share a graph, the source's rows. Propagation still runs over all rows."""
    target_rows: InPlay | None = None
    times: np.ndarray | None = None
    """Of all that graph's rows, for ``domains``."""
    groups: np.ndarray | None = None
    source_batch: Rows | None = None
    """In a batch, the rows of the whole graph that the source's outputs are for."""
    target_batch: Rows | None = None

    def rows(self, role: Role) -> Rows:
        """Those that ``of_source`` or ``of_target`` gives."""
        graph, batch, in_play = {
            "source": (self.source, self.source_batch, self.source_rows),
            "target": (self.target or self.source, self.target_batch, self.target_rows),
        }[role]
        rows = batch or Rows(graph)
        return rows if in_play is None else rows.among(np.flatnonzero(in_play.mask))

    def of_source(self, values: Tensor) -> Tensor:
        """From a row for each of its graph's, the source's own."""
        return in_play(self.source_rows, values)

    def of_target(self, values: Tensor) -> Tensor:
        return in_play(self.target_rows, values)

    def by_source(self) -> Iterator[tuple[float, "Step"]]:
        """Each source's weight, and the step as if that were the only one.

        Without a target, the next source stands in for one, so that a loss aligns the sources.
        """
        if not self.sources:
            yield 1.0, self
        for source, after in zip(self.sources, self.sources[1:] + self.sources[:1], strict=True):
            labels = self.labels[source.rows]
            nodes = None if self.node_labels is None else self.node_labels[source.nodes]
            alone = replace(self, source=source.graph, labels=labels, node_labels=nodes, sources=())
            yield source.weight, replace(alone, target=self.target or after.graph)

    def domains(self) -> list[Domain]:
        """The source and any target, on the host, with the plainest features that they have."""
        labels = self.labels.cpu().numpy()
        weight: float | np.ndarray = 1.0
        if self.sources:
            weights = np.ones(len(labels))
            for source in self.sources:
                weights[source.rows] = source.weight / max(labelled(labels[source.rows]).sum(), 1)
            weight = weights / weights.max()
        found = [Domain.of(self.source.plainest, labels, weight=weight, role="source")]
        if self.target is not None:
            known = None if self.known is None else self.known.cpu().numpy()
            found.append(Domain.of(self.target.plainest, known, weight=KNOWN_WEIGHT))
        if self.source_rows is None or self.target_rows is None:
            return found
        return [
            replace(domain, in_play=rows.mask, times=self.times, groups=self.groups)
            for domain, rows in zip(found, (self.source_rows, self.target_rows), strict=True)
        ]
