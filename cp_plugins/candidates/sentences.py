"""The candidate that a text model adds."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV

from cp_plugins.candidates.base import Candidate, by_class
from cp_plugins.candidates.smoothed import one_pass
from cp_plugins.encodings.tamed import dense
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import unit_rows
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import prior_of

_PENALTIES = np.logspace(-1, 2, 7)


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray
    bias: np.ndarray


class OnSentences(Candidate):
    """A regression on a text model's vectors alone: a row's own, after one pass, and after CP."""

    state: Linear

    @staticmethod
    def _table(graph: Graph) -> np.ndarray:
        def build() -> np.ndarray:
            own = dense(graph.matrix[:, np.flatnonzero(graph.is_embedded)])
            once = one_pass(graph, own)
            return np.hstack([unit_rows(part) for part in (own, once, one_pass(graph, once))])

        if not graph.is_embedded.any():
            raise ConfigError("the candidate sentences needs --text-model, and a column of text")
        return graph.cached("smoothed sentences", build)

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source = domains[0].sampled()
        rows = source.training_rows
        if classes == 1:
            line = RidgeCV(_PENALTIES).fit(self._table(source.graph)[rows], source.labels[rows])
            self.state = Linear(line.coef_[:, None], np.array([line.intercept_]))
            return
        model = LogisticRegression(class_weight="balanced", max_iter=30)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(self._table(source.graph)[rows], source.labels[rows])
        weights, bias = by_class(model, classes)
        self.state = Linear(weights, bias + np.log(prior_of(source.codes, classes)))

    def score(self, domain: Domain) -> np.ndarray:
        return self._table(domain.graph) @ self.state.weights + self.state.bias
