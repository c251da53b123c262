"""The ensemble: it validates candidates, weighs them against a network, and answers for both."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.decision import inverse_temperature, tilted, tilts
from cp_plugins.ensemble.estimate import Accuracy, AccuracyEstimator, agreement
from cp_plugins.ensemble.offsets import reliability
from cp_plugins.ensemble.stack import ClassStack, OddsStack
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, completed
from cp_plugins.ensemble.validation import Candidates, ClassCandidates, Validation, centred
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import class_shares
from cp_plugins.nn.fitted import Fitted
from cp_plugins.registry.pooling import NETWORK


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
    """Among the known labels, the share of each class that the source lacks."""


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

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the answer."""
        weights = self.stack.state.weights
        names = [NETWORK, *self.candidates.models]
        shares = dict(zip(names, (weights / (weights.sum() or 1)).tolist(), strict=True))
        return {name: share for name, share in shares.items() if name not in self.without}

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
        novel = None
        if others and others[0].labelled.any():
            lacking = class_shares(source.codes, len(prior)) == 0
            novel = lacking * class_shares(others[0].codes, len(prior))
        self.state = TargetShares(prior if shares is None else shares, digest, novel)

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
        pooled = self.stack.fit(validation, members[NETWORK], source, held_out, prior, trust)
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
            support = softmax(logits, axis=1)[np.arange(len(truth)), predicted]
            agreed = self._agreement(scores, predicted, self.candidates.prior)
            self.accuracy.fit(support, predicted == truth, agreed)

    def _agreement(
        self, scores: Mapping[str, np.ndarray], labels: np.ndarray, shares: np.ndarray
    ) -> float:
        sharpness = dict(zip(self.candidates.models, self.stack.state.sharpness[1:], strict=True))
        votes = [sharpness[name] * scores[name] for name in self.candidates.unadapted]
        return agreement(votes, labels, shares)

    def expected_shares(self, domain: Domain, digest: Any = None) -> np.ndarray:
        """Stated shares, and those of new classes, hold for the target alone."""
        prior = self.candidates.prior
        if not self.fitted:
            return self.candidates.opinions(domain).estimate.shares
        is_target = self.state.target is not None and np.array_equal(self.state.target, digest)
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

    def posterior(
        self, network: np.ndarray, domain: Domain, shares: np.ndarray | None = None
    ) -> np.ndarray:
        """Pooled log probabilities under these class shares, or the source's; or log odds."""
        scores = self._network_scores(network)
        if not self.exclusive:
            return self.stack([scores, *self.candidates.scores(domain).values()])
        if shares is None:
            others = self.candidates.scores(domain)
            return self.stack.posterior(scores, others, domain.graph, self.candidates.prior)[0]
        others = self.candidates.opinions(domain).scores
        strength = self.shift_strength(domain) * reliability(domain.graph.num_nodes)
        return self.stack.posterior(scores, others, domain.graph, shares, strength=strength)[0]

    def decide(self, log_p: np.ndarray, domain: Domain, shares: np.ndarray | None) -> np.ndarray:
        """Logits with close calls settled and, given its shares, the graph's own temperature."""
        if not self.exclusive:
            return log_p
        logits = log_p if "close-calls" in self.without else tilted(log_p, tilts(log_p))
        if shares is None or "temperature" in self.without:
            return logits
        if (accuracy := self.estimate(domain, log_p, logits.argmax(1), shares)) is None:
            return logits
        return log_softmax(inverse_temperature(logits, accuracy.estimate) * logits, axis=1)

    def estimate(
        self, domain: Domain, log_p: np.ndarray, labels: np.ndarray, shares: np.ndarray
    ) -> Accuracy | None:
        """The accuracy of these labels, given the ``posterior``. None if no label was held out."""
        if not self.accuracy.fitted:
            return None
        opinions = self.candidates.opinions(domain)
        return self.accuracy(
            support=np.exp(log_p[np.arange(len(labels)), labels]),
            agreed=self._agreement(opinions.scores, labels, shares),
            guessing=float(shares[labels].mean()),
            distortion=opinions.estimate.distortion,
        )
