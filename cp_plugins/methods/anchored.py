"""Any network on one graph, with the known labels as fixed points of the lower-level problem."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cp_plugins.ensemble.one_graph import settled, weigh
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import HeldOutPredictions, Method, Parts, Role, TrainingSplit
from cp_plugins.methods.wrapping import Wrapping
from cp_plugins.nn.fitted import Fitted


@dataclass(frozen=True)
class Anchoring:
    prior: np.ndarray
    weights: np.ndarray
    """Of the network's logits, and of the solution with the labels fixed."""


class Anchored(Wrapping, Fitted):
    """Held-out labels say how much that solution counts, so misleading edges do no harm."""

    state: Anchoring
    reads_labels = True

    def __init__(self, parts: Parts, network: Method) -> None:
        super().__init__(parts, network)
        self.classes = parts.classes

    def _both(self, graph: Graph, domain: Domain, prior: np.ndarray) -> list[np.ndarray]:
        scores = self.network.logits(graph, "target").detach().cpu().numpy() - np.log(prior)
        return [scores, settled(scores, domain, prior)]

    def conclude(self, lesson: TrainingSplit) -> HeldOutPredictions | None:
        assert lesson.folds is not None
        if not lesson.folds.folds:
            return None
        source, fold = lesson.step.domains()[0], lesson.folds.folds[0]
        prior = prior_of(source.codes, self.classes)
        both = [
            s[fold.rows] for s in self._both(lesson.step.source, source.hiding(fold.hidden), prior)
        ]
        counts = lesson.folds.weights[fold.rows]
        weights = weigh(both, source.labels[fold.rows], counts, prior, [1, 0])[0]
        self.state = Anchoring(prior, weights)
        return HeldOutPredictions(np.tensordot(weights, both, 1) + np.log(prior), {})

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        if not self.fitted or isinstance(nodes_of(graph), Roots):
            return self.network.logits(graph, domain)
        prior = self.state.prior
        both = self._both(graph, Domain.seen(graph), prior)
        logits = np.tensordot(self.state.weights, both, 1) + np.log(prior)
        return torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)
