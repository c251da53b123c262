"""Two ways to bring pooled scores to the target's class shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cp_plugins.ensemble.blend import Blend
from cp_plugins.ensemble.crossfit import Scores
from cp_plugins.ensemble.offsets import debiasing, offsets, reliability
from cp_plugins.ensemble.shares import ShareEstimate, estimate_shares
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, completed
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.labels import SHIFTED, class_shares, share_gap, vouched_shares
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.softmax import softmax

_KEPT_ROWS = 2000  # of the validation scores, for estimating a later graph's shares
_ROWS_PER_CLASS = 2  # with fewer, the scores' spread within a class is unknown in some directions
_ALIKE = 0.1  # a gap in estimated class shares that sampling and small edits stay under
_STEPS = 4  # of expectation maximisation; later ones mostly follow the model's faults
_PRIOR_ROWS = 50  # that the source's class shares are worth in that estimate
_CLEAR = 2 / 3  # of the labels' variance; a model that explains this much is believed in full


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


def expected_offsets(log_p: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """On one graph, where the probabilities were validated on rows like the target's.

    A model that tells the classes apart shows a change of shares. A weak one's leaning to a class
    is more likely its own fault, so its estimate stays near the source's.
    """
    log_p = log_p[:: 1 + len(log_p) // SAMPLED]
    shares = prior
    for _ in range(_STEPS):
        counts = softmax(log_p + np.log(shares / prior)).sum(0)
        shares = (counts + _PRIOR_ROWS * prior) / (len(log_p) + _PRIOR_ROWS)
    p = np.exp(log_p)
    explained = p.var(0).sum() / max(p.mean(0) @ (1 - p.mean(0)), 1e-12)
    shares = prior + min(explained / _CLEAR, 1) * (shares - prior)
    return reliability(len(log_p)) * offsets(log_p, shares)


@dataclass(frozen=True)
class TargetShares:
    """What training knew of the target."""

    shares: np.ndarray
    """Those that the network was trained for."""
    target: np.ndarray | None = None
    """Its fingerprint, by which a model of format 2 knows it."""
    novel: np.ndarray | None = None
    """The share that the known labels vouch for, of each class that the source lacks."""
    estimated: np.ndarray | None = None
    """The shares that the candidates saw in it. A graph in which they see the same is like it."""


class _Target(Fitted):
    state: TargetShares


@dataclass(frozen=True)
class HeldScores:
    held: np.ndarray
    """Candidates × rows × classes: some of the validation scores."""
    labels: np.ndarray
    """Those rows' classes."""


class MixtureShares(Fitted):
    """On a second graph, whose scores are a mixture of the source classes', perhaps distorted."""

    state: HeldScores

    def __init__(self, policy: SharePolicy) -> None:
        super().__init__()
        self.policy = policy
        self.target = _Target()

    def fit(self, unseen: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> None:
        """From the validation scores of the candidates that never saw the target."""
        kept = np.random.default_rng(seed).permutation(len(labels))[:_KEPT_ROWS]
        if unseen and len(kept) < _ROWS_PER_CLASS * unseen[0].shape[1]:
            kept = kept[:0]
        self.state = HeldScores(np.array([own[kept] for own in unseen], np.float32), labels[kept])

    def estimate(self, scores: Sequence[np.ndarray], prior: np.ndarray) -> ShareEstimate:
        """From those candidates' scores on a graph."""
        if len(self.state.labels) <= len(prior) or not scores:
            return ShareEstimate(prior, changed=0.0, distortion=0.0)
        return estimate_shares(
            list(self.state.held.astype(float)), self.state.labels, scores, prior
        )

    def remember(
        self, source: Domain, target: Domain, estimate: ShareEstimate, trained_for: np.ndarray
    ) -> None:
        novel = None
        if target.labelled.any():
            lacking = class_shares(source.codes, len(trained_for)) == 0
            novel = lacking * vouched_shares(target.codes, len(trained_for))
        self.target.state = TargetShares(trained_for, novel=novel, estimated=estimate.shares)

    def expected(
        self, estimate: ShareEstimate, prior: np.ndarray, digest: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Stated shares, and those of new classes, hold for the target and for graphs like it."""
        shares = prior if self.policy.mode == SOURCE else estimate.shares
        if not self.target.fitted:
            return shares
        then = self.target.state
        if then.estimated is None:
            is_target = then.target is not None and np.array_equal(then.target, digest())
        else:
            is_target = share_gap(estimate.shares, then.estimated) <= _ALIKE
        if is_target and self.policy.stated is not None:
            return completed(self.policy.stated, prior)
        novel = then.novel if is_target and then.novel is not None else np.zeros(len(prior))
        return completed(np.where(novel > 0, novel, np.nan), shares)

    def strength(self, estimate: ShareEstimate) -> float:
        """From 0 to 1: how far scores are shifted to the shares."""
        if self.policy.only_if_stated:
            return float(self.policy.stated is not None)
        return estimate.firmness if self.policy.mode == ESTIMATE else 1.0


def debiased(
    blend: Blend,
    members: Scores,
    domain: Domain,
    prior: np.ndarray,
    shares: np.ndarray,
    strength: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The blend's scores, brought towards these shares; and the offsets before and after smoothing.

    The candidates are shifted first, by themselves. A trusted network is shifted only half way,
    unless the shares differ from the source's.
    """
    pooled = blend.summed(members)
    first = np.zeros(len(shares))
    if rest := blend.state.weights[1:].sum():
        others = (pooled - blend.factors[0] * next(iter(members.values()))) / rest
        first = rest * debiasing(others, shares, strength)
    if share_gap(shares, prior) <= SHIFTED:
        strength *= 1 - blend.state.trust / 2
    first = first + debiasing(pooled + first, shares, strength)
    smooth = blend.smoothed(pooled + first, members, domain, shares)
    last = debiasing(smooth, shares, strength)
    return smooth + last, np.array([first, last])
