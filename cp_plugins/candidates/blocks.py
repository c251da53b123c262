"""Blocks of features. A block gives any rows of its table, so a large one is never held whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import behind
from cp_plugins.graph.large import is_large
from cp_plugins.graph.neighbours import averaged, averaging, standing, structure

Rows = Callable[[Any], np.ndarray]
"""From a slice or an array of rows to their features."""

_NARROW = 96  # features that are used as they are
_CHOSEN = (24, 64)  # of more, this many are kept: as many as _CELLS allows, for speed
_CELLS = 100_000
_AXES = 12  # principal axes, which stand in for the features that are not kept
_WIDE = 500  # features of a table that has no neighbours' means beside them
_ROWS = 50_000


@dataclass(frozen=True)
class Inputs:
    """Which of a graph's features a model takes."""

    columns: np.ndarray
    axes: np.ndarray
    directed: bool


def telling(x: Any, labels: np.ndarray, count: int) -> np.ndarray:
    """The columns whose variance lies most between the classes, or between thirds of numbers."""
    if labels.dtype.kind == "f":
        labels = np.searchsorted(np.quantile(labels, [1 / 3, 2 / 3]), labels)
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes = members.sum(axis=1)
    mean = x.mean(axis=0)
    between = sizes @ (dense(members @ x) / np.maximum(sizes, 1)[:, None] - mean) ** 2
    return np.argsort(-between / ((x**2).mean(axis=0) - mean**2 + 1e-6), kind="stable")[:count]


def few_columns(source: Domain) -> Inputs:
    """Of many features, the most telling ones and the leading principal axes."""
    graph, rows = source.graph, source.training_rows
    x = graph.matrix
    directed = behind(graph).flow is not None
    if (width := graph.num_features) <= _NARROW:
        return Inputs(np.arange(width), np.zeros((width, 0), np.float32), directed)
    count = int(np.clip(_CELLS // graph.num_nodes, *_CHOSEN))
    axes = graph.cached(
        "axes", lambda: randomized_svd(x[:_ROWS], _AXES, n_iter=3, random_state=0)[2].T
    )
    return Inputs(telling(x[rows], source.labels[rows], count), axes, directed)


def many_columns(source: Domain) -> Inputs:
    graph, rows = source.graph, source.training_rows[:: 1 + len(source.training_rows) // _ROWS]
    columns = np.arange(graph.num_features)
    if len(columns) > _WIDE:
        columns = np.sort(telling(graph.matrix[rows], source.labels[rows], _WIDE))
    return Inputs(columns, np.zeros((graph.num_features, 0), np.float32), False)


def own(graph: Graph, inputs: Inputs) -> Rows:
    """A row's own features."""
    return lambda rows: dense(graph.matrix[rows][:, inputs.columns])


def around(graph: Graph, inputs: Inputs) -> Rows:
    """Own features and, for nodes, the neighbours' means and the degree."""
    x = graph.matrix
    if inputs.axes.size or sp.issparse(x):
        x = np.hstack([dense(x[:, inputs.columns]), x @ inputs.axes])
    if is_large(graph.num_nodes):  # once, and not for each chunk
        x = np.ascontiguousarray(x, np.float32)
    if not graph.rows_are_nodes:
        return lambda rows: x[rows]
    mean = averaging(graph)
    degrees = structure(graph, inputs.directed)

    def table(rows: Any) -> np.ndarray:
        near = averaged(mean, x, rows) if isinstance(rows, slice) else mean[rows] @ x
        return np.hstack([x[rows], near, degrees[rows]], dtype=np.float32)

    return table


def rank(graph: Graph, inputs: Inputs) -> Rows:
    """A node's standing among its neighbours."""
    if not graph.rows_are_nodes:
        return lambda rows: np.zeros((graph.num_nodes, 0), np.float32)[rows]
    return lambda rows: standing(graph, inputs.directed)[rows]
