"""Sums over the rows around a row, for nodes and for edges."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.items import behind, count_items, pair_keys
from cp_plugins.graph.neighbours import averaged, averaging
from cp_plugins.graph.operators import inverse


def _per_row(counts: np.ndarray) -> np.ndarray:
    """A column that turns sums over this many into means."""
    return inverse(counts).astype(np.float32)[:, None]


class Surroundings:
    """``values`` is always a matrix with a row for each of the graph's rows."""

    degrees: np.ndarray
    """For each row, the number of rows that touch it."""

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the rows that touch each row."""
        raise NotImplementedError

    def sums(self, values: np.ndarray, rows: np.ndarray, directed: bool) -> Iterator[np.ndarray]:
        """For these rows, a sum for each way of being near. A way may lead back to the row."""
        raise NotImplementedError

    @property
    def twins(self) -> np.ndarray | None:
        """A number for each row, which its copies and reverses share. None if it can have none."""
        return None

    def share_of(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the share of those that touch it that are in this mask."""
        return self.mean(rows[:, None].astype(np.float32))[:, 0] * (self.degrees > 0)

    def solve(self, anchor: np.ndarray, fixed: np.ndarray, alpha: float, steps: int) -> np.ndarray:
        """APPNP's lower-level problem (Eq. 1), with the ``fixed`` rows held at their anchors.

        Each step is one of projected gradient descent, in the coordinates H / √degree.
        """
        free = np.where(fixed, 0, 1 - alpha).astype(np.float32)[:, None]
        pull = (1 - free) * anchor
        h = anchor
        for _ in range(steps):
            h = self.mean(h)
            h *= free
            h += pull
        return h


class _OfNodes(Surroundings):
    def __init__(self, graph: Graph) -> None:
        self._links = graph.links
        self._arcs = None if graph.flow is None else graph.arcs
        self._mean = averaging(graph)
        self.degrees = np.diff(graph.links.indptr)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return averaged(self._mean, values)

    def sums(self, values: np.ndarray, rows: np.ndarray, directed: bool) -> Iterator[np.ndarray]:
        near = self.mean(values)
        degrees = self.degrees[:, None].astype(np.float32)
        yield (near * degrees)[rows]
        # Two hops: each neighbour has one vote, and then each path has.
        own = self._mean[rows]
        yield degrees[rows] * (own @ near)
        yield degrees[rows] * (own @ (near * degrees))
        if directed:
            arcs: Any = self._links.sign() if self._arcs is None else self._arcs
            forward = arcs @ values
            backward = arcs.T @ values
            yield forward[rows]
            yield backward[rows]
            yield arcs[rows] @ (backward * _per_row(arcs.sum(axis=0)))  # those who point alike
            yield (arcs.T @ (forward * _per_row(arcs.sum(axis=1))))[rows]


class _OfEdges(Surroundings):
    """Edges touch if they share an end."""

    def __init__(self, graph: Graph) -> None:
        assert graph.pairs is not None
        self._ends = graph.pairs
        self._nodes = graph.num_nodes
        self._neighbours = averaging(graph)
        self._leaving, self._entering = (self._members(end, self._nodes) for end in self._ends)
        self._counts = np.bincount(self._ends.ravel(), minlength=self._nodes)
        self.degrees = self._counts[self._ends].sum(0) - 2

    @staticmethod
    def _members(owners: np.ndarray, count: int) -> sp.csr_array:
        entries = np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))
        return sp.csr_array(entries, (count, len(owners)))

    @cached_property
    def twins(self) -> np.ndarray:
        return pd.factorize(pair_keys(self._ends, self._nodes))[0]

    def mean(self, values: np.ndarray) -> np.ndarray:
        at_nodes = self._leaving @ values + self._entering @ values
        first, second = self._ends
        return (at_nodes[first] + at_nodes[second] - 2 * values) * _per_row(self.degrees)

    def sums(self, values: np.ndarray, rows: np.ndarray, directed: bool) -> Iterator[np.ndarray]:
        ends = self._ends[:, rows]
        at_nodes = [self._leaving @ values, self._entering @ values]
        if directed:
            ways = 2 * self.twins + (self._ends[0] < self._ends[1])
            by_way = self._members(ways, 2 * len(ways)) @ values
            yield by_way[ways[rows]]
            yield by_way[ways[rows] ^ 1]  # the reverse
        else:
            yield (self._members(self.twins, len(self.twins)) @ values)[self.twins[rows]]
            at_nodes = [at_nodes[0] + at_nodes[1]]
            busier_first = self._counts[ends[0]] > self._counts[ends[1]]
            ends = np.where(busier_first, ends, ends[::-1])
        counts = self._counts[:, None].astype(np.float32)
        beyond = [counts * (self._neighbours @ (own * _per_row(self._counts))) for own in at_nodes]
        for sums in (*at_nodes, *beyond):
            yield from sums[ends]


class _Apart(Surroundings):
    """The graphs of a set, none of which touches another."""

    def __init__(self, graph: Graph) -> None:
        self.degrees = np.zeros(count_items(graph), int)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values)

    def sums(self, values: np.ndarray, rows: np.ndarray, directed: bool) -> Iterator[np.ndarray]:
        return iter(())


def surroundings(graph: Graph) -> Surroundings:
    whole = behind(graph)
    kind: Callable[[Graph], Surroundings] = _OfNodes if whole.pairs is None else _OfEdges
    if whole.members is not None:
        kind = _Apart
    return whole.plainest.cached(("surroundings", whole.flow is None), lambda: kind(whole.plainest))
