"""Weisfeiler-Lehman subtree counts (Shervashidze et al. 2011), and a simple model on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Parts
from cp_plugins.methods.simple.base import Learner, Side, Simple
from cp_plugins.methods.simple.logistic import Logistic

_VALUES, _COLUMNS, _PATTERNS = 32, 256, 50_000
_LENGTH = 10.0  # of a normalised row, which leaves the regression's penalty small


def discrete_columns(graph: Graph) -> np.ndarray:
    """The features that have few values. Together they are a node's type."""
    fullest = np.argsort(-(graph.matrix != 0).sum(axis=0), kind="stable")[:_COLUMNS]
    counts = pd.DataFrame(dense(graph.matrix[:, fullest])).nunique().to_numpy()
    return np.sort(fullest[counts <= _VALUES])


def colours(graph: Graph, columns: np.ndarray, rounds: int) -> np.ndarray:
    """For each round and node, a hash of its colour and its neighbours' in the round before."""
    table = pd.DataFrame(dense(graph.matrix[:, columns]) + np.float32(0)).assign(any=0)
    found, links = [pd.util.hash_pandas_object(table, index=False).to_numpy()], graph.links
    for _ in range(rounds):
        around = pd.util.hash_array(found[-1] + np.uint64(1))[links.indices]
        sums = np.diff(np.append(np.uint64(0), around.cumsum())[links.indptr])  # they wrap round
        found.append(pd.util.hash_array(found[-1] + sums))
    return np.array(found).view(np.int64)


class Subtrees(Learner):
    """``counts`` is ``raw``, ``normalised`` (rows of one length), ``log`` or ``binary``."""

    def __init__(self, inner: Learner, rounds: int, counts: str) -> None:
        super().__init__()
        self.inner, self.rounds, self.counts = inner, rounds, counts

    def _colours(self, items: Graph) -> tuple[np.ndarray, np.ndarray]:
        graph: Any = items.given
        columns = self.kept["columns"]
        found = graph.cached(
            ("colours", columns.tobytes(), self.rounds),
            lambda: colours(graph, columns, self.rounds),
        )
        return np.tile(graph.members, self.rounds + 1), found.ravel()

    def table(self, items: Graph) -> Graph:
        (rows, found), patterns = self._colours(items), self.kept["patterns"]
        places = pd.Index(patterns).get_indexer(found)
        entries = np.ones((places >= 0).sum(), np.float32), (rows[places >= 0], places[places >= 0])
        x = sp.csr_array(entries, (items.num_nodes, len(patterns)))
        if self.counts == "normalised":
            x = sp.diags_array(_LENGTH / np.sqrt((x * x).sum(axis=1)).clip(1)) @ x
        return Graph({"log": x.log1p(), "binary": x.sign()}.get(self.counts, x), None)

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        source: Any = sides[0].graph.given
        self.kept = {"columns": source.cached("discrete", lambda: discrete_columns(source))}
        seen = pd.DataFrame(np.column_stack(self._colours(sides[0].graph))).drop_duplicates()[1]
        graphs = seen.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        shared = max(int((graphs > 1).sum()), 1)
        self.kept["patterns"] = graphs.index.to_numpy()[: min(shared, _PATTERNS)]
        self.inner.fit([replace(side, graph=self.table(side.graph)) for side in sides], classes)

    def forward(self, graph: Graph) -> np.ndarray:
        return self.inner(self.table(graph))


def regression(rounds: int, counts: str) -> Subtrees:
    return Subtrees(Logistic(neighbours=False, degree=False, steps=100), rounds, counts)


def method(parts: Parts, rounds: int, counts: str) -> Simple:
    return Simple(parts, regression(rounds, counts))
