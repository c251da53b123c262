"""Fits the candidates, and keeps their scores on source labels that they had not seen."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from torch import nn

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.shares import ShareEstimate, estimate_shares
from cp_plugins.errors import ConfigError
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.large import in_chunks, in_threads, is_large
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.latest import Latest
from cp_plugins.nn.softmax import log_softmax

Tick = Callable[[int, int], None]
"""Takes the count of fits done, and their total."""
_PLENTY = 600  # held-out labels; with fewer, every label is held out in turn
_FOLDS = 3
_KEPT_ROWS = 2000  # of the validation scores, for estimating a later graph's shares
_FLOOR = 1e-5  # on a probability, so that no one candidate can veto a class


def centred(logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scores: log probabilities over the prior, with a mean of 0 in each row."""
    scores = np.logaddexp(log_softmax(logits), np.log(_FLOOR)) - np.log(prior)
    return scores - scores.mean(1, keepdims=True)


def checked_score(name: str, candidate: Candidate, domain: Domain) -> np.ndarray:
    logits = np.asarray(candidate.score(domain))
    if not np.isfinite(logits).all():
        raise ConfigError(f"the candidate {name} gave scores that are not finite")
    return logits


def folds(labels: np.ndarray, held_out: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """The held-out nodes and then, if they are few, the other labelled nodes in parts.

    One label of each class is in no fold, so that every model has seen every class.
    """
    if len(held_out):
        yield held_out
    if len(held_out) < _PLENTY:
        rest = np.setdiff1d(np.flatnonzero(labels >= 0), held_out)
        rest = np.random.default_rng(seed).permutation(rest)
        rest = rest[np.argsort(labels[rest], kind="stable")]
        rest = rest[np.bincount(labels[rest])[labels[rest]] > 1]
        yield from (rest[k::_FOLDS] for k in range(min(_FOLDS, len(rest))))


@dataclass(frozen=True)
class Validation:
    """The source's scores by candidate. On ``rows``, they are those of a fit without that label."""

    scores: dict[str, np.ndarray]
    rows: np.ndarray


@dataclass(frozen=True)
class Opinions:
    """The candidates' scores on one graph, and the class shares that they suggest."""

    scores: dict[str, np.ndarray]
    estimate: ShareEstimate


class Candidates(Fitted):
    """Candidates by name, whose logits are taken as they are."""

    def __init__(self, models: Mapping[str, Candidate]) -> None:
        super().__init__()
        self.models: Any = nn.ModuleDict(models)
        self._scores = Latest()

    def _from_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def _score(self, name: str, domain: Domain) -> np.ndarray:
        return self._from_logits(checked_score(name, self.models[name], domain))

    def scores(self, domain: Domain) -> dict[str, np.ndarray]:
        """The last graph's are remembered, since a run asks for them several times."""
        return self._scores(
            domain.graph,
            lambda: {name: self._score(name, domain) for name in self.models},
            domain.role,
        )

    @threadpool_limits.wrap(limits=1, user_api="blas")  # its products are too small to share
    def cross_validate(
        self,
        domains: Sequence[Domain],
        classes: int,
        parts: Sequence[np.ndarray],
        tick: Tick,
        refit: bool = True,
    ) -> Validation:
        """Fit each candidate without each part of the source's labels, and then on all."""
        self._scores = Latest()
        source, *others = domains
        rows = np.concatenate([np.zeros(0, int), *parts])
        hidden = [*parts, rows[:0]] if refit or not parts else parts
        scores = {}
        for number, (name, model) in enumerate(self.models.items()):
            seen = [domain for domain in others if model.adapts or domain.labelled.any()]
            unseen = []
            for done, part in enumerate(hidden, 1):
                training = source.hiding(part)
                model.fit([training, *seen], classes)
                scores[name] = self._score(name, training)
                unseen.append(scores[name][part])
                tick(number * len(hidden) + done, len(self.models) * len(hidden))
            for part, values in zip(hidden, unseen, strict=True):
                scores[name][part] = values
        return Validation(scores, rows)

    def fit(
        self,
        domains: Sequence[Domain],
        classes: int,
        held_out: np.ndarray,
        seed: int,
        tick: Tick = lambda done, total: None,
    ) -> Validation:
        return self.cross_validate(domains, classes, [held_out] if len(held_out) else [], tick)


@dataclass(frozen=True)
class SourceScores:
    prior: np.ndarray
    """The class shares of all training labels."""
    held: np.ndarray
    """Candidates × rows × classes: some of the validation scores."""
    labels: np.ndarray
    """Those rows' classes."""


class ClassCandidates(Candidates):
    """For classes that exclude each other. Their scores also tell a graph's class shares."""

    state: SourceScores

    def __init__(self, models: Mapping[str, Candidate], every_label: bool = True) -> None:
        """With ``every_label``, a source with few held-out labels is cross-validated."""
        super().__init__(models)
        self.every_label = every_label
        self._latest = Latest()

    @property
    def prior(self) -> np.ndarray:
        return self.state.prior

    @property
    def unadapted(self) -> list[str]:
        """The candidates that never saw the target's unlabelled rows."""
        return [name for name, model in self.models.items() if not model.adapts]

    def _from_logits(self, logits: np.ndarray) -> np.ndarray:
        return in_chunks(len(logits), lambda rows: centred(logits[rows], self.prior), in_threads)

    def fit(
        self,
        domains: Sequence[Domain],
        classes: int,
        held_out: np.ndarray,
        seed: int,
        tick: Tick = lambda done, total: None,
    ) -> Validation:
        source = domains[0]
        prior = prior_of(np.concatenate([domain.codes for domain in domains]), classes)
        self.state = SourceScores(prior, held=np.empty(0), labels=np.empty(0))
        self._latest = Latest()
        parts = list(folds(source.codes, held_out, seed))
        parts = parts if self.every_label else parts[:1]
        # Models that see only a sample of the labels would gain nothing from the held-out ones.
        spare = len(source.training_rows) - SAMPLED
        sampled = is_large(source.graph.num_nodes) and spare > len(held_out)
        validation = self.cross_validate(domains, classes, parts, tick, refit=not sampled)
        kept = np.random.default_rng(seed).permutation(validation.rows)[:_KEPT_ROWS]
        held = np.array([validation.scores[name][kept] for name in self.unadapted], np.float32)
        self.state = SourceScores(prior, held, source.labels[kept])
        return validation

    def opinions(self, domain: Domain) -> Opinions:
        return self._latest(domain.graph, lambda: self._opinions(domain))

    def _opinions(self, domain: Domain) -> Opinions:
        scores = self.scores(domain)
        prior, labels = self.state.prior, self.state.labels
        if len(labels) <= len(prior) or not self.unadapted:
            return Opinions(scores, ShareEstimate(prior, changed=0.0, distortion=0.0))
        held = list(self.state.held.astype(float))
        here = [scores[name] for name in self.unadapted]
        return Opinions(scores, estimate_shares(held, labels, here, prior))
