"""The ensemble for one graph, whose held-out labels can show what will work on the target."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits
from torch import nn

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.validation import Tick, centred, checked_score
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.large import is_large
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.nn.fitted import Fitted
from cp_plugins.registry.pooling import NETWORK

Scores = dict[str, np.ndarray]

_PRIOR_LABELS = 5  # that a weight's starting value is worth
_CAUTION = 0.01  # a pull to that value which no number of labels removes
_BIAS_CAUTION = 0.05
_ALPHA = 0.2
_STEPS = 6


def weigh(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    start: Sequence[float],
) -> tuple[np.ndarray, np.ndarray]:
    """The weights ≥ 0 and the class biases that make the labels likeliest.

    Each label counts as often as ``counts`` says.
    """
    first = np.append(start, np.zeros(len(prior)))
    if not len(labels):
        return first[: len(start)], first[len(start) :]
    x = np.stack(scores, axis=2)
    shares = (counts / counts.sum())[:, None]
    truth = np.eye(len(prior))[labels]
    caution = np.repeat([_CAUTION, _BIAS_CAUTION], [len(start), len(prior)])
    caution = caution + _PRIOR_LABELS * (shares**2).sum()

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = np.split(theta, [len(start)])
        log_p = log_softmax(x @ weights + bias + np.log(prior), axis=1)
        residual = shares * (np.exp(log_p) - truth)
        slope = np.append(np.einsum("nc,nck->k", residual, x), residual.sum(0))
        gap = theta - first
        return caution @ gap**2 / 2 - (shares * truth * log_p).sum(), slope + caution * gap

    bounds = [(0, None)] * len(start) + [(None, None)] * len(prior)
    best = minimize(objective, first, jac=True, bounds=bounds).x
    return best[: len(start)], best[len(start) :]


def settled(pooled: np.ndarray, domain: Domain, prior: np.ndarray) -> np.ndarray:
    """Scores from the lower-level problem on the pooled probabilities, with known labels fixed."""
    anchor = softmax(pooled + np.log(prior), axis=1).astype(np.float32)
    anchor[domain.labelled] = np.eye(len(prior))[domain.labels[domain.labelled]]
    solution = surroundings(domain.graph).solve(anchor, domain.labelled, _ALPHA, _STEPS)
    return centred(np.log(solution.clip(0) + 1e-12), prior)


@dataclass(frozen=True)
class Weights:
    prior: np.ndarray
    weights: np.ndarray
    """Of the network, and then of each candidate."""
    bias: np.ndarray
    smoothing: np.ndarray
    """The weights of a row's pooled scores, and of the ``settled`` ones."""
    last_bias: np.ndarray


class OneGraphEnsemble(Fitted):
    state: Weights

    def __init__(self, models: Mapping[str, Candidate], without: Collection[str] = ()) -> None:
        super().__init__()
        self.models: Any = nn.ModuleDict(models)
        self.without = frozenset(without)

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the answer."""
        weights = self.state.weights
        shares = zip([NETWORK, *self.models], weights / (weights.sum() or 1), strict=True)
        return {name: float(share) for name, share in shares if name not in self.without}

    def _scores(self, domain: Domain, prior: np.ndarray) -> Scores:
        return {
            name: centred(checked_score(name, model, domain), prior).astype(np.float32)
            for name, model in self.models.items()
        }

    def _network_scores(self, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return np.zeros_like(logits) if NETWORK in self.without else centred(logits, prior)

    @threadpool_limits.wrap(limits=1, user_api="blas")  # its products are too small to share
    def validate(
        self, source: Domain, target: Domain, classes: int, folds: Folds, tick: Tick
    ) -> list[Scores]:
        """For each fold, the scores of candidates that lack its labels. They end fitted on all."""
        prior = prior_of(source.codes, classes)
        kept = folds.folds[:1] if "cross-validation" in self.without else folds.folds
        trainings = [source.hiding(fold.hidden) for fold in kept]
        # Models that see only a sample of the labels would gain nothing from the held-out ones.
        sampled = is_large(len(source.labelled)) and len(source.training_rows) > 2 * SAMPLED
        trainings += [] if sampled and kept and folds.scheme != "time" else [source]
        found = []
        for number, training in enumerate(trainings):
            for done, model in enumerate(self.models.values(), 1):
                model.fit([training, target] if model.adapts else [training], classes)
                tick(number * len(self.models) + done, len(trainings) * len(self.models))
            if number < len(kept):
                found.append(self._scores(replace(training, role="target"), prior))
        return found

    def fit(
        self, validated: list[Scores], network: np.ndarray, source: Domain, folds: Folds
    ) -> tuple[np.ndarray, Scores]:
        """Returns the logits of the first fold's rows: pooled, and of each member."""
        prior = prior_of(source.codes, network.shape[1])
        pairs = list(zip(folds.folds, validated, strict=False))
        none = np.zeros(0, int)
        held = pairs[0][0].rows if pairs else none

        def fitted(
            stage: str, scores: Sequence[np.ndarray], rows: np.ndarray, start: Sequence[float]
        ) -> tuple[np.ndarray, np.ndarray]:
            rows = none if stage in self.without else rows
            return weigh(scores, source.labels[rows], folds.weights[rows], prior, start)

        count = len(self.models)
        each = [
            np.vstack([network[none], *(scores[name][fold.rows] for fold, scores in pairs)])
            for name in self.models
        ]
        rows = np.concatenate([none, *(fold.rows for fold, _ in pairs)])
        votes, _ = fitted("weighting", each, rows, [1 / count] * count)

        members = {NETWORK: self._network_scores(network, prior)}
        members |= validated[0] if pairs else dict.fromkeys(self.models, 0 * network)
        both = [members[NETWORK], np.tensordot(votes, list(members.values())[1:], 1)]
        lead = 0 if NETWORK in self.without else 1 / (count + 1)
        mix, bias = fitted("weighting", [s[held] for s in both], held, [lead, 1 - lead])
        pooled = np.tensordot(mix, both, 1) + bias

        training = source.hiding(pairs[0][0].hidden) if pairs else source
        steps = [pooled[held], settled(pooled, training, prior)[held]]
        smoothing, last_bias = fitted("smoothing", steps, held, [1, 0])
        self.state = Weights(prior, np.append(mix[0], mix[1] * votes), bias, smoothing, last_bias)
        logits = np.tensordot(smoothing, steps, 1) + last_bias + np.log(prior)
        return logits, {name: scores[held] + np.log(prior) for name, scores in members.items()}

    def forward(self, network: np.ndarray, domain: Domain) -> np.ndarray:
        """Log probabilities, which mean nothing for the rows whose labels the domain has."""
        state = self.state
        pooled = state.weights[0] * self._network_scores(network, state.prior) + state.bias
        for weight, scores in zip(
            state.weights[1:], self._scores(domain, state.prior).values(), strict=True
        ):
            pooled += weight * scores
        own, near = state.smoothing
        scores = own * pooled + (near * settled(pooled, domain, state.prior) if near else 0)
        return log_softmax(scores + state.last_bias + np.log(state.prior), axis=1)
