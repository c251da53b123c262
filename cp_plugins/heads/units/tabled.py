"""What units have in common whose rows are not nodes."""

import json
from typing import Any

import numpy as np

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph
from cp_plugins.graph.items import Items
from cp_plugins.heads.units.base import Unit
from cp_plugins.heads.units.measures import fullest_columns


def _own_width(graph: Graph) -> int:
    return 0 if graph.item_features is None else graph.item_features.shape[1]


class Tabled(Unit):
    """Each item gets a row of measurements."""

    def __init__(self, codes: int) -> None:
        super().__init__()
        self.codes = codes

    def table(self, graph: Graph) -> Any:
        raise NotImplementedError

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        super().fit(graph, labels, node_labels)
        self.state["columns"] = fullest_columns(graph)
        self.state["own"] = _own_width(graph)
        self.state["directed"] = graph.flow is not None
        self.state["width"] = self.items(graph).num_features

    def items(self, graph: Graph) -> Graph:
        if (width := _own_width(graph)) != self.state["own"]:
            raise InputError(
                f"these {self.noun} have {width} features of their own, and the source's have "
                f"{self.state['own']}"
            )
        key = (
            type(self).__qualname__,
            json.dumps([self.state.get(name) for name in ("columns", "directed", "arcs")]),
        )
        return Items(graph, graph.cached(key, lambda: self.table(graph)))
