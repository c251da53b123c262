"""The ensemble: it validates candidates, weighs them against a network, and answers for both."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.decision import inverse_temperature, tilted, tilts
from cp_plugins.ensemble.estimate import ALL, Accuracy, AccuracyEstimator, agreement
from cp_plugins.ensemble.offsets import reliability
from cp_plugins.ensemble.stack import ClassStack, OddsStack
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, completed
from cp_plugins.ensemble.validation import Candidates, ClassCandidates, Validation, centred
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import class_shares, share_gap, vouched_shares
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.softmax import log_softmax, softmax
from cp_plugins.registry.pooling import NETWORK

_ALIKE = 0.1  # a gap in estimated class shares that sampling and small edits stay under


@dataclass(frozen=True)
class SharePolicy:
    """Where a graph's class shares come from."""

    mode: str = ESTIMATE
    """The parameter ``shares``."""
    stated: np.ndarray | None = None
    """The target's, with NaN for the classes that the user left open."""
    only_if_stated: bool = False
    """Set to shift scores only to stated shares. Edges, and sets of graphs, differ in ways that
    look like a change of shares, and are none."""


@dataclass(frozen=True)
class TargetShares:
    """What training knew of the target."""

    shares: np.ndarray
    """Those that the network was trained for."""
    target: np.ndarray | None = None
    """Its fingerprint."""
    novel: np.ndarray | None = None
    """The share that the known labels vouch for, of each class that the source lacks."""
    estimated: np.ndarray | None = None
    """The shares that the candidates saw in it. A graph in which they see the same is like it."""


@dataclass(frozen=True)
class Adaptation:
    """All that the ensemble learns from a whole graph."""

    shares: np.ndarray
    offsets: np.ndarray
    """For each step of the stack."""
    tilts: np.ndarray
    """What settles close calls."""
    sharpness: float
    """The inverse of the temperature."""

    def decide(self, log_p: np.ndarray) -> np.ndarray:
        """The final logits."""
        return log_softmax(self.sharpness * tilted(log_p, self.tilts))


@dataclass(frozen=True)
class HeldOutScores:
    """Logits of the held-out source rows."""

    pooled: np.ndarray
    members: dict[str, np.ndarray]
    """The network's, and each candidate's."""


class Ensemble(Fitted):
    """It is given a network's logits, and so serves any network under any head.

    Class shares, close calls and the estimate of accuracy need classes that exclude each other.
    """

    state: TargetShares
    candidates: Any
    stack: Any

    def __init__(
        self,
        models: Mapping[str, Candidate],
        exclusive: bool = True,
        policy: SharePolicy | None = None,
        without: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.exclusive = exclusive
        self.policy = policy or SharePolicy()
        self.without = frozenset(without)
        if exclusive:
            self.candidates = ClassCandidates(models, "cross-validation" not in without)
            self.stack = ClassStack(without)
        else:
            self.candidates = Candidates(models)
            self.stack = OddsStack(without)
        self.accuracy = AccuracyEstimator()
        self.adaptation = Frozen(Adaptation)

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the answer."""
        weights = self.stack.state.weights
        names = [NETWORK, *self.candidates.models]
        shares = dict(zip(names, (weights / (weights.sum() or 1)).tolist(), strict=True))
        return {name: share for name, share in shares.items() if name not in self.without}

    @property
    def _beside_network(self) -> list[str]:
        """The adapted candidates, unless there is no network, or nothing else to weigh."""
        others = self.candidates.unadapted
        if NETWORK in self.without or not others:
            return []
        return [name for name in self.candidates.models if name not in others]

    def _network_scores(self, logits: np.ndarray) -> np.ndarray:
        if NETWORK in self.without:
            return np.zeros_like(logits)
        if not self.exclusive:
            return logits
        return centred(logits, self.state.shares if self.fitted else self.candidates.prior)

    def remember_target(
        self, domains: Sequence[Domain], shares: np.ndarray | None, digest: Any
    ) -> None:
        """``shares`` are those that the network was trained for, if not the source's."""
        source, *others = domains
        prior = self.candidates.prior
        novel = estimated = None
        if others and others[0].labelled.any():
            lacking = class_shares(source.codes, len(prior)) == 0
            novel = lacking * vouched_shares(others[0].codes, len(prior))
        if others and (novel is not None or self.policy.stated is not None):
            estimated = self.candidates.opinions(others[0]).estimate.shares
        self.state = TargetShares(prior if shares is None else shares, digest, novel, estimated)

    def fit(
        self,
        validation: Validation,
        network: np.ndarray,
        source: Domain,
        held_out: np.ndarray,
        trust: float,
        judged: np.ndarray | None = None,
    ) -> HeldOutScores:
        """Weigh the ``network``'s logits on the source against the validated candidates.

        The estimate of accuracy is for the ensemble's own labels or, if ``judged`` has another
        model's for the held-out rows, for that model's.
        """
        members = {NETWORK: self._network_scores(network), **validation.scores}
        held = {name: scores[held_out] for name, scores in members.items()}
        truth = source.labels[held_out]
        if not self.exclusive:
            odds = np.array(list(held.values()))
            self.stack.fit(odds, truth, trust)
            return HeldOutScores(self.stack(odds), held)
        prior = self.candidates.prior
        pooled = self.stack.fit(
            validation, members[NETWORK], source, held_out, prior, trust, self._beside_network
        )
        logits = pooled[held_out] + np.log(prior)
        self.calibrate(held, logits, logits.argmax(1) if judged is None else judged, truth)
        return HeldOutScores(logits, {name: s + np.log(prior) for name, s in held.items()})

    def calibrate(
        self,
        scores: Mapping[str, np.ndarray],
        logits: np.ndarray,
        predicted: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        """Note how the labels ``predicted`` for the held-out rows fared, and what backed them."""
        if len(truth):
            support = softmax(logits)[np.arange(len(truth)), predicted]
            agreed = self._agreement(scores, predicted, self.candidates.prior)
            self.accuracy.fit(support, predicted == truth, agreed)

    def _agreement(
        self,
        scores: Mapping[str, np.ndarray],
        labels: np.ndarray,
        shares: np.ndarray,
        rows: Any = ALL,
    ) -> float:
        sharpness = dict(zip(self.candidates.models, self.stack.state.sharpness[1:], strict=True))
        votes = [sharpness[name] * scores[name] for name in self.candidates.unadapted]
        return agreement(votes, labels, shares, rows)

    def _is_like_target(self, domain: Domain, digest: Any) -> bool:
        if (then := self.state.estimated) is None:  # as in a model of format version 2
            return self.state.target is not None and np.array_equal(self.state.target, digest)
        return share_gap(self.candidates.opinions(domain).estimate.shares, then) <= _ALIKE

    def expected_shares(self, domain: Domain, digest: Any = None) -> np.ndarray:
        """Stated shares, and those of new classes, hold for the target and for graphs like it."""
        prior = self.candidates.prior
        if not self.fitted:
            return self.candidates.opinions(domain).estimate.shares
        is_target = self._is_like_target(domain, digest)
        if self.policy.stated is not None and is_target:
            return completed(self.policy.stated, prior)
        if self.policy.mode == SOURCE:
            shares = prior
        else:
            shares = self.candidates.opinions(domain).estimate.shares
        novel = self.state.novel if self.state.novel is not None and is_target else 0 * shares
        return completed(np.where(novel > 0, novel, np.nan), shares)

    def shift_strength(self, domain: Domain) -> float:
        """From 0 to 1: how far this graph's scores are shifted to its class shares."""
        if "offsets" in self.without:
            return 0.0
        if self.policy.only_if_stated:
            return float(self.policy.stated is not None)
        if self.policy.mode == ESTIMATE:
            return self.candidates.opinions(domain).estimate.firmness
        return 1.0

    def pooled(self, network: np.ndarray, domain: Domain) -> np.ndarray:
        """Log probabilities under the source's class shares or, for several labels, log odds."""
        scores = self._network_scores(network)
        others = self.candidates.scores(domain)
        if not self.exclusive:
            return self.stack([scores, *others.values()])
        return self.stack.posterior(scores, others, domain.graph, self.candidates.prior)[0]

    def shifted(
        self, network: np.ndarray, domain: Domain, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities that are brought towards these shares, and the offsets that do it."""
        strength = self.shift_strength(domain) * reliability(domain.graph.num_nodes)
        scores = self._network_scores(network)
        others = self.candidates.scores(domain)
        return self.stack.posterior(scores, others, domain.graph, shares, strength=strength)

    def adapt(
        self, log_p: np.ndarray, offsets: np.ndarray, domain: Domain, shares: np.ndarray
    ) -> Adaptation:
        """From what ``shifted`` gave, find the graph's close calls and its temperature."""
        tilt = np.zeros(len(shares)) if "close-calls" in self.without else tilts(log_p)
        decided = tilted(log_p, tilt)
        accuracy = self.estimate(domain, log_p, decided.argmax(1), shares)
        sharpness = 1.0
        if accuracy and "temperature" not in self.without:
            sharpness = inverse_temperature(decided, accuracy.estimate)
        return Adaptation(shares, offsets, tilt, sharpness)

    def posterior(self, network: np.ndarray, domain: Domain, adaptation: Adaptation) -> np.ndarray:
        """Log probabilities under an adaptation. Each row's rest on its surroundings alone."""
        scores = self._network_scores(network)
        others = self.candidates.scores(domain)
        shares, offsets = adaptation.shares, adaptation.offsets
        return self.stack.posterior(scores, others, domain.graph, shares, offsets)[0]

    def estimate(
        self,
        domain: Domain,
        log_p: np.ndarray,
        labels: np.ndarray,
        shares: np.ndarray,
        rows: Any = ALL,
    ) -> Accuracy | None:
        """The accuracy of these labels on some rows. None if no label was held out."""
        if not self.accuracy.fitted or not len(labels[rows]):
            return None
        opinions = self.candidates.opinions(domain)
        return self.accuracy(
            support=np.exp(log_p[np.arange(len(labels)), labels])[rows],
            agreed=self._agreement(opinions.scores, labels, shares, rows),
            guessing=float(shares[labels[rows]].mean()),
            distortion=opinions.estimate.distortion,
        )
