"""Boosted trees on own features, the neighbours' means and the degree.

scikit-learn grows them. They are kept as arrays, so that a saved model needs no pickle.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from cp_plugins.candidates.base import ABSENT, Candidate
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.large import in_chunks, is_large
from cp_plugins.graph.neighbours import averaged, averaging, structure
from cp_plugins.kernels.forest import add_leaves

_NARROW = 96  # features that are used as they are
_CHOSEN = (24, 64)  # of more, this many are kept: as many as _CELLS allows, for speed
_CELLS = 100_000
_SHARED_ROWS = 1000  # with fewer, starting threads costs more than they save
_AXES = 12  # principal axes, which stand in for the features that are not kept
_ROWS = 50_000  # more barely improve such small trees
_FEATURE_SHARE = 0.3  # for each split, so that no single column decides on another graph
_BINS = 63
_LARGEST_LEAF = 20  # rows that a leaf needs, or fewer where a tree would have under 40 such leaves
_LEAVES_OF_FEW = 40
# A threshold may lie on a common value, which a mean summed in another order passes by this much.
_ROUNDING = 2e-6
_SMALLEST_INPUT = 1e-2  # squared; a slope through a smaller one would be noise


@dataclass(frozen=True)
class Inputs:
    """How a graph becomes the trees' table."""

    columns: np.ndarray
    axes: np.ndarray
    directed: bool


@dataclass(frozen=True)
class Forest(Inputs):
    start: np.ndarray
    """The logits before any tree."""
    classes: np.ndarray
    """For each tree, the class that it scores."""
    roots: np.ndarray
    """For each tree, where its nodes begin in the next three."""
    features: np.ndarray
    """For each node, the column that it splits on; -1 for a leaf."""
    values: np.ndarray
    """A split's threshold, or a leaf's value."""
    children: np.ndarray


def telling(x: Any, labels: np.ndarray, count: int) -> np.ndarray:
    """The columns whose variance lies most between the classes, or between thirds of numbers."""
    if labels.dtype.kind == "f":
        labels = np.searchsorted(np.quantile(labels, [1 / 3, 2 / 3]), labels)
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes = members.sum(axis=1)
    mean = x.mean(axis=0)
    between = sizes @ (dense(members @ x) / np.maximum(sizes, 1)[:, None] - mean) ** 2
    return np.argsort(-between / ((x**2).mean(axis=0) - mean**2 + 1e-6), kind="stable")[:count]


def choose_inputs(source: Domain) -> Inputs:
    graph = source.graph
    x = graph.matrix
    directed = graph.flow is not None
    if (width := graph.num_features) <= _NARROW:
        return Inputs(np.arange(width), np.zeros((width, 0), np.float32), directed)
    rows = source.training_rows
    count = int(np.clip(_CELLS // graph.num_nodes, *_CHOSEN))
    axes = graph.cached(
        "axes", lambda: randomized_svd(x[:_ROWS], _AXES, n_iter=3, random_state=0)[2].T
    )
    return Inputs(telling(x[rows], source.labels[rows], count), axes, directed)


def table_of(graph: Graph, inputs: Inputs) -> Callable[[Any], np.ndarray]:
    """Gives any of the table's rows."""
    own = graph.matrix
    if inputs.axes.size or sp.issparse(own):
        own = np.hstack([dense(own[:, inputs.columns]), own @ inputs.axes])
    if is_large(graph.num_nodes):  # once, and not for each chunk
        own = np.ascontiguousarray(own, np.float32)
    if not graph.rows_are_nodes:  # then they have no neighbours
        return lambda rows: own[rows].astype(np.float32)
    mean = averaging(graph)
    degrees = structure(graph, inputs.directed)

    def table(rows: Any) -> np.ndarray:
        near = averaged(mean, own, rows) if isinstance(rows, slice) else mean[rows] @ own
        return np.hstack([own[rows], near, degrees[rows]], dtype=np.float32)

    return table


def exported(model: Any, inputs: Inputs, classes: int) -> Forest:
    """Of a classifier or a regressor."""
    present = getattr(model, "classes_", np.zeros(1, int))
    scored = present[-model.n_trees_per_iteration_ :]  # two classes share a tree, for the second
    start = np.full(classes, ABSENT)
    start[present] = 0
    start[scored] = model._baseline_prediction.ravel()
    trees = [tree.nodes for one_round in model._predictors for tree in one_round]
    nodes = np.concatenate(trees)
    thresholds = nodes["num_threshold"] + _ROUNDING * (1 + np.abs(nodes["num_threshold"]))
    return Forest(
        **vars(inputs),
        start=start,
        classes=np.tile(scored, len(model._predictors)),
        roots=np.cumsum([0, *map(len, trees[:-1])]),
        features=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        values=np.where(nodes["is_leaf"], nodes["value"], thresholds),
        children=np.column_stack([nodes["left"], nodes["right"]]).astype(np.int32),
    )


class Trees(Candidate):
    """Of many features, it takes the most telling ones and the leading principal axes."""

    state: Forest
    learning_rate = 0.15
    """High, since there are few rounds."""

    def __init__(self, rounds: int = 50, leaves: int = 8, seed: int = 0) -> None:
        super().__init__()
        self.rounds = rounds
        self.leaves = leaves
        self.seed = seed

    def table(self, graph: Graph) -> np.ndarray:
        return table_of(graph, self.state)(slice(None))

    def grown(self, domains: Sequence[Domain]) -> tuple[Any, Inputs]:
        domains = [d.sampled() if d.graph.rows_are_nodes else d for d in domains]
        inputs = choose_inputs(domains[0])
        rng = np.random.default_rng(self.seed)
        chosen = [(d, np.sort(rng.permutation(d.training_rows)[:_ROWS])) for d in domains]
        x = np.vstack([table_of(d.graph, inputs)(rows) for d, rows in chosen])
        y = np.concatenate([d.labels[rows] for d, rows in chosen])
        weights = np.concatenate([d.weights[rows] for d, rows in chosen], dtype=float)
        return self.boosted(x, y, weights), inputs

    def _booster(self, **settings: Any) -> Any:
        return HistGradientBoostingClassifier(**settings)

    def boosted(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
        model = self._booster(
            max_iter=self.rounds,
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=int(np.clip(len(y) // _LEAVES_OF_FEW, 1, _LARGEST_LEAF)),
            l2_regularization=1.0,
            max_features=_FEATURE_SHARE,
            max_bins=_BINS,
            early_stopping=False,
            random_state=self.seed,
        )
        with threadpool_limits(1, "openmp") if len(y) < _SHARED_ROWS else nullcontext():
            return model.fit(x, y, weights if np.ptp(weights) else None)

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        self.state = exported(*self.grown(domains), classes)

    def _logits(self, table: np.ndarray) -> np.ndarray:
        forest = self.state
        logits = np.tile(forest.start, (len(table), 1))
        nodes = forest.features, forest.values, forest.children
        add_leaves(table, forest.classes, forest.roots, *nodes, logits)
        return logits

    def score(self, domain: Domain) -> np.ndarray:
        table = table_of(domain.graph, self.state)
        return in_chunks(domain.graph.num_nodes, lambda rows: self._logits(table(rows)))

    def _secants(self, table: np.ndarray, seed: np.ndarray, count: int) -> np.ndarray:
        """Trees are flat, so a slope is that of the line from an input of 0 to its value."""
        whole = self._logits(table)
        found = np.zeros((len(table), count), np.float32)
        for k in range(count):
            without = table.copy()
            without[:, k] = 0
            change = ((whole - self._logits(without)) * seed).sum(1)
            found[:, k] = change * table[:, k] / np.maximum(table[:, k] ** 2, _SMALLEST_INPUT)
        return found

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns, axes = self.state.columns, self.state.axes
        width = len(columns) + axes.shape[1]
        rows = np.flatnonzero(seed.any(1))
        found = np.zeros((graph.num_nodes, 2 * width), np.float32)
        found[rows] = self._secants(self.table(graph)[rows], seed[rows], 2 * width)
        picks = np.arange(graph.num_features)[:, None] == columns
        return found[:, :width] + averaging(graph).T @ found[:, width:], np.hstack([picks, axes])
