"""A cache of one value."""

import hashlib
from collections.abc import Callable
from typing import Any

from cp_plugins.graph import Graph


class Latest:
    """Remembers a value for each of the last few graphs that were new to it. A copy is empty."""

    def __init__(self, graphs: int = 1) -> None:
        self.graphs = graphs
        self._entries: list[tuple[Any, Any]] = []

    def __call__(self, graph: Graph, build: Callable[[], Any], case: Any = None) -> Any:
        """``case`` is anything else that the value depends on."""
        labels = None if graph.visible is None else hashlib.sha256(graph.visible.tobytes()).digest()
        key = graph.fingerprint, graph.direction_digest, labels, graph.device, graph.dtype, case
        for known, value in self._entries:
            if known == key:
                return value
        value = build()
        self._entries = [(key, value), *self._entries][: self.graphs]
        return value

    def __reduce__(self) -> tuple[type, tuple]:
        return Latest, (self.graphs,)
