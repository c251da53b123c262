"""Weisfeiler-Lehman subtree counts (Shervashidze et al. 2011), and a simple model on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.logistic import Logistic
from cp_plugins.candidates.trees import Trees
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain

_VALUES = 32  # a feature with more is a measurement, and no part of a node's type
_COLUMNS = 256  # the fullest features are looked at, since they are made dense
_PATTERNS = 50_000  # the commonest are kept, which bounds the model's size
_LENGTH = 10.0  # of a normalised row, which leaves the regression's penalty small


def discrete_columns(graph: Graph) -> np.ndarray:
    """The features that have few values. Together they are a node's type."""
    fullest = np.argsort(-(graph.matrix != 0).sum(axis=0), kind="stable")[:_COLUMNS]
    counts = pd.DataFrame(dense(graph.matrix[:, fullest])).nunique().to_numpy()
    return np.sort(fullest[counts <= _VALUES])


def colours(graph: Graph, columns: np.ndarray, rounds: int) -> np.ndarray:
    """For each round and node, a hash of its colour and its neighbours' in the round before."""
    table = pd.DataFrame(dense(graph.matrix[:, columns]) + np.float32(0)).assign(any=0)
    found = [pd.util.hash_pandas_object(table, index=False).to_numpy()]
    links = graph.links
    for _ in range(rounds):
        around = pd.util.hash_array(found[-1] + np.uint64(1))[links.indices]
        sums = np.diff(np.append(np.uint64(0), around.cumsum())[links.indptr])  # they wrap round
        found.append(pd.util.hash_array(found[-1] + sums))
    return np.array(found).view(np.int64)


def _occurrences(items: Graph, columns: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """For each node in each round, its graph and its colour."""
    graph: Any = items.given
    found = graph.cached(
        ("colours", columns.tobytes(), rounds), lambda: colours(graph, columns, rounds)
    )
    return np.tile(graph.members, rounds + 1), found.ravel()


@dataclass(frozen=True)
class Vocabulary:
    columns: np.ndarray
    """The features that make a node's type."""
    patterns: np.ndarray
    """The colours that several source graphs have."""


class Subtrees(Candidate):
    """``counts`` is ``raw``, ``normalised`` (rows of one length), ``log`` or ``binary``."""

    state: Vocabulary

    def __init__(self, inner: Candidate, rounds: int, counts: str) -> None:
        super().__init__()
        self.inner = inner
        self.rounds = rounds
        self.counts = counts

    def table(self, items: Graph) -> Graph:
        rows, found = _occurrences(items, self.state.columns, self.rounds)
        places = pd.Index(self.state.patterns).get_indexer(found)
        known = places >= 0
        entries = np.ones(known.sum(), np.float32), (rows[known], places[known])
        x = sp.csr_array(entries, (items.num_nodes, len(self.state.patterns)))
        if self.counts == "normalised":
            x = sp.diags_array(_LENGTH / np.sqrt((x * x).sum(axis=1)).clip(1)) @ x
        return Graph({"log": x.log1p(), "binary": x.sign()}.get(self.counts, x), None)

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source: Any = domains[0].graph.given
        columns = source.cached("discrete", lambda: discrete_columns(source))
        pairs = np.column_stack(_occurrences(domains[0].graph, columns, self.rounds))
        seen = pd.DataFrame(pairs).drop_duplicates()[1]
        graphs = seen.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        shared = max(int((graphs > 1).sum()), 1)
        self.state = Vocabulary(columns, graphs.index.to_numpy()[: min(shared, _PATTERNS)])
        self.inner.fit([domain.on(self.table(domain.graph)) for domain in domains], classes)

    def score(self, domain: Domain) -> np.ndarray:
        return self.inner.score(domain.on(self.table(domain.graph)))


def regression(rounds: int, counts: str) -> Subtrees:
    return Subtrees(Logistic(neighbours=False, degree=False, steps=100), rounds, counts)


def wl_counts() -> Subtrees:
    return regression(2, "normalised")


def wl_deep() -> Subtrees:
    return regression(3, "normalised")


def wl_present() -> Subtrees:
    return regression(2, "binary")


def wl_trees(seed: int = 0) -> Subtrees:
    return Subtrees(Trees(seed=seed), 2, "log")
