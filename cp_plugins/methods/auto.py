"""The method ``auto``: a ``cp-plus`` network, pooled with the candidates that suit the head."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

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
from cp_plugins.graph.homophily import trust
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import Roots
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
    TrainingSplit,
)
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.nn.latest import Latest
from cp_plugins.registry.pooling import NETWORK

NETWORK_TITLE = "CP model"
"""The network's key in stored results."""
_FEWEST = 50  # rows that can show the class shares
_MANY_CHANGED = 0.1  # of the labels; a second sample of the same population changes far fewer


class Auto(Method):
    """Epochs train the network alone. Once they have concluded, ``logits`` are the ensemble's."""

    own_steps = True
    network: Any
    _validation: Validation

    def __init__(
        self, parts: Parts, shares: str, candidates: str = "", without: str = "", **network: Any
    ) -> None:
        """The recipe has resolved ``candidates`` and ``without`` into its ``pooling``."""
        super().__init__(parts)
        head, pooling = parts.recipe.head, parts.recipe.pooling
        if not head.exclusive and shares not in (ESTIMATE, SOURCE):
            raise ConfigError(f"the head {head.name} takes no shares: its labels overlap")
        self.native = parts.head is None
        if self.native:
            self.network = Plus(parts, shares=shares, **network)
        else:
            self.network = Headed(parts, partial(Plus, **network))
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
        self.titles = {NETWORK: NETWORK_TITLE} | {s.name: s.title or s.name for s in specs}
        self.task = parts.head or Head()
        self.estimates = head.exclusive
        self.gate = network["gate"]
        self.classes = parts.classes
        self.seed = parts.seed
        self._forget()

    def _forget(self) -> None:
        self._latest_network = Latest()
        self._latest_shifted = Latest()

    # The network's part: these serve the training loop.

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

    # The ensemble's part.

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
        return trust(step.source, step.labels, self.gate)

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
        members = {
            self.titles[name]: (weight, self.task.labels_from(held.members[name]))
            for name, weight in ensemble.weights.items()
        }
        return HeldOutPredictions(held.pooled, members)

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
        network = self._network_logits(graph, "target")
        return self.ensemble.posterior(network, Domain.of(graph.plainest), adaptation)

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(graph)
        if self.ensemble.exclusive:
            self.ensemble.adaptation.state = self._adaptation(graph)

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        ensemble = self.ensemble
        if not ensemble.stack.fitted or isinstance(graph, Roots):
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
        stack, plain = self.ensemble.stack, graph.plainest
        seed = stack.before_smoothing(graph, node, seed)
        network_factor, *factors = stack.factors
        found = Attribution(network_factor * seed)
        models = self.ensemble.candidates.models
        for (name, candidate), factor in zip(models.items(), factors, strict=True):
            if (slopes := candidate.slopes(plain, factor * seed)) is None:
                found.unexplained.append(self.titles[name])
            else:
                found.products.append((plain.matrix, *slopes))
        return found
