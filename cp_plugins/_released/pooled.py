"""The mixin that pooled a network with a ``Panel``. ``methods.auto`` has replaced it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cp_plugins._released.ensemble import Jury, Panel, decide, tempered
from cp_plugins._released.kept import Kept
from cp_plugins._released.learners import Learner
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, completed
from cp_plugins.ensemble.validation import Validation, centred
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import class_shares
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import HeldOutPredictions, Method, Role, Step, TrainingSplit
from cp_plugins.nn.latest import Latest

NETWORK = "CP model"


class Pooled(Method):
    """Comes before a network's class. Once training has concluded, ``logits`` are the pool's."""

    estimates = True
    mode: str
    stated: np.ndarray | None
    wanted: np.ndarray | None = None
    _trial: Validation

    def seat(self, models: Mapping[str, Learner]) -> None:
        self.jury = Jury(Panel(models))
        self._posterior, self.told = Latest(), Kept()
        """What training knew of the target: its fingerprint, and the shares that it assumed."""

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._posterior = Latest()
        return super().train(mode)

    def suited(self, step: Step) -> float:
        """From 0 to 1: how far the graph suits the network."""
        raise NotImplementedError

    def move(self, graph: Graph) -> float:
        """How far this graph's scores are moved to have its class shares."""
        return self.jury.panel(graph).estimate.firmness if self.mode == ESTIMATE else 1

    def _network(self, graph: Graph, domain: Role) -> np.ndarray:
        logits = super().logits(graph, domain).detach().cpu().numpy()
        return centred(logits.astype(float), self.told.kept["shares"])

    def conclude(self, lesson: TrainingSplit) -> HeldOutPredictions:
        step, held, prior, pool = (
            lesson.step,
            lesson.held_out,
            self.jury.panel.prior,
            self.jury.pool,
        )
        trial, labels = vars(self).pop("_trial"), step.labels.cpu().numpy()
        self.told.kept = {"shares": prior if self.wanted is None else self.wanted}
        if step.target is not None:
            self.told.kept["target"] = step.target.digest
        if step.known is not None:
            novel = class_shares(labels, len(prior)) == 0
            self.told.kept["novel"] = novel * class_shares(step.known, len(prior))
        network = self._network(step.source, "source")
        suited = self.suited(step)
        pooled = pool.fit(trial, network, step.source, labels, held, prior, suited)
        logits = pooled[held] + np.log(prior)
        self.jury.calibrate(trial, held, pooled, logits.argmax(1), labels[held])
        weights = pool.kept["weights"] / (pool.kept["weights"].sum() or 1)
        scores = {NETWORK: network, **trial.scores}
        candidates = {
            name: (float(weight), (values[held] + np.log(prior)).argmax(1))
            for (name, values), weight in zip(scores.items(), weights, strict=True)
        }
        return HeldOutPredictions(logits, candidates)

    def expected_shares(self, graph: Graph) -> np.ndarray:
        """Stated shares, and those of new classes, hold for the target alone."""
        panel, told = self.jury.panel, self.told.kept
        is_target = np.array_equal(told.get("target", ()), graph.digest)
        if self.stated is not None and is_target:
            return completed(self.stated, panel.prior)
        shares = panel.prior if self.mode == SOURCE else panel(graph).estimate.shares
        novel = told["novel"] if "novel" in told and is_target else 0 * shares
        return completed(np.where(novel > 0, novel, np.nan), shares)

    def posterior(self, graph: Graph, domain: Role = "target") -> np.ndarray:
        """The pool's log probabilities, before close calls are decided."""
        if domain == "target" and is_large(graph.num_nodes):
            return self._posterior(graph, lambda: self._pooled(graph, domain))
        return self._pooled(graph, domain)

    def _pooled(self, graph: Graph, domain: Role) -> np.ndarray:
        network, panel, pool = self._network(graph, domain), self.jury.panel, self.jury.pool
        if domain == "source":
            return pool(network, panel.scores(graph), graph, panel.prior, move=0)
        shares = self.expected_shares(graph)
        return pool(network, panel(graph).scores, graph, shares, self.move(graph))

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        if not self.jury.pool.kept or isinstance(graph, Roots):
            return super().logits(graph, domain)
        log_p = self.posterior(graph, domain)
        logits = decide(log_p)
        if domain == "target":
            accuracy = self.jury.accuracy(
                graph, log_p, logits.argmax(1), self.expected_shares(graph)
            )
            logits = tempered(logits, accuracy.estimate) if accuracy else logits
        return torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)

    def estimate(self, graph: Graph, logits: np.ndarray, rows: Any = None) -> Any:
        shares = self.expected_shares(graph)
        return self.jury.accuracy(graph, self.posterior(graph), logits.argmax(1), shares), shares
