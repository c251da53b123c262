"""Candidates for one graph, which go by the labels around a row."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cp_plugins.candidates.base import Candidate, by_class
from cp_plugins.candidates.evidence import open_evidence, propagated_shares, training_evidence
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import behind
from cp_plugins.graph.labels import prior_of
from cp_plugins.nn.regression import logistic_regression

_INVERSE_PENALTY = 0.1  # on standardised evidence, whose blocks say much the same


@dataclass(frozen=True)
class Prior:
    prior: np.ndarray
    """The class shares of the training labels."""


class Propagation(Candidate):
    """The lower-level problem with the known labels held fixed, and no other input."""

    state: Prior

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        self.state = Prior(prior_of(domains[0].codes, classes))

    def score(self, domain: Domain) -> np.ndarray:
        return np.log(propagated_shares(domain, self.state.prior))


@dataclass(frozen=True)
class Weights(Prior):
    directed: bool
    weights: np.ndarray
    bias: np.ndarray


class LabelRegression(Candidate):
    """It learns what each class nearby says of each other, so edges need not join like rows."""

    state: Weights
    adapts = True

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.seed = seed

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source, target = domains
        prior = prior_of(source.codes, classes)
        directed = behind(source.graph).flow is not None
        rows, table = training_evidence(source, target, prior, directed, self.seed)
        centre = table.mean(0)
        spread = table.std(0).clip(0.1)
        model = logistic_regression(_INVERSE_PENALTY, max_iter=50)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit((table - centre) / spread, source.labels[rows])
        weights, bias = by_class(model, classes)
        weights /= spread[:, None]
        self.state = Weights(prior, directed, weights, bias - centre @ weights)

    def score(self, domain: Domain) -> np.ndarray:
        state = self.state
        table = open_evidence(domain, state.prior, state.directed)
        logits = np.zeros((len(domain.labelled), len(state.prior)))
        logits[~domain.labelled] = table @ state.weights + state.bias
        return logits
