"""One candidate as a whole method, which is how the simple baselines run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cp_plugins.candidates import subtrees
from cp_plugins.candidates.base import Candidate, PerLabel, for_candidates
from cp_plugins.candidates.logistic import Logistic
from cp_plugins.candidates.ridge import Ridge
from cp_plugins.candidates.trees import RECIPES, Trees
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import Attribution, Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.latest import Latest


class Single(Method):
    """It is fitted at once, so its epochs do nothing."""

    def __init__(self, parts: Parts, learner: Candidate) -> None:
        super().__init__(parts)
        self.task = parts.head or Head()
        self.learner = (
            learner if parts.recipe.head.kind.takes_one else PerLabel(learner, parts.classes)
        )
        self.classes = parts.classes
        self.reads_labels = parts.recipe.head.kind.takes_one
        self.align = parts.alignments(1)

    @cached_property
    def _scores(self) -> Latest:
        """Validation, the estimate and the prediction all ask, and many trees take minutes."""
        return Latest(2)

    def prepare(self, step: Step) -> None:
        self._scores = Latest(2)
        source, *others = (for_candidates(domain, self.task) for domain in step.domains())
        seen = [domain for domain in others if self.learner.adapts or domain.labelled.any()]
        self.learner.fit([source, *seen], self.classes)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(())

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        seen = graph if self.reads_labels else graph.seeing(None)
        logits = self._scores(
            seen, lambda: self.learner.score(for_candidates(Domain.seen(seen), self.task))
        )
        placed = torch.tensor(logits, dtype=graph.dtype, device=graph.device)
        return Output(placed, placed)

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        slopes = self.learner.slopes(graph.plainest, seed)
        return Attribution(None, [] if slopes is None else [(graph.plainest.matrix, *slopes)])


def logistic(parts: Parts, neighbours: bool) -> Single:
    return Single(parts, Logistic(neighbours, degree=neighbours))


def ridge(parts: Parts) -> Single:
    return Single(parts, Ridge(neighbours=False))


def trees(parts: Parts, rounds: int, leaves: int) -> Single:
    return Single(
        parts, Trees(replace(RECIPES["trees"], rounds=rounds, leaves=(leaves, leaves)), parts.seed)
    )


def weisfeiler_lehman(parts: Parts, rounds: int, counts: str) -> Single:
    return Single(parts, subtrees.regression(rounds, counts))
