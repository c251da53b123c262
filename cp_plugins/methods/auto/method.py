"""The method ``auto``: ``cp-plus`` and a panel of simple models, pooled."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import trust
from cp_plugins.methods.auto.decision import decide
from cp_plugins.methods.auto.pool import Pool
from cp_plugins.methods.base import Domain, Lesson, Parts, Verdict
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.shares.panel import Panel, centred, learners
from cp_plugins.methods.shares.stated import SOURCE, completed

NETWORK = "network"


class Auto(Plus):
    """It trains as ``cp-plus`` does. Once that has concluded, ``logits`` are the pool's."""

    def __init__(self, parts: Parts, **network: Any) -> None:
        super().__init__(parts, **network)
        self.panel, self.pool = Panel(learners(parts.seed)), Pool()

    def survey(self, lesson: Lesson) -> None:
        self._trial = self.consult(self.panel, lesson)

    def _network(self, graph: Graph, domain: Domain, shares: np.ndarray) -> np.ndarray:
        return centred(super().logits(graph, domain).detach().cpu().numpy().astype(float), shares)

    def conclude(self, lesson: Lesson) -> Verdict:
        step, held, prior = lesson.step, lesson.held_out, self.panel.prior
        trial, labels = vars(self).pop("_trial"), step.labels.cpu().numpy()
        network = self._network(step.source, "source", self.trained_shares(prior))
        suited = trust(step.source, step.labels, self.gate)
        pooled = self.pool.fit(trial, network, step.source, labels, held, prior, suited)
        if step.target is not None and self.stated is not None:
            self.pool.kept["target"] = step.target.digest
        if self.wanted is not None:
            self.pool.kept["wanted"] = self.wanted
        weights = self.pool.kept["weights"] / (self.pool.kept["weights"].sum() or 1)
        scores = {NETWORK: network, **trial.scores}
        candidates = {
            name: (float(weight), (values[held] + np.log(prior)).argmax(1))
            for (name, values), weight in zip(scores.items(), weights, strict=True)
        }
        return Verdict(pooled[held] + np.log(prior), candidates)

    def expected_shares(self, graph: Graph) -> np.ndarray:
        if self.stated is not None and np.array_equal(
            self.pool.kept.get("target", ()), graph.digest
        ):
            return completed(self.stated, self.panel.prior)
        return self.panel.prior if self.mode == SOURCE else self.panel(graph).estimate.shares

    def posterior(self, graph: Graph, domain: Domain) -> np.ndarray:
        """Calibrated log probabilities, before close calls are decided."""
        self.wanted, prior = self.pool.kept.get("wanted"), self.panel.prior
        network = self._network(graph, domain, self.trained_shares(prior))
        if domain == "source":
            return self.pool(network, self.panel.scores(graph), graph, prior, move=False)
        return self.pool(
            network, self.panel(graph).scores, graph, self.expected_shares(graph), move=True
        )

    def logits(self, graph: Graph, domain: Domain) -> Tensor:
        if not self.pool.kept:
            return super().logits(graph, domain)
        logits = decide(self.posterior(graph, domain))
        return torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)
