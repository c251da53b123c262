"""Boosted trees on a row's own features, for a table whose columns already sum up its links."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cp_plugins.candidates.trees import Inputs, Trees, exported, telling
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.large import in_chunks

_COLUMNS = 500  # of more, the most telling are kept
_ROWS = 60_000
_ROWS_PER_LEAF = 800
_LEAVES = (6, 31)


class TableTrees(Trees):
    learning_rate = 0.05

    def __init__(self, seed: int = 0) -> None:
        super().__init__(rounds=150, seed=seed)

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        rng = np.random.default_rng(self.seed)
        chosen = [(d, np.sort(rng.permutation(d.training_rows)[:_ROWS])) for d in domains]
        source, rows = chosen[0]
        columns = np.arange(source.graph.num_features)
        if len(columns) > _COLUMNS:
            columns = np.sort(telling(source.graph.matrix[rows], source.labels[rows], _COLUMNS))
        x = np.vstack([dense(d.graph.matrix[rows][:, columns]) for d, rows in chosen])
        y = np.concatenate([d.labels[rows] for d, rows in chosen])
        weights = np.concatenate([d.weights[rows] for d, rows in chosen], dtype=float)
        self.leaves = int(np.clip(len(y) // _ROWS_PER_LEAF, *_LEAVES))
        inputs = Inputs(columns, np.zeros((source.graph.num_features, 0), np.float32), False)
        self.state = exported(self.boosted(x, y, weights), inputs, classes)

    def _rows(self, graph: Graph, rows: Any) -> np.ndarray:
        return np.ascontiguousarray(dense(graph.matrix[rows][:, self.state.columns]))

    def score(self, domain: Domain) -> np.ndarray:
        graph = domain.graph
        return in_chunks(graph.num_nodes, lambda rows: self._logits(self._rows(graph, rows)))

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self.state.columns
        rows = np.flatnonzero(seed.any(1))
        found = np.zeros((graph.num_nodes, len(columns)), np.float32)
        found[rows] = self._secants(self._rows(graph, rows), seed[rows], len(columns))
        return found, (np.arange(graph.num_features)[:, None] == columns).astype(np.float32)


class TableMean(TableTrees):
    loss = "squared_error"

    def _booster(self, **settings: Any) -> Any:
        return HistGradientBoostingRegressor(loss=self.loss, **settings)


class TableMedian(TableMean):
    loss = "absolute_error"
    learning_rate = 0.08
