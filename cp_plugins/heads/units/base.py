"""The contract of a unit: what a row is, and how a network's outputs are read out for it."""

import copy
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from cp_plugins.graph import Graph
from cp_plugins.graph.labels import hold_out
from cp_plugins.heads.labels.base import LabelType


class ReadOut(nn.Module):
    """From a network's outputs for the nodes to the items' logits."""

    on_nodes = False
    """Set if those outputs are logits of the nodes' own classes. Losses then align the nodes."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.columns = columns
        """The outputs that the network must give for each node."""

    def forward(self, outputs: Tensor, items: Graph) -> Tensor:
        return outputs

    def pool(self, embedding: Tensor, items: Graph) -> Tensor:
        """A row for each item, of the same width."""
        return embedding

    def node_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Needed only with ``on_nodes``."""
        raise NotImplementedError


class Unit(LabelType):
    """This one is the node. It leaves its label type open: a head inherits from one of each."""

    noun = "nodes"

    def graph(self, data: Any, role: str) -> Graph:
        """The graph in what the user gave. Labels are not read."""
        return Graph.of(data, role)

    def parse(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        """The graph, its classes, and each item's label."""
        graph = self.graph(data, role)
        return graph, *self.parse_labels(data, graph.num_nodes, role)

    def as_source(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        """``parse``, for a graph that is trained on."""
        return self.parse(data, role)

    def as_target(self, data: Any) -> Graph:
        """The graph as training sees it."""
        return self.graph(data, "target")

    def several(self, source: Any) -> list[Any]:
        """The sources in ``fit``'s first argument."""
        return list(source) if isinstance(source, list | tuple) else [source]

    def node_labels(self, data: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """The nodes' own classes and labels, if the items are others and these may help."""
        return None

    def items(self, graph: Graph) -> Graph:
        """The graph whose rows are classified."""
        return graph

    def freeze(self, items: Graph) -> None:
        """Keep whatever ``items`` measured on this graph as a whole, for every later one."""

    def thawed(self) -> Self:
        """A copy that has forgotten that."""
        other = copy.copy(self)
        other.state = {key: value for key, value in self.state.items() if key != "frozen"}
        return other

    def split(self, items: Graph, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
        """The rows to hold out."""
        return hold_out(self.strata(labels), share, seed)

    def batches(self, items: Graph) -> list[tuple[Graph, Any]]:
        """The parts that an epoch takes one step on, each with an index of its rows."""
        return [(items, slice(None))]

    def read_out(self, classes: int) -> ReadOut:
        return ReadOut(classes)

    def of_nodes(self, items: Graph, labels: Tensor, node_labels: Tensor | None) -> Tensor:
        """What training may know of each node's class, which sets the depth of adaptive parts."""
        return self.coarse(labels)
