"""The ensemble: it validates candidates, weighs them with a network, and answers for all."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import nn

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.blend import Blend
from cp_plugins.ensemble.crossfit import Scores, Tick, Validation, cross_fit
from cp_plugins.ensemble.decision import inverse_temperature, tilted, tilts
from cp_plugins.ensemble.estimate import ALL, Accuracy, AccuracyEstimator, agreement
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.offsets import reliability
from cp_plugins.ensemble.scales import LogOdds, LogProbabilities, Scale, Values
from cp_plugins.ensemble.shares import ShareEstimate
from cp_plugins.ensemble.shifting import MixtureShares, SharePolicy, debiased, expected_offsets
from cp_plugins.ensemble.smoothing import FIXED_LABELS, NEIGHBOURS, RESIDUALS, Smoothing
from cp_plugins.ensemble.stated import ESTIMATE
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.latest import Latest
from cp_plugins.nn.softmax import log_softmax, softmax
from cp_plugins.registry.pooling import NETWORK


@dataclass(frozen=True)
class Form:
    """All in which the ensemble differs by the type of label, and by one graph or two."""

    scale: Scale
    smoothing: Smoothing | None = None
    head_start: bool = False
    """Whether a network that suits the graph starts ahead."""
    shares: str | None = None
    """How class shares are found: from a ``mixture`` of scores, or as the blend ``expected``."""


FORMS = {
    ("class", False): Form(LogProbabilities(), NEIGHBOURS, True, "mixture"),
    ("class", True): Form(LogProbabilities(), FIXED_LABELS, shares="expected"),
    ("labels", False): Form(LogOdds(), head_start=True),
    ("labels", True): Form(LogOdds(), head_start=True),
    ("number", False): Form(Values()),
    ("number", True): Form(Values(), RESIDUALS),
}
"""By the type of label, and by whether the source and the target share a graph."""


@dataclass(frozen=True)
class Prior:
    prior: np.ndarray
    """The class shares of all training labels."""


@dataclass(frozen=True)
class Adaptation:
    """All that the ensemble learns from a whole graph, where rows have classes."""

    shares: np.ndarray
    offsets: np.ndarray
    """What is added before the smoothing step, and after it."""
    sharpness: float
    """The inverse of the temperature."""
    close_calls: np.ndarray | None = None
    """What is added to the logits to choose a label. The probabilities stay as they are."""
    tilts: np.ndarray | None = None
    """The same in a model up to format 3, whose probabilities they bend."""


@dataclass(frozen=True)
class Opinions:
    """Every member's scores on one graph."""

    graph: Graph
    """As the network takes it."""
    domain: Domain
    """As the candidates do, with any labels that they may use."""
    scores: Scores
    posteriors: dict[bytes, np.ndarray] = field(default_factory=dict)
    """Those that were worked out, since a run asks for each several times."""


@dataclass(frozen=True)
class HeldOutLogits:
    """Of the first fold's rows."""

    pooled: np.ndarray
    members: Scores


class Ensemble(Fitted):
    """Call ``validate`` and then ``fit``. The network is a member that its owner trains."""

    state: Prior

    def __init__(
        self,
        models: Mapping[str, Candidate],
        label_type: str = "class",
        one_graph: bool = False,
        policy: SharePolicy | None = None,
        without: Collection[str] = (),
    ) -> None:
        """
        Args:
            models: The candidates, by name.
            label_type: ``class``, ``labels`` or ``number``.
            one_graph: Whether the source and the target are rows of one graph.
            policy: Where class shares come from.
            without: The stages to leave out, and perhaps the network.
        """
        super().__init__()
        self.models: Any = nn.ModuleDict(models)
        self.form = FORMS[label_type, one_graph]
        self.without = frozenset(without)
        self.blend = Blend(self.form.scale, self.form.smoothing, one_graph, without)
        self.shares = MixtureShares(policy or SharePolicy())
        self.accuracy = AccuracyEstimator()
        self.adaptation = Frozen(Adaptation)
        self._scores = Latest()
        self._estimates = Latest()

    @property
    def prior(self) -> np.ndarray:
        return self.state.prior if self.fitted else np.ones(1)

    @property
    def estimates(self) -> bool:
        """Whether it can estimate a second graph's class shares, and its own accuracy there."""
        return self.form.shares == "mixture"

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the answer."""
        weights = self.blend.state.weights
        shares = zip([NETWORK, *self.models], weights / (weights.sum() or 1), strict=True)
        return {name: float(share) for name, share in shares if name not in self.without}

    @property
    def _unadapted(self) -> list[str]:
        """The candidates that never saw the target's unlabelled rows."""
        return [name for name, model in self.models.items() if not model.adapts]

    def _score(self, name: str, domain: Domain) -> np.ndarray:
        logits = np.asarray(self.models[name].score(domain))
        if not np.isfinite(logits).all():
            raise ConfigError(f"the candidate {name} gave scores that are not finite")
        return self.form.scale.scores(logits, self.prior)

    def of_candidates(self, domain: Domain) -> Scores:
        labels = domain.labelled.any() and hashlib.sha256(domain.codes.tobytes()).digest()
        return self._scores(
            domain.graph,
            lambda: {name: self._score(name, domain) for name in self.models},
            (domain.role, labels),
        )

    def _of_network(self, logits: np.ndarray) -> np.ndarray:
        if NETWORK in self.without:
            return np.zeros_like(logits)
        target = self.shares.target
        return self.form.scale.scores(logits, target.state.shares if target.fitted else self.prior)

    def validate(
        self,
        domains: Sequence[Domain],
        classes: int,
        folds: Folds,
        seed: int = 0,
        tick: Tick = lambda done, total: None,
    ) -> Validation:
        """Fit the candidates. ``domains`` has the source first, whose labels ``folds`` divide."""
        self._scores, self._estimates = Latest(), Latest()
        if self.form.shares:
            self.state = Prior(prior_of(np.concatenate([own.codes for own in domains]), classes))
        if "cross-validation" in self.without or not self.form.scale.cross_validates:
            folds = replace(folds, folds=folds.folds[:1])
        validation = cross_fit(self.models, domains, classes, folds, self._score, tick)
        if self.estimates:
            unseen = [validation.unseen[name] for name in self._unadapted]
            self.shares.fit(unseen, domains[0].labels[folds.rows], seed)
        return validation

    def share_estimate(self, domain: Domain) -> ShareEstimate:
        """A second graph's class shares, by the candidates alone."""

        def estimate() -> ShareEstimate:
            scores = self.of_candidates(domain)
            return self.shares.estimate([scores[name] for name in self._unadapted], self.prior)

        return self._estimates(domain.graph, estimate)

    def expected_shares(self, domain: Domain, graph: Graph) -> np.ndarray:
        return self.shares.expected(self.share_estimate(domain), self.prior, lambda: graph.digest)

    def fit(
        self,
        validation: Validation,
        network: np.ndarray,
        source: Domain,
        trust: float = 0.0,
        judged: np.ndarray | None = None,
    ) -> HeldOutLogits:
        """Weigh the members.

        Args:
            validation: From ``validate``.
            network: Its logits on the source. It must not have seen the first fold's labels.
            source: With all its labels.
            trust: From 0 to 1, how far the graph suits the network.
            judged: Another model's labels for the first fold, if its accuracy is to be estimated
                in the place of the ensemble's own.
        """
        scale, held = self.form.scale, validation.folds.first.rows
        members = {NETWORK: self._of_network(network)}
        members |= validation.first or dict.fromkeys(self.models, 0 * members[NETWORK])
        # A candidate that adapts needs the head start as much as the network does.
        leaders = [NETWORK]
        if self.estimates and NETWORK not in self.without and self._unadapted:
            leaders += [name for name in self.models if name not in self._unadapted]
        trust = trust if self.form.head_start else 0.0
        pooled = self.blend.fit(validation, members, source, self.prior, trust, leaders)

        logits = scale.logits(pooled, self.prior)
        scores = {name: own[held] for name, own in members.items()}
        if self.estimates and len(held):
            labels = logits.argmax(1) if judged is None else judged
            support = softmax(logits)[np.arange(len(held)), labels]
            agreed = self._agreement(scores, labels, self.prior)
            self.accuracy.fit(support, labels == source.labels[held], agreed)
        scaled = zip(scores.items(), self.blend.state.scales, strict=True)
        alone = {name: scale.logits(factor * own, self.prior) for (name, own), factor in scaled}
        return HeldOutLogits(logits, alone)

    def opinions(self, graph: Graph, domain: Domain, network: np.ndarray) -> Opinions:
        scores = {NETWORK: self._of_network(network), **self.of_candidates(domain)}
        return Opinions(graph, domain, scores)

    def _pooled(self, opinions: Opinions, shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Logits. Each row's rest on its surroundings alone."""
        if (key := shares.tobytes() + offsets.tobytes()) not in opinions.posteriors:
            pooled = self.blend.summed(opinions.scores) + offsets[0]
            smooth = self.blend.smoothed(pooled, opinions.scores, opinions.domain, shares)
            opinions.posteriors[key] = self.form.scale.logits(smooth + offsets[1], shares)
        return opinions.posteriors[key]

    def _unshifted(self, opinions: Opinions) -> np.ndarray:
        return self._pooled(opinions, self.prior, np.zeros((2, 1)))

    def shifted(self, opinions: Opinions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log probabilities under this graph's own class shares, those, and the offsets."""
        domain, prior = opinions.domain, self.prior
        if not self.estimates:
            log_p = log_softmax(self._unshifted(opinions))
            offsets = np.zeros((2, len(prior)))
            wanted = self.shares.policy.mode == ESTIMATE and "offsets" not in self.without
            if wanted and not domain.labelled.all():
                offsets[1] = expected_offsets(log_p[~domain.labelled], prior)
            return log_softmax(log_p + offsets[1]), prior, offsets
        shares = self.expected_shares(domain, opinions.graph)
        if b"offsets" not in opinions.posteriors:
            strength = self.shares.strength(self.share_estimate(domain))
            strength *= 0 if "offsets" in self.without else reliability(len(domain.labelled))
            scores, offsets = debiased(self.blend, opinions.scores, domain, prior, shares, strength)
            opinions.posteriors[b"offsets"] = offsets
            opinions.posteriors[shares.tobytes() + offsets.tobytes()] = scores + np.log(shares)
        offsets = opinions.posteriors[b"offsets"]
        return log_softmax(self._pooled(opinions, shares, offsets)), shares, offsets

    def adapt(self, opinions: Opinions) -> Adaptation:
        """Find this graph's class shares, its close calls and its temperature."""
        log_p, shares, offsets = self.shifted(opinions)
        open_rows = log_p[~opinions.domain.labelled]
        sharpness = 1.0
        if self.estimates and "temperature" not in self.without:
            accuracy = self.estimate(opinions, log_p.argmax(1))[0]
            sharpness = inverse_temperature(log_p, accuracy.estimate) if accuracy else 1.0
        if not len(open_rows) or "close-calls" in self.without:
            return Adaptation(shares, offsets, sharpness)
        return Adaptation(shares, offsets, sharpness, sharpness * tilts(open_rows))

    def freeze(self, opinions: Opinions) -> None:
        if self.form.shares:
            self.adaptation.state = self.adapt(opinions)

    def posterior(self, opinions: Opinions, adaptation: Adaptation) -> np.ndarray:
        return log_softmax(self._pooled(opinions, adaptation.shares, adaptation.offsets))

    def forward(self, opinions: Opinions) -> np.ndarray:
        """The final logits. They mean nothing for the rows whose labels the domain has."""
        if not self.form.shares:
            return self._unshifted(opinions)
        if opinions.domain.role == "source":
            log_p, sharpness = log_softmax(self._unshifted(opinions)), 1.0
            tilt = self.adaptation.state.tilts if self.adaptation.fitted else tilts(log_p)
        else:
            adaptation = self.adaptation.or_else(lambda: self._as_format_2(opinions))
            log_p = self.posterior(opinions, adaptation)
            sharpness, tilt = adaptation.sharpness, adaptation.tilts
        return log_softmax(sharpness * (log_p if tilt is None else tilted(log_p, tilt)))

    def _as_format_2(self, opinions: Opinions) -> Adaptation:
        """Such a model froze nothing, and adapts to each graph as it comes."""
        log_p, shares, offsets = self.shifted(opinions)
        decided = tilted(log_p, tilt := tilts(log_p))
        accuracy = self.estimate(opinions, decided.argmax(1))[0] if self.estimates else None
        sharpness = inverse_temperature(decided, accuracy.estimate) if accuracy else 1.0
        return Adaptation(shares, offsets, sharpness, tilts=tilt)

    def _agreement(
        self, scores: Scores, labels: np.ndarray, shares: np.ndarray, rows: Any = ALL
    ) -> float:
        scales = dict(zip(scores, self.blend.state.scales, strict=True))
        votes = [scales[name] * scores[name] for name in self._unadapted]
        return agreement(votes, labels, shares, rows)

    def estimate(
        self, opinions: Opinions, labels: np.ndarray, rows: Any = ALL
    ) -> tuple[Accuracy | None, np.ndarray]:
        """The accuracy of these labels on some rows of a second graph, and its class shares.

        The judge is the ensemble as it would be if it adapted to this very graph.
        """
        log_p, shares, _ = self.shifted(opinions)
        if not self.accuracy.fitted or not len(labels[rows]):
            return None, shares
        accuracy = self.accuracy(
            support=np.exp(log_p[np.arange(len(labels)), labels])[rows],
            agreed=self._agreement(opinions.scores, labels, shares, rows),
            guessing=float(shares[labels[rows]].mean()),
            distortion=self.share_estimate(opinions.domain).distortion,
        )
        return accuracy, shares
