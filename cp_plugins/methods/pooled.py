"""What the forms of ``auto`` share: epochs train a network alone, and an ensemble then answers."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from cp_plugins.candidates.base import Candidate
from cp_plugins.graph import Graph
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import (
    Alignments,
    Attribution,
    HeldOutPredictions,
    Method,
    Output,
    Parts,
    Role,
    Step,
    Terms,
)
from cp_plugins.registry.pooling import NETWORK

NETWORK_TITLE = "CP model"
"""The network's key in stored results."""


class Pooled(Method):
    network: Any
    ensemble: Any

    def __init__(self, parts: Parts, network: Method) -> None:
        super().__init__(parts)
        self.network = network
        specs = parts.recipe.pooling.candidates
        self.titles = {NETWORK: NETWORK_TITLE} | {s.name: s.title or s.name for s in specs}
        self.task = parts.head or Head()
        self.classes = parts.classes
        self._forget()

    def _forget(self) -> None:
        """Drop whatever was remembered of the network's outputs."""

    @property
    def align(self) -> Alignments:  # type: ignore[override]
        return self.network.align

    @property
    def walked(self) -> bool:  # type: ignore[override]
        return self.network.walked

    @property
    def backbone(self) -> Any:
        return self.network.backbone

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._forget()
        return super().train(mode)

    def ready(self, step: Step) -> None:
        self.network.ready(step)

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        return self.network(graph, domain)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(()) if NETWORK in self.ensemble.without else self.network.losses(step)

    def held_out_predictions(
        self, pooled: np.ndarray, members: Mapping[str, np.ndarray]
    ) -> HeldOutPredictions:
        each = {
            self.titles[name]: (weight, self.task.labels_from(members[name]))
            for name, weight in self.ensemble.weights.items()
        }
        return HeldOutPredictions(pooled, each)

    def divided(
        self, graph: Graph, seed: np.ndarray, factors: np.ndarray, models: Mapping[str, Candidate]
    ) -> Attribution:
        """``factors`` multiply the scores of the network, and of each of the ``models``."""
        plain = graph.plainest
        found = Attribution(factors[0] * seed)
        for (name, candidate), factor in zip(models.items(), factors[1:], strict=True):
            if (slopes := candidate.slopes(plain, factor * seed)) is None:
                found.unexplained.append(self.titles[name])
            else:
                found.products.append((plain.matrix, *slopes))
        return found
