"""The base of a method that trains another's network, and then answers in its own way."""

from collections.abc import Iterator
from typing import Any

from cp_plugins.graph import Graph
from cp_plugins.methods.base import Alignments, Method, Output, Parts, Role, Step, Terms


class Wrapping(Method):
    own_steps = False

    def __init__(self, parts: Parts, network: Method) -> None:
        super().__init__(parts)
        self.network: Any = network
        self.steepest = network.steepest

    @property
    def align(self) -> Alignments:  # type: ignore[override]
        return self.network.align

    @property
    def walked(self) -> bool:  # type: ignore[override]
        return self.network.walked

    @property
    def backbone(self) -> Any:
        return self.network.backbone

    def ready(self, step: Step) -> None:
        self.network.ready(step)

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        return self.network(graph, domain)

    def losses(self, step: Step) -> Iterator[Terms]:
        return self.network.losses(step)
