"""Stacking: Σ weight · score + bias, and then a smoothing step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from cp_plugins.ensemble.crossfit import Scores, Validation
from cp_plugins.ensemble.scales import Scale
from cp_plugins.ensemble.smoothing import Smoothing
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.nn.fitted import Fitted
from cp_plugins.registry.pooling import NETWORK

_ROWS = 20_000  # plenty for a few weights
_SCALE_CAUTION = 0.001  # one member's scale is far easier to learn than its weight
_BIAS_CAUTION = 1.0  # a class's bias seldom carries over from the held-out rows to the target
_ODDS_PER_CAUTION = 10  # the pull to a trusted network follows the odds of that trust
_FULL_TRUST = 1.01  # just over 1, which keeps those odds finite
_BEHIND = 0.03  # in accuracy; a network that trails the candidates by more begins to lose its lead


@dataclass(frozen=True)
class Solver:
    """Finds weights ≥ 0 from the labels of some held-out rows."""

    scale: Scale
    labels: np.ndarray
    counts: np.ndarray
    """How often each label counts."""
    prior: np.ndarray
    biased: bool = False
    """Whether each class gets a bias too."""

    def __call__(
        self, scores: Sequence[np.ndarray], start: Sequence[float], caution: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias with the least loss, under a pull to ``start``."""
        count, columns = len(start), scores[0].shape[1]
        first = np.append(start, np.zeros(columns))
        if not len(self.labels):
            return first[:count], first[count:]
        some = slice(None, None, 1 + (len(self.labels) - 1) // _ROWS)
        x = np.stack([own[some] for own in scores], axis=2).astype(float)
        counts = self.counts[some]
        loss = self.scale.loss(self.labels[some], counts, self.prior, x @ first[:count])
        pulls = np.repeat([caution, _BIAS_CAUTION], [count, columns])
        pulls = pulls + self.scale.prior_labels * (counts @ counts) / counts.sum() ** 2

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = loss(x @ theta[:count] + theta[count:])
            slopes = np.append(np.einsum("nc,nck->k", slope, x), slope.sum(0))
            gap = theta - first
            return value + pulls @ gap**2 / 2, slopes + pulls * gap

        of_bias = (None, None) if self.biased else (0, 0)
        limits: dict[str, Any] = {"bounds": [(0, None)] * count + [of_bias] * columns}
        if self.scale.averages:
            limits["constraints"] = {"type": "eq", "fun": lambda theta: theta[:count].sum() - 1}
        best = minimize(objective, first, jac=True, **limits).x
        return best[:count], best[count:]

    def calibration(self, scores: np.ndarray) -> float:
        """The factor that is best for these scores alone."""
        if self.scale.averages or not len(self.labels) or not (spread := float(scores.std())):
            return 1.0
        return self([scores / spread], [min(spread, 1)], _SCALE_CAUTION)[0][0] / spread


@dataclass(frozen=True)
class Weights:
    weights: np.ndarray
    """Of the network, and then of each candidate."""
    scales: np.ndarray
    """The factors that calibrate them, before they are weighted."""
    bias: np.ndarray
    smoothing: np.ndarray
    """The weights of a row's pooled scores, and of the smoothed ones."""
    last_bias: np.ndarray
    trust: float
    """The head start that the network got."""


def _loyalty(trust: float) -> float:
    """The caution that holds a trusted network in the lead, whatever the source's labels say."""
    return trust / (_FULL_TRUST - trust) / _ODDS_PER_CAUTION


class Blend(Fitted):
    """Members are weighed on two sides, the network's and the others', and then the two sides."""

    state: Weights

    def __init__(
        self, scale: Scale, smoothing: Smoothing | None, like_target: bool, without: Collection[str]
    ) -> None:
        """
        Args:
            scale: For the type of label.
            smoothing: The last step, if there is one.
            like_target: Whether the held-out rows resemble the target's. Only then do they set
                every member's scale, and a bias for each class.
            without: The stages that keep their starting weights, and perhaps the network.
        """
        super().__init__()
        self.scale = scale
        self.smoothing = smoothing
        self.like_target = like_target
        self.without = frozenset(without)

    def fit(
        self,
        validation: Validation,
        members: Scores,
        source: Domain,
        prior: np.ndarray,
        trust: float,
        leaders: Collection[str],
    ) -> np.ndarray:
        """Returns the scores of the first fold's rows.

        Args:
            validation: The candidates' scores on all folds.
            members: Every member's scores on the source, without the first fold's labels.
            source: With all its labels.
            prior: The classes' shares.
            trust: From 0 to 1, how far the graph suits the network.
            leaders: The members on the network's side, itself included.
        """
        folds = validation.folds
        held = folds.first.rows

        def solver(stage: str, rows: np.ndarray) -> Solver:
            rows = rows[:0] if stage in self.without else rows
            biased = self.like_target and self.scale.cross_validates
            return Solver(self.scale, source.labels[rows], folds.weights[rows], prior, biased)

        on_first = solver("weighting", held)
        on_all = solver("weighting", folds.rows)
        front = {name: members[name][held] for name in leaders}
        others = {name: own for name, own in validation.unseen.items() if name not in leaders}
        scales = {name: on_first.calibration(own) for name, own in front.items()}
        for name, own in others.items():
            scales[name] = on_all.calibration(own) if self.like_target else 1.0

        def votes(side: Scores, solve: Solver, caution: float) -> dict[str, float]:
            if len(side) < 2:
                return dict.fromkeys(side, 1.0)
            scaled = [scales[name] * own for name, own in side.items()]
            found = solve(scaled, [1 / len(side)] * len(side), caution)[0]
            return dict(zip(side, found, strict=True))

        caution = self.scale.caution
        sides = votes(front, on_first, caution + _loyalty(trust)), votes(others, on_all, caution)
        blank = np.zeros_like(front[NETWORK])
        both = [
            sum((vote * scales[name] * members[name][held] for name, vote in side.items()), blank)
            for side in sides
        ]
        trust = self._head_start(trust, both, source.labels[held], prior)
        lead = 0 if NETWORK in self.without else trust + (1 - trust) / (len(others) + 1)
        if NETWORK in self.without and self.scale.averages:  # or it would take a share, as a 0
            mix, bias = np.array([0.0, 1.0]), np.zeros(1)
        else:
            mix, bias = on_first(both, [lead, 1 - lead], caution + _loyalty(trust))
        weights = {
            name: share * vote
            for share, side in zip(mix, sides, strict=True)
            for name, vote in side.items()
        }
        self.state = Weights(
            weights=np.array([weights[name] for name in members]),
            scales=np.array([scales[name] for name in members]),
            bias=bias,
            smoothing=np.array([1.0, 0.0]),
            last_bias=np.zeros_like(bias),
            trust=trust,
        )

        pooled = self.summed(members)
        if self.smoothing is None or not len(held):
            return pooled[held]
        near = self.smoothing.near(pooled, members, folds.first.view(source), prior)
        steps = [pooled[held], near[held]]
        smoothing, last_bias = solver("smoothing", held)(steps, [1, 0], self.smoothing.caution)
        self.state = replace(self.state, smoothing=smoothing, last_bias=last_bias)
        return np.tensordot(smoothing, steps, 1) + last_bias

    def _head_start(
        self, trust: float, sides: Sequence[np.ndarray], labels: np.ndarray, prior: np.ndarray
    ) -> float:
        """Source labels cannot show what adaptation adds, so a trusted network starts ahead."""
        if self.without & {"head-start", NETWORK}:
            return 0.0
        if not trust or not len(labels):
            return trust
        own, others = (self.scale.accuracy(self.scale.logits(s, prior), labels) for s in sides)
        return trust * float(np.clip(2 - (others - own) / _BEHIND, 0, 1))

    @property
    def factors(self) -> np.ndarray:
        """What multiplies each member's scores."""
        return self.state.weights * self.state.scales

    def summed(self, members: Scores) -> np.ndarray:
        pairs = zip(self.factors, members.values(), strict=True)
        return sum((factor * scores for factor, scores in pairs), self.state.bias)

    def smoothed(
        self, pooled: np.ndarray, members: Scores, domain: Domain, prior: np.ndarray
    ) -> np.ndarray:
        own, near = self.state.smoothing
        scores = own * pooled + self.state.last_bias
        if near and self.smoothing is not None:
            scores += near * self.smoothing.near(pooled, members, domain, prior)
        return scores

    def before_smoothing(self, graph: Graph, node: int, seed: np.ndarray) -> np.ndarray:
        """From a slope at one node's final scores to that at all nodes' pooled scores."""
        own, near = self.state.smoothing
        if self.smoothing is not None:
            return (own * seed + near * self.smoothing.back(graph, node, seed)).astype(np.float32)
        return seed
