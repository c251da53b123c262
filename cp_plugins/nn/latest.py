"""A cache of one value."""

import hashlib
from collections.abc import Callable
from typing import Any

from cp_plugins.graph import Graph


class Latest:
    """Remembers one value, for the graph that it was last asked about. A copy is empty."""

    _entry: tuple[Any, Any] = (None, None)

    def __call__(self, graph: Graph, build: Callable[[], Any], case: Any = None) -> Any:
        """``case`` is anything else that the value depends on."""
        labels = None if graph.visible is None else hashlib.sha256(graph.visible.tobytes()).digest()
        key = graph.fingerprint, graph.direction_digest, labels, graph.device, graph.dtype, case
        entry = self._entry
        if entry[0] != key:
            entry = self._entry = key, build()
        return entry[1]

    def __reduce__(self) -> tuple[type, tuple]:
        return Latest, ()
