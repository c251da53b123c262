"""The contract of an encoding: new input features for any method, fitted before training."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from cp_plugins.graph import Graph


class Encoding(nn.Module):
    """What ``fit`` learns goes in buffers of a fixed shape, which are saved with the model.

    It works on the host, and stays there.
    """

    width: int
    """The number of features that ``forward`` returns."""

    def fit(self, graphs: Sequence[Graph]) -> None:
        """Learn from the source and, if there is one, the target. Neither has labels."""

    def forward(self, graph: Graph) -> Any:
        """A nodes × ``width`` NumPy or SciPy array, for any graph with the original features."""
        raise NotImplementedError

    def encoded(self, graph: Graph) -> Graph:
        """The graph as a method gets it."""
        return graph.with_features(self(graph))

    def unfold(self, graph: Graph, weight: Any) -> tuple[Any, Any]:
        """X and W with X W = encoded features @ ``weight``, over the given features if it can."""
        return self(graph), weight
