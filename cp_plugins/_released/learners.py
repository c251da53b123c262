"""``Side`` and ``Learner``, which are now ``Domain`` and ``Candidate``."""

# mypy: disable-error-code="override, arg-type, misc"

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cp_plugins._released.kept import Kept
from cp_plugins.candidates import base, logistic, subtrees, trees
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.step import Step
from cp_plugins.heads.base import Head
from cp_plugins.methods.single import Single


@dataclass(frozen=True)
class Side:
    """It also has what candidates ask of a ``Domain``."""

    graph: Graph
    labels: np.ndarray
    weight: float | np.ndarray = 1.0

    @classmethod
    def of(cls, domain: Domain) -> "Side":
        return cls(domain.graph, domain.codes, domain.weight)

    @property
    def domain(self) -> Domain:
        return Domain.of(self.graph, self.labels, weight=self.weight)

    @property
    def codes(self) -> np.ndarray:
        return self.labels

    @property
    def labelled(self) -> np.ndarray:
        return labelled(self.labels)

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.labelled)

    training_rows = rows

    @property
    def weights(self) -> np.ndarray:
        return self.domain.weights

    def on(self, graph: Graph) -> "Side":
        return replace(self, graph=graph)

    def hiding(self, rows: np.ndarray) -> "Side":
        return Side.of(self.domain.hiding(rows))

    def sampled(self, neighbours: bool = True) -> "Side":
        return Side.of(self.domain.sampled(neighbours))


def sides_of(step: Step) -> list[Side]:
    source, *others = step.domains()
    return [Side.of(domain) for domain in (source, *others * (step.known is not None))]


class Learner(Kept, base.Candidate):
    def fit(self, sides: Sequence[Side], classes: int) -> None:
        raise NotImplementedError

    def forward(self, graph: Graph) -> np.ndarray:
        raise NotImplementedError

    def score(self, domain: Domain) -> np.ndarray:
        return self(domain.graph)


class _AsLearner(base.Candidate):
    """Comes before a candidate's class."""

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        super().fit(sides, classes)

    def forward(self, graph: Graph) -> np.ndarray:
        return self.score(Domain.of(graph))


class PerLabel(_AsLearner, base.PerLabel):
    def __init__(self, learner: Any, labels: int) -> None:
        super().__init__(learner, labels)


class Logistic(_AsLearner, logistic.Logistic):
    pass


class Trees(_AsLearner, trees.Trees):
    def grow(self, sides: Sequence[Side]) -> Any:
        model, inputs = self.grown(sides)
        if not self.fitted:  # table needs this much
            self.state = inputs  # type: ignore[assignment]
        return model


class Subtrees(_AsLearner, subtrees.Subtrees):
    pass


def regression(rounds: int, counts: str) -> Subtrees:
    return Subtrees(subtrees.regression(rounds, counts).inner, rounds, counts)


class Simple(Single):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "task"):
            self.task = Head()

    def prepare(self, step: Step) -> None:
        self.learner.fit(sides_of(step), self.classes)
