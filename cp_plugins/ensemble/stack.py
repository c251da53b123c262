"""Stacking: the weights under which the network's and the candidates' scores are added up."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from cp_plugins.ensemble.offsets import debiasing
from cp_plugins.ensemble.validation import Validation, centred
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import SHIFTED, share_gap
from cp_plugins.graph.large import in_chunks, in_threads
from cp_plugins.graph.neighbours import averaged, averaging
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.softmax import log_softmax, softmax
from cp_plugins.registry.pooling import NETWORK

_ROWS = 20_000  # plenty for a few weights
_PRIOR_NODES = 3  # labels that a weight's starting value is worth
_CAUTION = 0.03  # a pull to that value which no number of labels removes, since the target differs
_LIGHT_CAUTION = 0.003  # where the source's labels mislead less
_ODDS_PER_CAUTION = 10  # the pull to a trusted network follows the odds of that trust
_FULL_TRUST = 1.01  # just over 1, which keeps those odds finite
_BEHIND = 0.03  # in accuracy; a network that trails the candidates by more begins to lose its lead


def stack(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    prior: np.ndarray,
    start: Sequence[float],
    caution: float = 0.0,
) -> np.ndarray:
    """The weights ≥ 0 under which Σ weight · scores, with the prior, makes the labels likeliest."""
    if not len(labels):
        return np.array(start, float)
    rows = slice(None, None, 1 + (len(labels) - 1) // _ROWS)
    x = np.stack([s[rows] for s in scores], axis=2)
    truth = np.eye(len(prior))[labels[rows]]
    caution += _PRIOR_NODES / len(x)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(x @ weights + np.log(prior))
        gap = weights - start
        slope = np.einsum("nc,nck->k", np.exp(log_p) - truth, x) / len(x)
        return caution * gap @ gap / 2 - (log_p * truth).sum() / len(x), slope + caution * gap

    return minimize(objective, start, jac=True, bounds=[(0, None)] * len(start)).x


def _loyalty(trust: float) -> float:
    """The caution that holds a trusted network in the lead, whatever the source's labels say."""
    return trust / (_FULL_TRUST - trust) / _ODDS_PER_CAUTION


def _around(scores: np.ndarray, graph: Graph, shares: np.ndarray) -> np.ndarray:
    """The scores of the mean probabilities over a node and its neighbours."""
    p = in_chunks(len(scores), lambda rows: softmax(scores[rows] + np.log(shares)), in_threads)
    degrees = np.diff(graph.links.indptr)[:, None]
    near = averaged(averaging(graph), p)

    def mean(rows: slice) -> np.ndarray:
        total = p[rows] + degrees[rows] * near[rows]
        return centred(np.log(total / (1 + degrees[rows]) + 1e-12), shares)

    return in_chunks(len(scores), mean, in_threads)


@dataclass(frozen=True)
class ClassWeights:
    weights: np.ndarray
    """Of the network, and then of each candidate."""
    sharpness: np.ndarray
    """In the same order, a factor for each one's scores. A new fit calibrates only those of the
    network and of adapted candidates, whose scales depend on their depth."""
    smoothing: np.ndarray
    """The weights of a node's pooled scores, and of its neighbourhood's."""
    trust: float
    """From 0 to 1: how far the network starts ahead."""
    prior: np.ndarray


class ClassStack(Fitted):
    """Three weighted sums of scores, which add the candidates, the network and the neighbours."""

    state: ClassWeights

    def __init__(self, without: Collection[str] = ()) -> None:
        super().__init__()
        self.without = frozenset(without)

    def fit(
        self,
        validation: Validation,
        network: np.ndarray,
        source: Domain,
        held_out: np.ndarray,
        prior: np.ndarray,
        trust: float,
        adapted: Collection[str] = (),
    ) -> np.ndarray:
        """``trust`` is how far the graph suits the network. Returns the source's pooled scores.

        The ``adapted`` candidates share the network's head start, since they need it as much.
        """
        labels = source.labels

        def weigh(
            stage: str,
            scores: Sequence[np.ndarray],
            rows: np.ndarray,
            start: Sequence[float],
            caution: float = 0.0,
        ) -> np.ndarray:
            rows = rows[:0] if stage in self.without else rows
            return stack([s[rows] for s in scores], labels[rows], prior, start, caution)

        def accuracy(scores: np.ndarray) -> float:
            return ((scores[held_out] + np.log(prior)).argmax(1) == labels[held_out]).mean()

        def side(members: np.ndarray, rows: np.ndarray, caution: float) -> np.ndarray:
            """A weight for every member, which is 0 for those of the other side."""
            found = np.zeros(len(each))
            start = [1 / len(members)] * len(members)
            scores = [each[k] for k in members]
            found[members] = weigh("weighting", scores, rows, start, caution)
            return found

        each = [network, *validation.scores.values()]
        in_front = np.array([True, *(name in adapted for name in validation.scores)])
        sharpness = np.ones(len(each))
        for k in np.flatnonzero(in_front):
            (sharpness[k],) = stack([each[k][held_out]], labels[held_out], prior, [1])
            each[k] = sharpness[k] * each[k]
        count = len(each) - in_front.sum()
        front = in_front.astype(float)
        if in_front.sum() > 1:
            front = side(np.flatnonzero(in_front), held_out, _CAUTION + _loyalty(trust))
        votes = side(np.flatnonzero(~in_front), validation.rows, _CAUTION)
        both = [np.tensordot(front, each, 1), np.tensordot(votes, each, 1)]

        # Source labels cannot show what adaptation adds, so the network starts ahead where it acts.
        if self.without & {"head-start", NETWORK}:
            trust = 0.0
        elif len(held_out):
            trust *= float(np.clip(2 - (accuracy(both[1]) - accuracy(both[0])) / _BEHIND, 0, 1))
        lead = 0 if NETWORK in self.without else trust + (1 - trust) / (count + 1)
        mix = weigh("weighting", both, held_out, [lead, 1 - lead], _CAUTION + _loyalty(trust))
        pooled = np.tensordot(mix, both, 1)

        steps = [pooled, _around(pooled, source.graph, prior)]
        self.state = ClassWeights(
            weights=mix[0] * front + mix[1] * votes,
            sharpness=sharpness,
            smoothing=weigh("smoothing", steps, held_out, [1, 0], _LIGHT_CAUTION),
            trust=trust,
            prior=prior,
        )
        return np.tensordot(self.state.smoothing, steps, 1)

    @property
    def factors(self) -> np.ndarray:
        """What multiplies the scores of the network, and of each candidate."""
        return self.state.weights * self.state.sharpness

    def strengths(self, shares: np.ndarray, strength: float) -> list[float]:
        """For each step. A trusted network is shifted only half way, unless the shares differ."""
        shifted = share_gap(shares, self.state.prior) > SHIFTED
        with_network = strength * (1 if shifted else 1 - self.state.trust / 2)
        return [strength, with_network, with_network]

    def posterior(
        self,
        network: np.ndarray,
        candidates: Mapping[str, np.ndarray],
        graph: Graph,
        shares: np.ndarray,
        offsets: np.ndarray | None = None,
        strength: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and the class offsets that were added after each of the three steps.

        Unless those are given, they are fitted to bring this graph ``strength`` of the way to
        ``shares``.
        """
        strengths = self.strengths(shares, strength)
        used: list[np.ndarray] = []

        def shifted(scores: np.ndarray) -> np.ndarray:
            step = len(used)
            used.append(
                debiasing(scores, shares, strengths[step]) if offsets is None else offsets[step]
            )
            return scores + used[-1]

        rest = self.state.weights[1:].sum()
        others = np.tensordot(self.factors[1:] / (rest or 1), list(candidates.values()), 1)
        pooled = shifted(self.factors[0] * network + rest * shifted(others))
        smooth = np.tensordot(self.state.smoothing, [pooled, _around(pooled, graph, shares)], 1)
        return log_softmax(shifted(smooth) + np.log(shares)), np.array(used)

    def before_smoothing(self, graph: Graph, node: int, seed: np.ndarray) -> np.ndarray:
        """From a slope at one node's final scores to that at all nodes' pooled scores."""
        own, near = self.state.smoothing
        degree = np.diff(graph.links.indptr)[node]
        around = (seed + degree * (averaging(graph).T @ seed)) / (1 + degree)
        return (own * seed + near * around).astype(np.float32)


@dataclass(frozen=True)
class OddsWeights:
    weights: np.ndarray
    """Of the network, and then of each candidate."""


class OddsStack(Fitted):
    """For several labels: one weighted sum of log odds serves all of them."""

    state: OddsWeights

    def __init__(self, without: Collection[str] = ()) -> None:
        super().__init__()
        self.without = frozenset(without)

    def fit(self, odds: np.ndarray, labels: np.ndarray, trust: float) -> None:
        """``odds`` are the network's and each candidate's, on held-out rows with these labels."""
        start = (1 - trust) / len(odds) + trust * np.eye(len(odds))[0]
        caution = _LIGHT_CAUTION + _loyalty(trust)
        if NETWORK in self.without:
            start = np.append(0, np.full(len(odds) - 1, 1 / (len(odds) - 1)))
            caution = _LIGHT_CAUTION
        scores = [np.outer(values, [-0.5, 0.5]) for values in odds]
        self.state = OddsWeights(stack(scores, labels.ravel(), np.full(2, 0.5), start, caution))

    def forward(self, odds: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return np.tensordot(self.state.weights, odds, 1)
