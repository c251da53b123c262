"""Cascaded propagation: solve the lower-level problem again, anchored at its own solution."""

from torch import Tensor, nn

from cp_plugins.backbones.base import Backbone, FromPyG
from cp_plugins.graph import Graph
from cp_plugins.registry.builtin import cp_transforms, defaults

_DEFAULT = defaults(cp_transforms(), "cascade")


class Cascade(Backbone):
    """Eq. 8 for any backbone, which gives Eqs. 12, 13 and 16. All passes share its parameters.

    Args:
        inner: A ``Backbone``, or one of PyG's layers.
        passes: How often it is applied after the first time.
    """

    def __init__(self, inner: nn.Module, passes: int = _DEFAULT.passes) -> None:
        super().__init__()
        inner = inner if isinstance(inner, Backbone) else FromPyG(inner)
        self.inner, self.passes, self.linear = inner, passes, inner.linear

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.solve(x, graph)[0]

    def solve(self, x: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        for _ in range(self.passes):
            x = self.inner(x, graph)
        return self.inner.solve(x, graph)

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        return self.inner.energy(h, anchor, graph)

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        kept, brief = self.inner.memory(graph, width)
        return (self.passes + 1) * kept, brief
