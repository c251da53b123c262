"""A large graph whose features are worked out for the rows that are asked for."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.large import in_chunks


@cache  # finding the libraries takes longer than a batch's product
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


class Deferred(Graph):
    """``features`` maps any rows of ``before`` to as many new rows."""

    def __init__(self, before: Graph, features: Callable[[Graph], np.ndarray]) -> None:
        vars(self).update(vars(before), origin=None, _store={})
        del self.matrix
        self._before, self._features = before, features
        self.num_features = features(before.rows(slice(1))).shape[1]

    def _some(self, nodes: np.ndarray | slice) -> Any:
        if "matrix" in vars(self):
            return self.matrix[nodes]
        # Torch takes these rows next, while NumPy's idle threads would still spin on its cores.
        with _pools().limit(limits=1, user_api="blas"):
            return self._features(self._before.rows(nodes))

    @cached_property
    def matrix(self) -> Any:  # type: ignore[override]
        return self.cached("matrix", lambda: in_chunks(self.num_nodes, self._some))

    def _fingerprint(self) -> str:
        """Of the graph before, since rounding in the features may depend on the machine."""
        return (
            self._before.fingerprint if self.links is self._before.links else super()._fingerprint()
        )
