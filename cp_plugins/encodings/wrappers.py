"""What the chosen encoding is wrapped in for edges and graphs, and for models without a source."""

import copy
from collections.abc import Sequence
from typing import Any

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.graph import Graph
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.sampling import sample_of_nodes


class Remembering(Encoding):
    """The encoded graph keeps the ``given`` one."""

    def __init__(self, inner: Encoding) -> None:
        super().__init__()
        self.inner, self.width = inner, inner.width

    def fit(self, graphs: Sequence[Graph]) -> None:
        self.inner.fit(graphs)

    def freeze(self, graph: Graph) -> None:
        self.inner.freeze(nodes_of(graph))

    def forward(self, graph: Graph) -> Any:
        return self.encoded(graph).matrix

    def encoded(self, graph: Graph) -> Graph:
        result = copy.copy(self.inner.encoded(graph))
        result.given = graph
        return result


class OfItems(Remembering):
    """The nodes get the chosen encoding, and the items' measurements are standardised."""

    def __init__(self, inner: Encoding) -> None:
        super().__init__(inner)
        self.table = Tamed(0)

    def fit(self, graphs: Sequence[Graph]) -> None:
        self.inner.fit([sample_of_nodes(graph) for graph in graphs])
        self.table.fit(graphs)

    def encoded(self, graph: Graph) -> Graph:
        result: Any = copy.copy(self.table.encoded(graph))
        result.base = self.inner.encoded(nodes_of(graph))
        return result
