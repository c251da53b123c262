"""The contract of an encoding: new input features for any method, fitted before training."""

from collections.abc import Sequence
from typing import Any

import scipy.sparse as sp
from torch import nn

from cp_plugins.graph import Graph
from cp_plugins.graph.deferred import Deferred
from cp_plugins.graph.large import is_large


class Encoding(nn.Module):
    """What ``fit`` learns goes in buffers of a fixed shape, which are saved with the model.

    It works on the host, and stays there.
    """

    width: int
    """The number of features that ``forward`` returns."""

    by_rows = False
    """Set if a node's dense features give its dense new ones, which then need not be stored."""

    def fit(self, graphs: Sequence[Graph]) -> None:
        """Learn from the source and, if there is one, the target. Neither has labels."""

    def freeze(self, graph: Graph) -> None:
        """Called after training, if it scales by the whole graph: keep the target's scales."""

    def forward(self, graph: Graph) -> Any:
        """A nodes × ``width`` NumPy or SciPy array, for any graph with the original features."""
        raise NotImplementedError

    def encoded(self, graph: Graph) -> Graph:
        """The graph as a method gets it."""
        if not is_large(graph.num_nodes):
            return graph.with_features(self(graph))
        # A large graph keeps the result, for as long as an encoding of this kind is the same.
        settings = [v for v in vars(self).values() if isinstance(v, int | float | str)]
        state = [value.numpy().tobytes() for value in self.state_dict().values()]
        kept: dict[Any, Graph] = graph.cached(("encoded", type(self).__qualname__), dict)
        if (key := (*settings[1:], *state)) not in kept:  # the first setting is ``training``
            kept.clear()
            deferred = self.by_rows and not sp.issparse(graph.matrix) and graph.members is None
            kept[key] = Deferred(graph, self) if deferred else graph.with_features(self(graph))
        return kept[key]

    def unfold(self, graph: Graph, weight: Any) -> tuple[Any, Any]:
        """X and W with X W = encoded features @ ``weight``, over the given features if it can."""
        return self(graph), weight
