"""A cache of one value."""

from collections.abc import Callable
from typing import Any

from cp_plugins.graph import Graph


class Latest:
    """Remembers one value, for the graph that it was last asked about. A copy is empty."""

    _entry: tuple[Any, Any] = (None, None)

    def __call__(self, graph: Graph, build: Callable[[], Any]) -> Any:
        key = graph.fingerprint, graph.device, graph.dtype
        entry = self._entry
        if entry[0] != key:
            entry = self._entry = key, build()
        return entry[1]

    def __reduce__(self) -> tuple[type, tuple]:
        return Latest, ()
