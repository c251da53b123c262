"""Candidates for one graph, which go by the labels around a row."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cp_plugins.candidates.base import Candidate, by_class
from cp_plugins.candidates.evidence import open_evidence, propagated_shares, training_evidence
from cp_plugins.candidates.trees import Forest, Inputs, Trees, choose_inputs, exported, table_of
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import behind
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.large import CHUNK, is_large
from cp_plugins.graph.neighbours import standing
from cp_plugins.nn.regression import logistic_regression

_INVERSE_PENALTY = 0.1  # on standardised evidence, whose blocks say much the same
_ROWS_PER_LEAF = 400
_LEAVES = (6, 24)
_FEW_ROUNDS = (30, 0.25)  # with their rate, for a large graph, where scoring takes most of the time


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


@dataclass(frozen=True)
class LabelForest(Forest):
    prior: np.ndarray


class LabelTrees(Trees):
    """Boosted trees on the evidence, beside all that ``Trees`` takes and a node's standing."""

    state: LabelForest
    adapts = True
    learning_rate = 0.08

    def __init__(self, seed: int = 0) -> None:
        super().__init__(rounds=100, seed=seed)

    def _own(self, graph: Graph, inputs: Inputs, rows: np.ndarray) -> list[np.ndarray]:
        key = "tree table", inputs.directed, inputs.columns.tobytes(), inputs.axes.tobytes()
        own = graph.cached(key, lambda: table_of(graph, inputs))(rows)
        return [own, standing(graph, inputs.directed)[rows]] if graph.rows_are_nodes else [own]

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source, target = domains
        prior = prior_of(source.codes, classes)
        directed = behind(source.graph).flow is not None
        chosen = choose_inputs(source)
        inputs = Inputs(chosen.columns, chosen.axes, directed)
        rows, evidence = training_evidence(source, target, prior, directed, self.seed)
        table = np.hstack([*self._own(source.graph, inputs, rows), evidence])
        self.leaves = int(np.clip(len(rows) // _ROWS_PER_LEAF, *_LEAVES))
        if is_large(len(source.labelled)):
            self.rounds, self.learning_rate = _FEW_ROUNDS
        model = self.boosted(table, source.labels[rows], source.weights[rows])
        self.state = LabelForest(**vars(exported(model, inputs, classes)), prior=prior)

    def score(self, domain: Domain) -> np.ndarray:
        state = self.state
        evidence = open_evidence(domain, state.prior, state.directed)
        rows = np.flatnonzero(~domain.labelled)
        logits = np.zeros((len(domain.labelled), len(state.prior)))
        for start in range(0, len(rows), CHUNK):
            some = slice(start, start + CHUNK)
            own = self._own(domain.graph, state, rows[some])
            logits[rows[some]] = self._logits(np.hstack([*own, evidence[some]]))
        return logits

    def slopes(self, graph: Graph, seed: np.ndarray) -> None:  # type: ignore[override]
        return None
