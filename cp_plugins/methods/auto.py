"""The method ``auto``: a ``cp-plus`` network, pooled with the candidates that suit the head."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.ensemble.decision import tilted, tilts
from cp_plugins.ensemble.ensemble import Adaptation, Ensemble, SharePolicy
from cp_plugins.ensemble.estimate import ALL, Accuracy
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, stated_shares
from cp_plugins.ensemble.validation import Validation
from cp_plugins.errors import ConfigError
from cp_plugins.findings import UNLIKE_TARGET, Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.gate import Gate
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import (
    Attribution,
    HeldOutPredictions,
    Method,
    Parts,
    Role,
    Step,
    TrainingSplit,
)
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.numbers import NumberAuto
from cp_plugins.methods.one_graph import OneGraphAuto
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.pooled import Pooled
from cp_plugins.nn.latest import Latest

_FEWEST = 50  # rows that can show the class shares
_MANY_CHANGED = 0.1  # of the labels; a second sample of the same population changes far fewer


class Auto(Pooled):
    """Epochs train the network alone. Once they have concluded, ``logits`` are the ensemble's."""

    _validation: Validation

    def __init__(
        self, parts: Parts, shares: str, candidates: str = "", without: str = "", **network: Any
    ) -> None:
        """The recipe has resolved ``candidates`` and ``without`` into its ``pooling``."""
        head, pooling = parts.recipe.head, parts.recipe.pooling
        if not head.exclusive and shares not in (ESTIMATE, SOURCE):
            raise ConfigError(f"the head {head.name} takes no shares: its labels overlap")
        if parts.head is None:
            super().__init__(parts, Plus(parts, shares=shares, **network))
        else:
            super().__init__(parts, Headed(parts, partial(Plus, **network)))
        self.native = parts.head is None
        specs = [
            spec
            for spec in pooling.candidates
            if head.exclusive
            or spec in pooling.added
            or parts.classes <= (spec.most_labels or np.inf)
        ]
        self.ensemble = Ensemble(
            {spec.name: parts.candidate(spec) for spec in specs},
            head.exclusive,
            SharePolicy(shares, stated_shares(shares, parts.names), only_if_stated=not self.native),
            pooling.without,
        )
        self.estimates = head.exclusive
        self.gate = network["gate"]
        self.seed = parts.seed

    def _forget(self) -> None:
        self._latest_network = Latest()
        self._latest_shifted = Latest()
        self._latest_posterior = Latest()

    def survey(self, lesson: TrainingSplit) -> None:
        """For nodes, the candidates' estimate of the class shares steers the network's training."""
        domains, candidates = lesson.step.domains(), self.ensemble.candidates
        self._validation = candidates.fit(
            domains, self.classes, lesson.held_out, self.seed, lesson.progress
        )
        if self.native and self.ensemble.policy.mode == ESTIMATE and domains[1:]:
            self.network.aim_at(candidates.opinions(domains[1]).estimate)

    def suited(self, step: Step) -> float:
        """From 0 to 1: how far the graph suits the network."""
        if not self.native and (self.network.read_out.on_nodes or not self.ensemble.exclusive):
            step = self.network.on_nodes(step)
        return Gate.of(step.source, step.labels).trust(self.gate)

    def _network_logits(self, graph: Graph, domain: Role) -> np.ndarray:
        def build() -> np.ndarray:
            logits = self.network.logits(graph, domain).detach().cpu().numpy()
            return logits.astype(float) if self.ensemble.exclusive else logits

        # A run asks several times.
        return self._latest_network(graph, build, domain) if is_large(graph.num_nodes) else build()

    def conclude(self, lesson: TrainingSplit) -> HeldOutPredictions:
        step, ensemble = lesson.step, self.ensemble
        domains = step.domains()
        if ensemble.exclusive:
            digest = None if step.target is None else step.target.digest
            trained_for = self.network.expected_shares(step.source)
            ensemble.remember_target(domains, trained_for, digest)
        held = ensemble.fit(
            vars(self).pop("_validation"),
            self._network_logits(step.source, "source"),
            domains[0],
            lesson.held_out,
            self.suited(step),
        )
        return self.held_out_predictions(held.pooled, held.members)

    def expected_shares(self, graph: Graph) -> np.ndarray | None:
        if not self.ensemble.exclusive:
            return None
        return self.ensemble.expected_shares(Domain.of(graph.plainest), graph.digest)

    def _shifted(self, graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log probabilities under the graph's own class shares, their offsets, and the shares."""

        def build() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            domain = Domain.of(graph.plainest)
            shares = self.ensemble.expected_shares(domain, graph.digest)
            network = self._network_logits(graph, "target")
            return *self.ensemble.shifted(network, domain, shares), shares

        return self._latest_shifted(graph, build) if is_large(graph.num_nodes) else build()

    def _adaptation(self, graph: Graph) -> Adaptation:
        log_p, offsets, shares = self._shifted(graph)
        return self.ensemble.adapt(log_p, offsets, Domain.of(graph.plainest), shares)

    def _posterior(self, graph: Graph, adaptation: Adaptation) -> np.ndarray:
        def build() -> np.ndarray:
            network = self._network_logits(graph, "target")
            return self.ensemble.posterior(network, Domain.of(graph.plainest), adaptation)

        case = adaptation.shares.tobytes(), adaptation.offsets.tobytes()
        return self._latest_posterior(graph, build, case) if is_large(graph.num_nodes) else build()

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)
        if self.ensemble.exclusive:
            self.ensemble.adaptation.state = self._adaptation(graph)

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        ensemble = self.ensemble
        if not ensemble.stack.fitted or isinstance(nodes_of(graph), Roots):
            return self.network.logits(graph, domain)
        if ensemble.exclusive and domain == "target":
            adaptation = ensemble.adaptation.or_else(lambda: self._adaptation(graph))
            logits = adaptation.decide(self._posterior(graph, adaptation))
        else:
            network = self._network_logits(graph, domain)
            logits = ensemble.pooled(network, Domain.of(graph.plainest, role=domain))
            if ensemble.exclusive:
                frozen = ensemble.adaptation
                logits = tilted(logits, frozen.state.tilts if frozen.fitted else tilts(logits))
        return torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)

    def estimate(
        self, graph: Graph, logits: np.ndarray, rows: Any = ALL
    ) -> tuple[Accuracy | None, np.ndarray]:
        """The judge is the ensemble as it would be if it adapted to this very graph."""
        log_p, _, shares = self._shifted(graph)
        domain = Domain.of(graph.plainest)
        return self.ensemble.estimate(domain, log_p, logits.argmax(1), shares, rows), shares

    def check(self, graph: Graph) -> list[str]:
        if not self.ensemble.adaptation.fitted or graph.num_nodes < _FEWEST:
            return []
        frozen = self._posterior(graph, self.ensemble.adaptation.state)
        changed = float((frozen.argmax(1) != self._shifted(graph)[0].argmax(1)).mean())
        if changed < _MANY_CHANGED:
            return []
        text = (
            "this graph differs from the target that the model was fitted to: adapting again would "
            f"change {changed:.0%} of the labels. Pass --adapt, unless it is a part of that one"
        )
        return [Finding(text, UNLIKE_TARGET, changed=changed)]

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        stack = self.ensemble.stack
        seed = stack.before_smoothing(graph, node, seed)
        return self.divided(graph, seed, stack.factors, self.ensemble.candidates.models)


def build(
    parts: Parts, shares: str, candidates: str = "", without: str = "", **network: Any
) -> Method:
    """The form that suits the graphs. Several labels a row have only the one."""
    if parts.recipe.head.numeric:
        return NumberAuto(parts, **network)
    if parts.one_graph and parts.recipe.head.exclusive:
        return OneGraphAuto(parts, shares, **network)
    return Auto(parts, shares, **network)
