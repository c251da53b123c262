"""Boosted trees as a learner. scikit-learn grows them, and they are kept as plain arrays."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from cp_plugins.candidates.base import ABSENT
from cp_plugins.errors import CpgdaError
from cp_plugins.kernels.forest import add_leaves

_SHARED_ROWS = 1000  # with fewer, starting threads costs more than they save
_FEATURE_SHARE = 0.3  # for each split, so that no single column decides on another graph
_BINS = 63
_LARGEST_LEAF = 20  # rows that a leaf needs, or fewer where a tree would have under 40 such leaves
_LEAVES_OF_FEW = 40
# A threshold may lie on a common value, which a mean summed in another order passes by this much.
_ROUNDING = 2e-6
_SMALLEST_INPUT = 1e-2  # squared; a slope through a smaller one would be noise
_CHECKED = 25  # rows on which the arrays must agree with scikit-learn


@dataclass(frozen=True)
class Forest:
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

    @classmethod
    def constant(cls, classes: int) -> "Forest":
        none = np.zeros(0, np.int32)
        return cls(np.zeros(classes), none, none, none, np.zeros(0), none.reshape(0, 2))

    def logits(self, table: np.ndarray) -> np.ndarray:
        logits = np.tile(self.start, (len(table), 1))
        nodes = self.features, self.values, self.children
        add_leaves(table, self.classes, self.roots, *nodes, logits)
        return logits

    def secants(self, table: np.ndarray, seed: np.ndarray, count: int) -> np.ndarray:
        """Trees are flat, so a slope is that of the line from an input of 0 to its value."""
        whole = self.logits(table)
        found = np.zeros((len(table), count), np.float32)
        for k in range(count):
            without = table.copy()
            without[:, k] = 0
            change = ((whole - self.logits(without)) * seed).sum(1)
            found[:, k] = change * table[:, k] / np.maximum(table[:, k] ** 2, _SMALLEST_INPUT)
        return found


def _exported(model: Any, classes: int) -> Forest:
    present = getattr(model, "classes_", np.zeros(1, int))
    scored = present[-model.n_trees_per_iteration_ :]  # two classes share a tree, for the second
    start = np.full(classes, ABSENT)
    start[present] = 0
    start[scored] = model._baseline_prediction.ravel()
    trees = [tree.nodes for one_round in model._predictors for tree in one_round]
    nodes = np.concatenate(trees)
    return Forest(
        start=start,
        classes=np.tile(scored, len(model._predictors)),
        roots=np.cumsum([0, *map(len, trees[:-1])]),
        features=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        values=np.where(nodes["is_leaf"], nodes["value"], nodes["num_threshold"]),
        children=np.column_stack([nodes["left"], nodes["right"]]).astype(np.int32),
    )


def grow(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int, loss: str, **settings: Any
) -> Forest:
    """``loss`` and ``settings`` are scikit-learn's. For numbers, ``classes`` is 1."""
    kind = HistGradientBoostingClassifier if loss == "log_loss" else HistGradientBoostingRegressor
    model = kind(
        loss=loss,
        min_samples_leaf=int(np.clip(len(y) // _LEAVES_OF_FEW, 1, _LARGEST_LEAF)),
        l2_regularization=1.0,
        max_features=_FEATURE_SHARE,
        max_bins=_BINS,
        early_stopping=False,
        **settings,
    )
    with threadpool_limits(1, "openmp") if len(y) < _SHARED_ROWS else nullcontext():
        model.fit(x, y, weights if np.ptp(weights) else None)
    forest = _exported(model, classes)

    # The export reads private attributes, which a later scikit-learn may change.
    theirs = model._raw_predict(x[:_CHECKED])
    ours = forest.logits(x[:_CHECKED])[:, forest.classes[: theirs.shape[1]]]
    if not np.allclose(ours, theirs, atol=1e-4):
        raise CpgdaError("this version of scikit-learn stores its trees in an unknown way")
    margins = np.where(forest.features < 0, 0, _ROUNDING * (1 + np.abs(forest.values)))
    return replace(forest, values=forest.values + margins)
