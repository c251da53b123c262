"""Boosted trees on blocks of features, and the recipes that have names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cp_plugins.candidates import blocks
from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.blocks import Inputs, Rows
from cp_plugins.candidates.evidence import ONE_NUMBER, open_evidence, training_evidence
from cp_plugins.candidates.forest import Forest, grow
from cp_plugins.candidates.ridge import Ridge
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.large import CHUNK, in_chunks, is_large
from cp_plugins.graph.neighbours import averaging


@dataclass(frozen=True)
class TreeRecipe:
    rounds: int
    rate: float
    leaves: tuple[int, int]
    """The fewest and the most. Between them, there is one for every ``rows_per_leaf``."""
    rows_per_leaf: int = 1
    loss: str = "log_loss"
    alone: bool = False
    """Set for a table whose columns already sum up its links: only a row's own are taken."""
    labels: bool = False
    """Set to add a node's standing and, on one graph, the labels around a row."""
    line: float | None = None
    """For numbers: the share of a ridge regression's answer that the trees may add to. They then
    also get its smoothed features."""
    most_rows: int = 50_000
    if_large: tuple[int, float] | None = None
    """Other ``rounds`` and ``rate`` for a large graph, where scoring takes most of the time."""


_MOST_TREES = 1000
_FEWEST_ROUNDS = 8  # with so many classes that fewer are left, the trees abstain
_STEEPEST = 0.25
_NO_INPUTS = Inputs(np.zeros(0, int), np.zeros((0, 0), np.float32), False)
_ON_RESIDUALS = TreeRecipe(150, 0.06, (6, 31), 100, "squared_error", labels=True, line=1.0)
_ON_TABLE = TreeRecipe(150, 0.05, (6, 31), 800, alone=True, most_rows=60_000)
RECIPES = {
    "trees": TreeRecipe(50, 0.15, (8, 8)),
    "label-trees": TreeRecipe(100, 0.08, (6, 24), 400, labels=True, if_large=(30, 0.25)),
    "residual-trees": _ON_RESIDUALS,
    "median-trees": replace(_ON_RESIDUALS, rate=0.1, loss="absolute_error", line=0.0),
    "table-trees": _ON_TABLE,
    "quick-trees": replace(_ON_TABLE, rounds=75, rate=0.08, leaves=(6, 16), most_rows=40_000),
    "table-mean": replace(_ON_TABLE, loss="squared_error"),
    "table-median": replace(_ON_TABLE, rate=0.08, loss="absolute_error"),
    "table-trend": replace(_ON_TABLE, rate=0.08, loss="absolute_error", line=1.0),
}


@dataclass(frozen=True)
class TreeState(Forest, Inputs):
    prior: np.ndarray | None = None
    """Set if the labels around a row are among its features."""
    base: float = 0.0
    """The share of the ridge regression's answer that the trees add to."""


class Trees(Candidate):
    state: TreeState

    def __init__(self, recipe: TreeRecipe = RECIPES["trees"], seed: int = 0) -> None:
        super().__init__()
        self.recipe = recipe
        self.seed = seed
        self.adapts = recipe.labels
        self.ridge: Any = None if recipe.line is None else Ridge()

    def _table(self, graph: Graph, inputs: Inputs, one_graph: bool) -> Rows:
        """All features but the labels nearby."""
        first: Callable[..., Rows] = blocks.own if self.recipe.alone else blocks.around
        parts = [first(graph, inputs)]
        if self.ridge is not None:
            parts.append(self.ridge.smoothed_block(graph, deep=one_graph))
        if self.recipe.labels:
            parts.append(blocks.rank(graph, inputs))
        if len(parts) == 1:
            return lambda rows: np.ascontiguousarray(parts[0](rows), np.float32)
        return lambda rows: np.hstack([part(rows) for part in parts], dtype=np.float32)

    def _residuals(self, domain: Domain, base: float) -> Domain:
        if not base:
            return domain
        return replace(domain, labels=domain.labels - base * self.ridge.score(domain)[:, 0])

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        recipe = self.recipe
        rounds, rate = recipe.rounds, recipe.rate
        if recipe.if_large and is_large(len(domains[0].labelled)):
            rounds, rate = recipe.if_large
        if rounds * classes > _MOST_TREES:  # each class has its own in every round
            fewer = _MOST_TREES // classes
            rounds, rate = fewer, min(rate * rounds / max(fewer, 1), _STEEPEST)
        if rounds < _FEWEST_ROUNDS:
            self.state = TreeState(**vars(_NO_INPUTS), **vars(Forest.constant(classes)))
            return
        base = 0.0
        if self.ridge is not None:
            self.ridge.fit(domains, classes)
            base = recipe.line if recipe.line and self.ridge.is_needed(domains) else 0.0
        domains = [self._residuals(domain, base) for domain in domains]
        if not (recipe.labels or recipe.alone) and domains[0].graph.rows_are_nodes:
            domains = [domain.sampled() for domain in domains]
        source = domains[0]
        inputs = blocks.many_columns(source) if recipe.alone else blocks.few_columns(source)

        prior = None
        if recipe.labels and not source.in_play.all():
            prior = ONE_NUMBER if classes == 1 else prior_of(source.codes, classes)
            rows, near = training_evidence(source, domains[1], prior, inputs.directed, self.seed)
            chosen = [(source, rows)]
            x = np.hstack([self._table(source.graph, inputs, True)(rows), near])
        else:
            rng = np.random.default_rng(self.seed)
            drawn = ((d, rng.permutation(d.training_rows)[: recipe.most_rows]) for d in domains)
            chosen = [(domain, np.sort(rows)) for domain, rows in drawn if len(rows)]
            x = np.vstack([self._table(d.graph, inputs, False)(rows) for d, rows in chosen])
        forest = grow(
            x,
            np.concatenate([domain.labels[rows] for domain, rows in chosen]),
            np.concatenate([domain.weights[rows] for domain, rows in chosen], dtype=float),
            classes,
            recipe.loss,
            max_iter=rounds,
            learning_rate=rate,
            max_leaf_nodes=int(np.clip(len(x) // recipe.rows_per_leaf, *recipe.leaves)),
            random_state=self.seed,
        )
        self.state = TreeState(**vars(inputs), **vars(forest), prior=prior, base=base)

    def score(self, domain: Domain) -> np.ndarray:
        state, count = self.state, len(domain.labelled)
        if not len(state.roots):
            return np.zeros((count, len(state.start)))
        table = self._table(domain.graph, state, state.prior is not None)
        if state.prior is None:
            logits = in_chunks(count, lambda rows: state.logits(table(rows)))
        else:
            near = open_evidence(self._residuals(domain, state.base), state.prior, state.directed)
            rows = np.flatnonzero(~domain.labelled)
            logits = np.zeros((count, len(state.start)))
            for start in range(0, len(rows), CHUNK):
                some = slice(start, start + CHUNK)
                logits[rows[some]] = state.logits(np.hstack([table(rows[some]), near[some]]))
        return logits + state.base * self.ridge.score(domain) if state.base else logits

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Where the trees read labels, only the regression's part."""
        state = self.state
        if self.recipe.labels or not len(state.roots):
            return self.ridge.slopes(graph, state.base * seed) if state.base else None
        width = len(state.columns) + state.axes.shape[1]
        count = width if self.recipe.alone else 2 * width
        rows = np.flatnonzero(seed.any(1))
        found = np.zeros((graph.num_nodes, count), np.float32)
        found[rows] = state.secants(self._table(graph, state, False)(rows), seed[rows], count)
        slopes = found[:, :width]
        if not self.recipe.alone:
            slopes = slopes + averaging(graph).T @ found[:, width:]
        picks = np.arange(graph.num_features)[:, None] == state.columns
        parts = [(slopes, np.hstack([picks, state.axes]))]
        parts += [self.ridge.slopes(graph, state.base * seed)] if state.base else []
        return np.hstack([own for own, _ in parts]), np.hstack([axes for _, axes in parts])


def named(recipe: str, seed: int = 0) -> Trees:
    return Trees(RECIPES[recipe], seed)
