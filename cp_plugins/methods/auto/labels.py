"""``auto`` for nodes with several labels: one weighted sum of log odds for all of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from torch import Tensor, nn

from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import trust
from cp_plugins.graph.labels import UNLABELLED
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.auto.pool import stack
from cp_plugins.methods.auto.pooled import NETWORK
from cp_plugins.methods.base import Domain, Lesson, Method, Parts, Verdict
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.shares.panel import learners
from cp_plugins.methods.simple.base import PerLabel, sides_of
from cp_plugins.nn.kept import Kept

_TREES_UP_TO, _CAUTION = 30, 0.003  # labels, each of which takes a forest


class AutoLabels(Headed):
    def __init__(self, parts: Parts, build: Callable[[Parts], Method], gate: float) -> None:
        super().__init__(parts, build)
        models = learners(parts.seed, trees=parts.classes <= _TREES_UP_TO)
        self.panel: Any = nn.ModuleDict({k: PerLabel(v, parts.classes) for k, v in models.items()})
        self.pool, self.gate = Kept(), gate

    def _odds(self, graph: Graph, domain: Domain) -> np.ndarray:
        network = super().logits(graph, domain).detach().cpu().numpy()
        return np.array([network, *(model(graph.origin or graph) for model in self.panel.values())])

    def conclude(self, lesson: Lesson) -> Verdict:
        step, held, (source,) = lesson.step, lesson.held_out, sides_of(lesson.step)
        hidden = source.labels.copy()
        hidden[held] = UNLABELLED
        for model in self.panel.values():
            model.fit([replace(source, labels=hidden)], 2)
        odds, nodes = self._odds(step.source, "source")[:, held], self.on_nodes(step)
        suited = trust(nodes.source, nodes.labels, self.gate)
        start = (1 - suited) / len(odds) + suited * np.eye(len(odds))[0]
        scores = [np.outer(values, [-0.5, 0.5]) for values in odds]
        caution = _CAUTION + suited / (1.01 - suited) / 10  # as in Pool, and for its reason
        weights = stack(scores, source.labels[held].ravel(), np.full(2, 0.5), start, caution)
        for done, model in enumerate(self.panel.values(), 1):
            model.fit([source], 2)
            lesson.progress(done, len(self.panel))
        self.pool.kept = {"weights": weights}
        named = zip([NETWORK, *self.panel], weights / (weights.sum() or 1), odds, strict=True)
        candidates = {name: (float(w), self.task.decode(expit(x))) for name, w, x in named}
        return Verdict(np.tensordot(weights, odds, 1), candidates)

    def logits(self, graph: Graph, domain: Domain) -> Tensor:
        if not self.pool.kept or isinstance(graph, Roots):
            return super().logits(graph, domain)
        return graph.place(np.tensordot(self.pool.kept["weights"], self._odds(graph, domain), 1))
