"""What units have in common whose rows are not nodes."""

import json
from typing import Any

import numpy as np

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph
from cp_plugins.graph.items import Items
from cp_plugins.graph.large import is_large
from cp_plugins.heads.units.base import Unit
from cp_plugins.heads.units.measures import Frozen, fullest_columns, telling_columns


def _own_width(graph: Graph) -> int:
    return 0 if graph.item_features is None else graph.item_features.shape[1]


class Tabled(Unit):
    """Each item gets a row of measurements."""

    def __init__(self, codes: int) -> None:
        super().__init__()
        self.codes = codes

    def table(self, graph: Graph, frozen: Frozen) -> Any:
        """Whatever it measures on the graph as a whole, it takes from ``frozen`` or puts there."""
        raise NotImplementedError

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        super().fit(graph, labels, node_labels)
        columns = fullest_columns(graph)
        if graph.pairs is not None and is_large(graph.num_nodes):
            columns = telling_columns(graph, columns, self.strata(labels))
        self.state["columns"] = columns
        self.state["own"] = _own_width(graph)
        self.state["directed"] = graph.flow is not None
        self.state["width"] = self.items(graph).num_features

    def items(self, graph: Graph) -> Graph:
        if (width := _own_width(graph)) != self.state["own"]:
            raise InputError(
                f"these {self.noun} have {width} features of their own, and the source's have "
                f"{self.state['own']}"
            )
        frozen = self.state.get("frozen")
        settings = [
            self.state.get(name) for name in ("columns", "directed", "arcs", "by_ids", "lean")
        ]
        tables: list[tuple[Frozen, bool, Any]] = graph.cached(
            (type(self).__qualname__, json.dumps(settings)), list
        )
        found = [own for own in tables if (own[1] if frozen is None else own[0] == frozen)]
        if not found:
            measures = dict(frozen or {})
            found = [(measures, frozen is None, Graph(self.table(graph, measures), None))]
            tables += found
        items: Any = Items(graph, found[0][2])
        items.measures = found[0][0]
        return items

    def freeze(self, items: Graph) -> None:
        self.state = self.state | {"frozen": getattr(items, "measures", {})}
