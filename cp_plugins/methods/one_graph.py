"""``auto`` on one graph: its network, pooled with candidates that also go by the known labels."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.ensemble.decision import tilted, tilts
from cp_plugins.ensemble.one_graph import OneGraphEnsemble, Scores, share_offsets
from cp_plugins.ensemble.stated import ESTIMATE
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import Attribution, HeldOutPredictions, Parts, Role, TrainingSplit
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.pooled import Pooled
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.latest import Latest
from cp_plugins.nn.softmax import log_softmax


@dataclass(frozen=True)
class Adaptation:
    offsets: np.ndarray
    """For the target's class shares."""
    tilts: np.ndarray


class OneGraphAuto(Pooled):
    reads_labels = True
    _validated: list[Scores]

    def __init__(self, parts: Parts, shares: str, **network: Any) -> None:
        if parts.head is None:
            super().__init__(parts, Plus(parts, **network))
        else:
            super().__init__(parts, Headed(parts, partial(Plus, **network)))
        self.estimates_shares = shares == ESTIMATE
        pooling = parts.recipe.pooling
        models = {spec.name: parts.candidate(spec) for spec in pooling.candidates}
        self.ensemble = OneGraphEnsemble(models, pooling.without)
        self.adaptation = Frozen(Adaptation)

    def _forget(self) -> None:
        self._latest = Latest()

    def survey(self, lesson: TrainingSplit) -> None:
        assert lesson.folds is not None
        source, target = lesson.step.domains()
        self._validated = self.ensemble.validate(
            source, target, self.classes, lesson.folds, lesson.progress
        )

    def _network_logits(self, graph: Graph) -> np.ndarray:
        """Held-out rows stand for the target's, and so get CP's passes too."""
        return self.network.logits(graph, "target").detach().cpu().numpy()

    def conclude(self, lesson: TrainingSplit) -> HeldOutPredictions:
        assert lesson.folds is not None
        network = self._network_logits(lesson.step.source)
        validated = vars(self).pop("_validated")
        pooled, members = self.ensemble.fit(
            validated, network, lesson.step.domains()[0], lesson.folds
        )
        return self.held_out_predictions(pooled, members)

    def _posterior(self, graph: Graph) -> np.ndarray:
        return self._latest(
            graph, lambda: self.ensemble(self._network_logits(graph), Domain.seen(graph))
        )

    def _adaptation(self, graph: Graph) -> Adaptation:
        log_p = self._posterior(graph)[~Domain.seen(graph).labelled]
        without = self.ensemble.without
        offsets = close_calls = np.zeros(self.classes)
        if len(log_p) and self.estimates_shares and "offsets" not in without:
            offsets = share_offsets(log_p, self.ensemble.state.prior)
        if len(log_p) and "close-calls" not in without:
            close_calls = tilts(log_softmax(log_p + offsets))
        return Adaptation(offsets, close_calls)

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)
        self.adaptation.state = self._adaptation(graph)

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        if not self.ensemble.fitted or isinstance(nodes_of(graph), Roots):
            return self.network.logits(graph, domain)
        adaptation = self.adaptation.or_else(lambda: self._adaptation(graph))
        log_p = log_softmax(self._posterior(graph) + adaptation.offsets)
        logits = tilted(log_p, adaptation.tilts)
        return torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        factors = self.ensemble.state.smoothing[0] * self.ensemble.state.weights
        return self.divided(graph, seed, factors, self.ensemble.models)
