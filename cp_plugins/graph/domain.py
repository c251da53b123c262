"""A domain: the rows of a graph that are in play, and the labels that training may see."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.items import count_items
from cp_plugins.graph.labels import UNLABELLED, labelled, without
from cp_plugins.graph.large import is_large

T = TypeVar("T")
Role = Literal["source", "target"]
"""Which of the two a graph is. Some methods treat them differently."""
SAMPLED = 20_000
"""The labels of a large graph that a sample keeps. More barely improve a simple model."""
_SAMPLED_NODES = 200_000  # with their neighbours, so that hubs cannot make the sample large
_FEWEST_SAMPLED = 2000  # labels, however many neighbours they have


@dataclass(frozen=True, eq=False)
class Domain:
    """Each array has an entry for each row of the graph: a node, an edge, a pair or a small graph.

    Domains may share a graph, and differ in the rows that are in play.
    """

    graph: Graph
    in_play: np.ndarray
    """True for the domain's rows. The graph's other rows only surround them."""
    labels: np.ndarray
    """A class's position, a number, or a row of 0 and 1. It counts only where ``labelled``."""
    labelled: np.ndarray
    """True where training may see the label."""
    weight: float | np.ndarray = 1.0
    """What a label counts for: one value, or one for each row."""
    role: Role = "target"
    ids: np.ndarray | None = None
    times: np.ndarray | None = None
    """Numbers that rise with time. NaN counts as the earliest."""
    groups: np.ndarray | None = None
    """A number for each row. Rows that share one are hidden together, in any fold."""
    delay: float = 0.0
    """From a row's time until its label is known."""

    @classmethod
    def of(cls, graph: Graph, codes: np.ndarray | None = None, **others: Any) -> Self:
        """All rows of a graph, with labels in which -1 or NaN is none."""
        count = count_items(graph)
        if codes is None:
            codes = np.broadcast_to(np.int64(UNLABELLED), count)
        return cls(graph, np.broadcast_to(True, count), codes, labelled(codes), **others)

    @classmethod
    def seen(cls, graph: Graph, **others: Any) -> Self:
        """The graph's plainest features, with its ``visible`` labels."""
        return cls.of(graph.plainest, graph.visible, **others)

    @property
    def training_rows(self) -> np.ndarray:
        return np.flatnonzero(self.labelled & self.in_play)

    @property
    def codes(self) -> np.ndarray:
        """The labels that training may see, with -1 or NaN in the other rows."""
        return without(self.labels, ~(self.labelled & self.in_play))

    @property
    def weights(self) -> np.ndarray:
        return np.broadcast_to(np.float32(self.weight), len(self.labelled))

    def remembered(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build something once for this domain, which several candidates are given in turn."""
        if key not in self._store:
            self._store[key] = build()
        return self._store[key]

    @cached_property
    def _store(self) -> dict[Hashable, Any]:
        return {}

    def on(self, graph: Graph) -> Self:
        """The same rows, with other features."""
        return replace(self, graph=graph)

    def hiding(self, rows: np.ndarray) -> Self:
        """Without the labels of these rows."""
        visible = self.labelled.copy()
        visible[rows] = False
        return replace(self, labelled=visible)

    def sampled(self, neighbours: bool = True) -> "Domain":
        """Of a large graph, a sample of the labelled nodes, with all their neighbours."""
        graph = self.graph
        if not is_large(graph.num_nodes) or not len(rows := self.training_rows):
            return self
        rows = np.random.default_rng(0).choice(rows, min(SAMPLED, len(rows)), replace=False)
        nodes = np.sort(rows)
        if neighbours:
            reached = (np.diff(graph.links.indptr)[rows] + 1).cumsum()
            rows = rows[: max(np.searchsorted(reached, _SAMPLED_NODES), _FEWEST_SAMPLED)]
            nodes = np.union1d(rows, graph.links[rows].indices)
        part = graph.with_links(graph.links[nodes][:, nodes], graph.matrix[nodes])
        part.flow = None if graph.flow is None else graph.flow[nodes]
        return Domain(
            part,
            in_play=np.isin(nodes, rows),
            labels=self.labels[nodes],
            labelled=self.labelled[nodes],
            weight=self.weights[nodes],
            role=self.role,
            ids=None if self.ids is None else self.ids[nodes],
            times=None if self.times is None else self.times[nodes],
        )
