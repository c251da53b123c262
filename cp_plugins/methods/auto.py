"""The method ``auto``: a ``cp-plus`` network, pooled with the candidates that suit the head."""

from functools import partial
from typing import Any

import numpy as np

from cp_plugins.ensemble.earlier import EarlierLabels
from cp_plugins.ensemble.ensemble import Ensemble
from cp_plugins.ensemble.estimate import ALL, Accuracy
from cp_plugins.ensemble.shifting import SharePolicy
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, stated_shares
from cp_plugins.findings import UNLIKE_TARGET, Finding
from cp_plugins.graph import Graph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.gate import Gate
from cp_plugins.methods.base import HeldOutPredictions, Method, Parts, Role, Step, TrainingSplit
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.pooled import Pooled

_FEWEST = 50  # rows that can show the class shares
_MANY_CHANGED = 0.1  # of the labels; a second sample of the same population changes far fewer


def _network(parts: Parts, shares: str, **params: Any) -> Method:
    """It trains for stated shares, and is told any estimated ones."""
    if parts.head is not None:
        return Headed(parts, partial(Plus, **params))
    return Plus(parts, shares=SOURCE if shares == ESTIMATE or parts.one_graph else shares, **params)


class Auto(Pooled):
    def __init__(
        self, parts: Parts, shares: str, candidates: str = "", without: str = "", **network: Any
    ) -> None:
        """The recipe has resolved ``candidates`` and ``without`` into its ``pooling``."""
        kind, pooling = parts.recipe.head.kind, parts.recipe.pooling
        own = _network(parts, shares, **network)
        specs = [
            spec
            for spec in pooling.candidates
            if kind.takes_one or spec in pooling.added or parts.classes <= (spec.most_labels or 1e9)
        ]
        self.native = parts.head is None
        stated = stated_shares(shares, parts.names)
        ensemble = Ensemble(
            {spec.name: parts.candidate(spec) for spec in specs},
            kind.label_type,
            parts.one_graph,
            SharePolicy(shares, stated, only_if_stated=not self.native),
            pooling.without,
        )
        super().__init__(parts, own, ensemble)
        self.estimates = ensemble.estimates
        self.gate = network["gate"]
        self.earlier = EarlierLabels()
        self.carries = (
            kind.numeric and not self.one_graph and "earlier-labels" not in pooling.without
        )

    def survey(self, split: TrainingSplit) -> None:
        """For nodes, the candidates' estimate of the class shares steers the network's training."""
        super().survey(split)
        steers = self.native and self.estimates and self.ensemble.shares.policy.mode == ESTIMATE
        if steers and split.step.target is not None:
            self.network.aim_at(self.ensemble.share_estimate(split.step.domains()[1]))

    def trust(self, step: Step) -> float:
        if not self.ensemble.form.head_start:
            return 0.0
        if not self.native and (self.network.read_out.on_nodes or not self.estimates):
            step = self.network.on_nodes(step)
        return Gate.of(step.source, step.labels).trust(self.gate)

    def conclude(self, split: TrainingSplit) -> HeldOutPredictions:
        step, ensemble = split.step, self.ensemble
        if self.estimates and step.target is not None:
            source, target = step.domains()
            shares = self.network.expected_shares(step.source)
            shares = ensemble.prior if shares is None else shares
            ensemble.shares.remember(source, target, ensemble.share_estimate(target), shares)
        held = super().conclude(split)
        if (
            self.carries
            and step.target is not None
            and identity.share_ids(step.source, step.target)
        ):
            then, now = (self.pooled(graph, "target")[:, 0] for graph in (step.source, step.target))
            source, target = self.domains(step)
            self.earlier.fit(source, then, target, now)
        return held

    def pooled(self, graph: Graph, domain: Role) -> np.ndarray:
        logits = super().pooled(graph, domain)
        return self.earlier(graph, logits) if domain == "target" else logits

    def expected_shares(self, graph: Graph) -> np.ndarray | None:
        if not self.estimates:
            return None
        return self.ensemble.expected_shares(Domain.of(graph.plainest), graph)

    def estimate(
        self, graph: Graph, logits: np.ndarray, rows: Any = ALL
    ) -> tuple[Accuracy | None, np.ndarray]:
        return self.ensemble.estimate(self.opinions(graph), logits.argmax(1), rows)

    def check(self, graph: Graph) -> list[str]:
        if count := len(self.earlier.rows(graph)[1]):
            text = (
                f"{count:,} rows have an earlier label in the source, by their ids, and it "
                "corrects their predictions. Held-out labels cannot show what that gains"
            )
            return [Finding(text, "earlier-labels", "note", rows=count)]
        ensemble = self.ensemble
        if not (self.estimates and ensemble.adaptation.fitted) or graph.num_nodes < _FEWEST:
            return []
        opinions = self.opinions(graph)
        frozen = ensemble.posterior(opinions, ensemble.adaptation.state)
        changed = float((frozen.argmax(1) != ensemble.shifted(opinions)[0].argmax(1)).mean())
        if changed < _MANY_CHANGED:
            return []
        text = (
            "this graph differs from the target that the model was fitted to: adapting again would "
            f"change {changed:.0%} of the labels. Pass --adapt, unless it is a part of that one"
        )
        return [Finding(text, UNLIKE_TARGET, changed=changed)]
