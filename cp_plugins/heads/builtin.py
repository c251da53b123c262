"""The built-in heads beyond ``Head``."""

from typing import Any

import numpy as np

from cp_plugins.graph import Graph
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.classes import RankedClasses
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.heads.labels.several import SeveralLabels
from cp_plugins.heads.units.edges import Edges
from cp_plugins.heads.units.graphs import Graphs
from cp_plugins.heads.units.pairs import Pairs


class Multilabel(SeveralLabels, Head):
    """Any number of labels for each node."""


class EdgeHead(Edges, RankedClasses, Head):
    """One class for each edge."""


class LinkHead(Pairs, EdgeHead):
    """Whether a pair lacks an edge that it should have."""

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        super().fit(graph, labels, node_labels)
        self.state["rare"] = 1  # edges are sought, although half of the pairs are edges


class GraphHead(Graphs, Head):
    """One class for each graph of a set."""


class NumberHead(Numbers, Head):
    """A number for each node."""


class EdgeNumberHead(Edges, Numbers, Head):
    """A number for each edge."""

    def node_labels(self, data: Any) -> None:
        """The nodes' classes are of no use to it."""

    def split(self, items: Graph, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
        return super().split(items, self.strata(labels), share, seed)


class GraphNumberHead(Graphs, Numbers, Head):
    """A number for each graph of a set."""
