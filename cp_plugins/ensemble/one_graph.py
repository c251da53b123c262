"""The ensemble for one graph, whose held-out labels can show what will work on the target."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import nn

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.offsets import offsets, reliability
from cp_plugins.ensemble.validation import Tick, centred, checked_score
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.large import is_large
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.softmax import log_softmax, softmax
from cp_plugins.registry.pooling import NETWORK

Scores = dict[str, np.ndarray]

_PRIOR_LABELS = 5  # that a weight's starting value is worth
_CAUTION = 0.05  # a pull to that value which no number of labels removes
_SCALE_CAUTION = 0.001  # the same for one member's scale, which is far easier to learn
_BIAS_CAUTION = 1.0  # a class's bias seldom carries over from the held-out rows to the target
_IMAGINED = 2  # held-out labels of each class, so that a rare one's few are not weighted up wildly
_ALPHA = 0.2
_STEPS = 6
_SHARE_STEPS = 4  # of expectation maximisation; later ones mostly follow the model's faults
_PRIOR_ROWS = 50  # that the source's class shares are worth in that estimate
_CLEAR = 2 / 3  # of the labels' variance; a model that explains this much is believed in full


def weigh(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    start: Sequence[float],
    caution: float = _CAUTION,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights ≥ 0 and the class biases that make the labels likeliest.

    Each label counts as often as ``counts`` says, and each class as its ``prior`` says.
    """
    first = np.append(start, np.zeros(len(prior)))
    if not len(labels):
        return first[: len(start)], first[len(start) :]
    x = np.stack(scores, axis=2)
    counts = counts * (prior / (np.bincount(labels, counts, len(prior)) + _IMAGINED))[labels]
    shares = (counts / counts.sum())[:, None]
    truth = np.eye(len(prior))[labels]
    pulls = np.repeat([caution, _BIAS_CAUTION], [len(start), len(prior)])
    pulls = pulls + _PRIOR_LABELS * (shares**2).sum()

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = np.split(theta, [len(start)])
        log_p = log_softmax(x @ weights + bias + np.log(prior))
        residual = shares * (np.exp(log_p) - truth)
        slope = np.append(np.einsum("nc,nck->k", residual, x), residual.sum(0))
        gap = theta - first
        return pulls @ gap**2 / 2 - (shares * truth * log_p).sum(), slope + pulls * gap

    bounds = [(0, None)] * len(start) + [(None, None)] * len(prior)
    best = minimize(objective, first, jac=True, bounds=bounds).x
    return best[: len(start)], best[len(start) :]


def settled(pooled: np.ndarray, domain: Domain, prior: np.ndarray) -> np.ndarray:
    """Scores from the lower-level problem on the pooled probabilities, with known labels fixed."""
    anchor = softmax(pooled + np.log(prior)).astype(np.float32)
    anchor[domain.labelled] = np.eye(len(prior))[domain.labels[domain.labelled]]
    solution = surroundings(domain.graph).solve(anchor, domain.labelled, _ALPHA, _STEPS)
    return centred(np.log(solution.clip(0) + 1e-12), prior)


def share_offsets(log_p: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """What brings the target's log probabilities to its estimated class shares.

    A model that tells the classes apart shows a change of shares. A weak one's leaning to a class
    is more likely its own fault, so its estimate stays near the source's.
    """
    log_p = log_p[:: 1 + len(log_p) // SAMPLED]
    shares = prior
    for _ in range(_SHARE_STEPS):
        counts = softmax(log_p + np.log(shares / prior)).sum(0)
        shares = (counts + _PRIOR_ROWS * prior) / (len(log_p) + _PRIOR_ROWS)
    p = np.exp(log_p)
    explained = p.var(0).sum() / max(p.mean(0) @ (1 - p.mean(0)), 1e-12)
    shares = prior + min(explained / _CLEAR, 1) * (shares - prior)
    return reliability(len(log_p)) * offsets(log_p, shares)


@dataclass(frozen=True)
class Weights:
    prior: np.ndarray
    weights: np.ndarray
    """Of the network, and then of each candidate."""
    scales: np.ndarray
    """The factor that would calibrate each of them alone. The weights include it."""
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
        weights = self.state.weights / self.state.scales.clip(1e-9)
        shares = zip([NETWORK, *self.models], weights / (weights.sum() or 1), strict=True)
        return {name: float(share) for name, share in shares if name not in self.without}

    def _score(self, name: str, domain: Domain, prior: np.ndarray) -> np.ndarray:
        return centred(checked_score(name, self.models[name], domain), prior).astype(np.float32)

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
                seen = replace(training, role="target")
                found.append({name: self._score(name, seen, prior) for name in self.models})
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

        def scale(scores: np.ndarray, rows: np.ndarray) -> float:
            if "weighting" in self.without or not len(rows) or not (spread := scores.std()):
                return 1.0
            given = source.labels[rows], folds.weights[rows], prior
            return weigh([scores / spread], *given, [min(spread, 1)], _SCALE_CAUTION)[0][0] / spread

        count = len(self.models)
        each = [
            np.vstack([network[none], *(scores[name][fold.rows] for fold, scores in pairs)])
            for name in self.models
        ]
        rows = np.concatenate([none, *(fold.rows for fold, _ in pairs)])
        scales = np.array([scale(scores, rows) for scores in each])
        calibrated = [factor * scores for factor, scores in zip(scales, each, strict=True)]
        votes = scales * fitted("weighting", calibrated, rows, [1 / count] * count)[0]

        members = {NETWORK: self._network_scores(network, prior)}
        members |= validated[0] if pairs else dict.fromkeys(self.models, 0 * network)
        own_scale = scale(members[NETWORK][held], held)
        both = [own_scale * members[NETWORK], np.tensordot(votes, list(members.values())[1:], 1)]
        lead = 0 if NETWORK in self.without else 1 / (count + 1)
        mix, bias = fitted("weighting", [s[held] for s in both], held, [lead, 1 - lead])
        pooled = np.tensordot(mix, both, 1) + bias

        training = source.hiding(pairs[0][0].hidden) if pairs else source
        steps = [pooled[held], settled(pooled, training, prior)[held]]
        smoothing, last_bias = fitted("smoothing", steps, held, [1, 0])
        self.state = Weights(
            prior=prior,
            weights=np.append(mix[0] * own_scale, mix[1] * votes),
            scales=np.append(own_scale, scales),
            bias=bias,
            smoothing=smoothing,
            last_bias=last_bias,
        )
        logits = np.tensordot(smoothing, steps, 1) + last_bias + np.log(prior)
        alone = zip(members.items(), self.state.scales, strict=True)
        return logits, {name: f * scores[held] + np.log(prior) for (name, scores), f in alone}

    def forward(self, network: np.ndarray, domain: Domain) -> np.ndarray:
        """Log probabilities, which mean nothing for the rows whose labels the domain has."""
        state = self.state
        pooled = state.weights[0] * self._network_scores(network, state.prior) + state.bias
        for weight, name in zip(state.weights[1:], self.models, strict=True):
            if weight:
                pooled += weight * self._score(name, domain, state.prior)
        own, near = state.smoothing
        scores = own * pooled + (near * settled(pooled, domain, state.prior) if near else 0)
        return log_softmax(scores + state.last_bias + np.log(state.prior))
