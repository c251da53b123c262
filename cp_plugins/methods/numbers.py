"""``auto`` for numbers, on one graph or two."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.candidates.base import for_candidates
from cp_plugins.ensemble.folds import Fold
from cp_plugins.ensemble.numbers import EarlierLabels, NumberEnsemble, Scores
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import Attribution, HeldOutPredictions, Parts, Role, TrainingSplit
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.pooled import Pooled
from cp_plugins.nn.latest import Latest
from cp_plugins.registry.pooling import NETWORK


def _first_fold(lesson: TrainingSplit) -> Fold:
    if lesson.folds and lesson.folds.folds:
        return lesson.folds.folds[0]
    return Fold(lesson.held_out, lesson.held_out)


class NumberAuto(Pooled):
    _validated: tuple[Scores, np.ndarray]

    def __init__(self, parts: Parts, **network: Any) -> None:
        super().__init__(parts, Headed(parts, partial(Plus, **network)))
        pooling = parts.recipe.pooling
        models = {spec.name: parts.candidate(spec) for spec in pooling.candidates}
        self.ensemble = NumberEnsemble(models, pooling.without)
        self.earlier = EarlierLabels()
        self.reads_labels = parts.one_graph

    def _forget(self) -> None:
        self._latest = Latest()

    def _domains(self, lesson: TrainingSplit) -> list[Domain]:
        return [for_candidates(domain, self.task) for domain in lesson.step.domains()]

    def survey(self, lesson: TrainingSplit) -> None:
        self._validated = self.ensemble.validate(
            self._domains(lesson), _first_fold(lesson), self.reads_labels, lesson.progress
        )

    def _of_network(self, graph: Graph, domain: Role) -> np.ndarray:
        role: Role = "target" if self.reads_labels else domain
        return self.network.logits(graph, role).detach().cpu().numpy()[:, 0]

    def conclude(self, lesson: TrainingSplit) -> HeldOutPredictions:
        step, held = lesson.step, lesson.held_out
        source, *others = self._domains(lesson)
        scores, nearby = vars(self).pop("_validated")
        scores = {NETWORK: self._of_network(step.source, "source"), **scores}
        counts = lesson.folds.weights[held] if lesson.folds else np.ones(len(held))
        pooled = self.ensemble.fit(scores, nearby, source.labels, held, counts)
        named = not identity.are_numbered(step.source)
        if named and step.target is not None and not self.reads_labels:
            self._remember_entities(source, step.source, others[0], step.target)
        members = {name: own[held, None] for name, own in scores.items()}
        return self.held_out_predictions(pooled[held, None], members)

    def _remember_entities(
        self, source: Domain, before: Graph, target: Domain, after: Graph
    ) -> None:
        shared = np.isin(identity.row_keys(after), identity.row_keys(before)).any()
        if shared and "earlier-labels" not in self.ensemble.without:
            self.earlier.fit(
                source, self._pooled(before, "target"), target, self._pooled(after, "target")
            )

    def _pooled(self, graph: Graph, domain: Role) -> np.ndarray:
        seen = for_candidates(Domain.seen(graph), self.task)
        return self.ensemble(self._of_network(graph, domain), seen)

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        if not self.ensemble.fitted or isinstance(nodes_of(graph), Roots):
            return self.network.logits(graph, domain)
        values = self._latest(graph, lambda: self._pooled(graph, domain), domain)
        if domain == "target":
            values = self.earlier(graph, values)
        return torch.as_tensor(values[:, None], dtype=graph.dtype, device=graph.device)

    def check(self, graph: Graph) -> list[str]:
        if not (count := len(self.earlier.rows(graph)[1])):
            return []
        text = (
            f"{count:,} rows have an earlier label in the source, by their ids, and it corrects "
            "their predictions. Held-out labels cannot show what that gains"
        )
        return [Finding(text, "earlier-labels", "note", rows=count)]

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        return self.divided(graph, seed, self.ensemble.state.weights, self.ensemble.models)
