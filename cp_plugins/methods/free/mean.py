"""An ensemble: the mean of trained models' probabilities, with nothing left to learn."""

from collections.abc import Iterator

from cp_plugins.graph import Graph
from cp_plugins.methods.base import Output, Role, Step, Terms
from cp_plugins.methods.free.base import SourceFree


class Mean(SourceFree):
    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        logits = self.unadapted(graph)
        return Output(logits, logits)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(())
