"""The ensemble for numbers: a weighted mean, and the residuals of the known labels nearby."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from torch import nn

from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.evidence import propagated_numbers
from cp_plugins.ensemble.folds import Fold
from cp_plugins.ensemble.validation import Tick, checked_score
from cp_plugins.graph import Graph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.nn.fitted import Fitted
from cp_plugins.registry.pooling import NETWORK

Scores = dict[str, np.ndarray]

_PRIOR_LABELS = 10  # that equal weights are worth
_CAUTION = 0.02  # a pull to them which no number of labels removes, as a share of the error
_ROUNDED = 1e-4  # squared; below it, the absolute error is made smooth
_FEWEST = 20  # shared ids, to show that they are the same entities
_SAME = 0.5  # the least correlation of their two predictions


def weigh(
    members: np.ndarray, residuals: np.ndarray, y: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """The members' shares, and the residuals' weight, with the least absolute error."""
    size = members.shape[1]
    start = np.append(np.full(size, 1 / size), 0)
    if not len(y):
        return start[:-1], 0.0
    x = np.column_stack([members, residuals])
    shares = counts / counts.sum()
    unit = max(shares @ np.abs(x @ start - y), 1e-9)
    pull = _CAUTION + _PRIOR_LABELS * (shares @ shares)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        gaps = (x @ theta - y) / unit
        sizes = np.sqrt(gaps**2 + _ROUNDED)
        away = theta - start
        return shares @ sizes + pull * away @ away / 2, (
            shares * gaps / sizes
        ) @ x / unit + pull * away

    whole = {"type": "eq", "fun": lambda theta: theta[:-1].sum() - 1}
    best = minimize(objective, start, jac=True, bounds=[(0, 1)] * (size + 1), constraints=whole).x
    return best[:-1], float(best[-1])


@dataclass(frozen=True)
class Weights:
    weights: np.ndarray
    """Of the network, and then of each candidate."""
    residuals: float


@dataclass(frozen=True)
class Carried:
    keys: np.ndarray
    """The hashes of the source's ids."""
    labels: np.ndarray
    share: float


class EarlierLabels(Fitted):
    """Where the target has the source's entities in a later state, each is drawn to its label.

    That counts for as much as the entities' two predictions are correlated.
    """

    state: Carried

    def fit(self, source: Domain, then: np.ndarray, target: Domain, now: np.ndarray) -> None:
        keys = identity.row_keys(source.graph)
        here, there = identity.matched(keys, identity.row_keys(target.graph))
        here, there = here[source.labelled[here]], there[source.labelled[here]]
        if len(here) < _FEWEST or not (then[here].std() and now[there].std()):
            return
        if (kept := np.corrcoef(then[here], now[there])[0, 1]) > _SAME:
            self.state = Carried(keys[here], source.labels[here], float(kept))

    def rows(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """The places of the entities that it knows: in its state, and in the graph."""
        keys = self.state.keys if self.fitted else np.zeros(0, np.int64)
        return identity.matched(keys, identity.row_keys(graph))

    def forward(self, graph: Graph, values: np.ndarray) -> np.ndarray:
        if not self.fitted:
            return values
        own, rows = self.rows(graph)
        values = values.copy()
        values[rows] += self.state.share * (self.state.labels[own] - values[rows])
        return values


class NumberEnsemble(Fitted):
    """All its labels and answers are on the head's standard scale."""

    state: Weights

    def __init__(self, models: Mapping[str, Candidate], without: Collection[str] = ()) -> None:
        super().__init__()
        self.models: Any = nn.ModuleDict(models)
        self.without = frozenset(without)

    @property
    def weights(self) -> dict[str, float]:
        shares = zip([NETWORK, *self.models], self.state.weights.tolist(), strict=True)
        return {name: share for name, share in shares if name not in self.without}

    def _scores(self, domain: Domain) -> Scores:
        return {name: checked_score(name, m, domain)[:, 0] for name, m in self.models.items()}

    @staticmethod
    def _nearby(scores: Scores, domain: Domain) -> np.ndarray:
        """The first candidate's residuals, propagated. It must not go by labels itself."""
        if not domain.labelled.any():
            return np.zeros(len(domain.labelled))
        first = next(iter(scores.values()))
        return propagated_numbers(replace(domain, labels=domain.labels - first))

    def validate(
        self, domains: Sequence[Domain], fold: Fold, one_graph: bool, tick: Tick
    ) -> tuple[Scores, np.ndarray]:
        """Scores and residuals from before the fold's labels were seen. It ends fitted on all."""
        source, *others = domains
        trainings = [source.hiding(fold.hidden), source][0 if len(fold.rows) else 1 :]
        found = []
        for number, training in enumerate(trainings):
            for done, model in enumerate(self.models.values(), 1):
                model.fit([training, *(d for d in others if model.adapts or d.labelled.any())], 1)
                tick(number * len(self.models) + done, len(trainings) * len(self.models))
            found += [self._scores(training)] if not number else []
        nearby = self._nearby(found[0], trainings[0]) if one_graph else 0 * source.labels
        return found[0], nearby

    def fit(
        self, scores: Scores, nearby: np.ndarray, labels: np.ndarray, rows: np.ndarray, counts: Any
    ) -> np.ndarray:
        """``scores`` have the network's first. Returns the pool's answer for every row."""
        table = np.column_stack(list(scores.values()))
        used = np.array([name not in self.without for name in scores])
        weights = np.zeros(len(used))
        weights[used], residuals = weigh(table[rows][:, used], nearby[rows], labels[rows], counts)
        self.state = Weights(weights, residuals)
        return table @ weights + residuals * nearby

    def forward(self, network: np.ndarray, domain: Domain) -> np.ndarray:
        state = self.state
        scores = self._scores(domain)
        pooled = np.column_stack([network, *scores.values()]) @ state.weights
        return (
            pooled + state.residuals * self._nearby(scores, domain) if state.residuals else pooled
        )
