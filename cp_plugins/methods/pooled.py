"""A network as one member of an ensemble. Epochs train it alone, and the ensemble then answers."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cp_plugins.candidates.base import for_candidates
from cp_plugins.ensemble.crossfit import Validation
from cp_plugins.ensemble.ensemble import Ensemble, Opinions
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.sampling import Roots
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import (
    Attribution,
    HeldOutPredictions,
    Method,
    Output,
    Parts,
    Role,
    Step,
    Terms,
    TrainingSplit,
    Wrapper,
)
from cp_plugins.nn.latest import Latest
from cp_plugins.registry.pooling import NETWORK

NETWORK_TITLE = "CP model"
"""The network's key in stored results."""


class Pooled(Wrapper):
    _validation: Validation

    def __init__(self, parts: Parts, network: Method, ensemble: Ensemble) -> None:
        super().__init__(parts)
        self.network = network
        self.ensemble = ensemble
        specs = parts.recipe.pooling.candidates
        self.titles = {NETWORK: NETWORK_TITLE} | {s.name: s.title or s.name for s in specs}
        self.task = parts.head or Head()
        self.classes = parts.classes
        self.seed = parts.seed
        self.one_graph = parts.one_graph
        self.reads_labels = parts.one_graph and parts.recipe.head.kind.takes_one
        self.steepest = network.steepest
        self._opinions = Latest()

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._opinions = Latest()
        return super().train(mode)

    def ready(self, step: Step) -> None:
        self.network.ready(step)

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        return self.network(graph, domain)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(()) if NETWORK in self.ensemble.without else self.network.losses(step)

    def domains(self, step: Step) -> list[Domain]:
        return [for_candidates(domain, self.task) for domain in step.domains()]

    def _role(self, domain: Role) -> Role:
        """On one graph, held-out rows stand for the target's, and so get CP's passes too."""
        return "target" if self.one_graph else domain

    def _of_network(self, graph: Graph, domain: Role) -> np.ndarray:
        return self.network.logits(graph, self._role(domain)).detach().cpu().numpy()

    def survey(self, split: TrainingSplit) -> None:
        self.network.survey(split)
        self._validation = self.ensemble.validate(
            self.domains(split.step), self.classes, split.folds, self.seed, split.progress
        )

    def trust(self, step: Step) -> float:
        """From 0 to 1: how far the graph suits the network."""
        return 0.0

    def conclude(self, split: TrainingSplit) -> HeldOutPredictions:
        step = split.step
        network = self._of_network(split.folds.first.graph or step.source, "source")
        validation = vars(self).pop("_validation")
        held = self.ensemble.fit(validation, network, self.domains(step)[0], self.trust(step))
        each = {
            self.titles[name]: (weight, self.task.labels_from(held.members[name]))
            for name, weight in self.ensemble.weights.items()
        }
        return HeldOutPredictions(held.pooled, each if self.ensemble.models else {})

    def opinions(self, graph: Graph, role: Role = "target") -> Opinions:
        def collect() -> Opinions:
            domain = for_candidates(Domain.seen(graph, role=self._role(role)), self.task)
            return self.ensemble.opinions(graph, domain, self._of_network(graph, role))

        return self._opinions(graph, collect, self._role(role))

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)
        self.ensemble.freeze(self.opinions(graph))

    def close_calls(self) -> np.ndarray | None:
        frozen = self.ensemble.adaptation
        return frozen.state.close_calls if frozen.fitted else None

    def pooled(self, graph: Graph, domain: Role) -> np.ndarray:
        return self.ensemble(self.opinions(graph, domain))

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        if not self.ensemble.blend.fitted or isinstance(nodes_of(graph), Roots):
            return self.network.logits(graph, domain)
        return torch.as_tensor(self.pooled(graph, domain), dtype=graph.dtype, device=graph.device)

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        blend, plain = self.ensemble.blend, graph.plainest
        seed = blend.before_smoothing(graph, node, seed)
        found = Attribution(blend.factors[0] * seed)
        pairs = zip(self.ensemble.models.items(), blend.factors[1:], strict=True)
        for (name, candidate), factor in pairs:
            if (slopes := candidate.slopes(plain, factor * seed)) is None:
                found.unexplained.append(self.titles[name])
            else:
                found.products.append((plain.matrix, *slopes))
        return found


def anchored(parts: Parts, network: Method) -> Pooled:
    """Any network on one graph, with the known labels as fixed points of the lower-level problem.

    Held-out labels say how much that solution counts, so misleading edges do no harm.
    """
    return Pooled(parts, network, Ensemble({}, one_graph=True, without=("offsets", "close-calls")))
