"""Boosted trees on own features, the neighbours' means and the degree.

scikit-learn grows them. They are kept as arrays, so that a saved model needs no pickle.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.extmath import randomized_svd

from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.items import Items
from cp_plugins.graph.large import in_chunks
from cp_plugins.kernels.forest import add_leaves
from cp_plugins.methods.base import Parts
from cp_plugins.methods.simple.base import Learner, Side, Simple, averaging, structure

_NARROW = 96  # features that are used as they are
_CELLS, _AXES, _ROWS = 100_000, 12, 50_000
_ABSENT = -12.0  # the logit of a class without a training label


def _telling(x: Any, labels: np.ndarray, count: int) -> np.ndarray:
    """The columns whose variance lies most between the classes."""
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes, mean = members.sum(axis=1), x.mean(axis=0)
    between = sizes @ (dense(members @ x) / np.maximum(sizes, 1)[:, None] - mean) ** 2
    return np.argsort(-between / ((x**2).mean(axis=0) - mean**2 + 1e-6), kind="stable")[:count]


class Trees(Learner):
    """Of many features, it takes the most telling ones and the leading principal axes."""

    def __init__(self, rounds: int = 50, leaves: int = 8, seed: int = 0) -> None:
        super().__init__()
        self.rounds, self.leaves, self.seed = rounds, leaves, seed

    def _rows(self, graph: Graph) -> Callable[[slice], np.ndarray]:
        """Gives any run of the table's rows."""
        own, columns, axes = graph.matrix, self.kept["columns"], self.kept["axes"]
        if axes.size or sp.issparse(own):
            own = np.hstack([dense(own[:, columns]), own @ axes])
        if isinstance(graph, Items):  # they have no neighbours
            return lambda rows: own[rows].astype(np.float32)
        mean, degrees = averaging(graph), structure(graph, self.kept["directed"])
        return lambda rows: np.hstack(
            [own[rows], mean[rows] @ own, degrees[rows]], dtype=np.float32
        )

    def table(self, graph: Graph) -> np.ndarray:
        return self._rows(graph)(slice(None))

    def _choose_features(self, source: Side) -> None:
        x, width = source.graph.matrix, source.graph.num_features
        columns, axes = np.arange(width), np.zeros((width, 0), np.float32)
        if width > _NARROW:
            count = int(np.clip(_CELLS // source.graph.num_nodes, 24, 64))
            columns = _telling(x[source.rows], source.labels[source.rows], count)
            axes = source.graph.cached(
                "axes", lambda: randomized_svd(x[:_ROWS], _AXES, n_iter=3, random_state=0)[2].T
            )
        self.kept = {
            "columns": columns,
            "axes": axes,
            "directed": np.array(source.graph.flow is not None),
        }

    def grow(self, sides: Sequence[Side]) -> HistGradientBoostingClassifier:
        sides = [side if isinstance(side.graph, Items) else side.sampled() for side in sides]
        self._choose_features(sides[0])
        rng = np.random.default_rng(self.seed)
        chosen = [(side, np.sort(rng.permutation(side.rows)[:_ROWS])) for side in sides]
        y = np.concatenate([side.labels[rows] for side, rows in chosen])
        weights = np.concatenate([side.weights[rows] for side, rows in chosen], dtype=float)
        return HistGradientBoostingClassifier(
            max_iter=self.rounds,
            learning_rate=0.15,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=int(np.clip(len(y) // 40, 1, 20)),
            l2_regularization=1.0,
            max_features=0.3,
            max_bins=63,
            early_stopping=False,
            random_state=self.seed,
        ).fit(
            np.vstack([self.table(side.graph)[rows] for side, rows in chosen]),
            y,
            weights if np.ptp(weights) else None,
        )

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        model = self.grow(sides)
        # Two classes share one tree a round, which scores the second.
        scored = model.classes_[-model.n_trees_per_iteration_ :]
        start = np.full(classes, _ABSENT)
        start[model.classes_], start[scored] = 0, model._baseline_prediction.ravel()
        trees = [tree.nodes for one_round in model._predictors for tree in one_round]
        nodes = np.concatenate(trees)
        self.kept |= {
            "start": start,
            "classes": np.tile(scored, len(model._predictors)),
            "roots": np.cumsum([0, *map(len, trees[:-1])]),
            "features": np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
            "values": np.where(nodes["is_leaf"], nodes["value"], nodes["num_threshold"]),
            "children": np.column_stack([nodes["left"], nodes["right"]]).astype(np.int32),
        }

    def _logits(self, table: np.ndarray) -> np.ndarray:
        logits = np.tile(self.kept["start"], (len(table), 1))
        forest = (self.kept[key] for key in ("classes", "roots", "features", "values", "children"))
        add_leaves(table, *forest, logits)
        return logits

    def forward(self, graph: Graph) -> np.ndarray:
        table = self._rows(graph)
        return in_chunks(graph.num_nodes, lambda rows: self._logits(table(rows)))

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Trees are flat, so a slope is that of the line from an input of 0 to its value."""
        rows, columns, axes = np.flatnonzero(seed.any(1)), self.kept["columns"], self.kept["axes"]
        table, width = self.table(graph)[rows], len(columns) + axes.shape[1]
        found, whole = np.zeros((graph.num_nodes, 2 * width), np.float32), self._logits(table)
        for k in range(2 * width):
            without = table.copy()
            without[:, k] = 0
            change = ((whole - self._logits(without)) * seed[rows]).sum(1)
            found[rows, k] = change * table[:, k] / np.maximum(table[:, k] ** 2, 1e-2)
        picks = np.arange(graph.num_features)[:, None] == columns
        return found[:, :width] + averaging(graph).T @ found[:, width:], np.hstack([picks, axes])


def method(parts: Parts, rounds: int, leaves: int) -> Simple:
    return Simple(parts, Trees(rounds, leaves, parts.seed))
