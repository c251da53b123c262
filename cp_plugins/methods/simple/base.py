"""The contract of a simple model, and what it sees of a graph."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from cp_plugins.graph import Graph
from cp_plugins.graph.labels import UNLABELLED, labelled
from cp_plugins.graph.large import is_large
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import KNOWN_WEIGHT, Domain, Method, Output, Parts, Terms
from cp_plugins.nn.kept import Kept

SAMPLED, _REACH = 20_000, 200_000  # labels of a large graph that a model sees; nodes around them


@dataclass(frozen=True)
class Side:
    """A graph, the labels that training may see, and what each of them weighs."""

    graph: Graph
    labels: np.ndarray
    weight: float | np.ndarray = 1.0
    """One for all rows, or one for each."""

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(labelled(self.labels))

    @property
    def weights(self) -> np.ndarray:
        """For each row."""
        return np.broadcast_to(np.float32(self.weight), len(self.labels))

    def sampled(self, neighbours: bool = True) -> "Side":
        """Of a large graph, a sample of the labelled nodes, with all their neighbours."""
        graph, links = self.graph, self.graph.links
        if not is_large(graph.num_nodes) or not len(rows := self.rows):
            return self
        rng = np.random.default_rng(0)
        rows = rng.choice(rows, min(SAMPLED, len(rows)), replace=False)
        reached = (links.indptr[rows + 1] - links.indptr[rows] + 1).cumsum()
        rows = rows[: max(np.searchsorted(reached, _REACH), SAMPLED // 10)] if neighbours else rows
        nodes = np.union1d(rows, links[rows].indices if neighbours else rows)
        labels = np.where(np.isin(nodes, rows), self.labels[nodes], UNLABELLED)
        part = graph.with_links(links[nodes][:, nodes], graph.matrix[nodes])
        part.flow = None if graph.flow is None else graph.flow[nodes]
        return Side(part, labels, self.weights[nodes])


def sides_of(step: Step) -> list[Side]:
    labels = step.labels.cpu().numpy()
    weight: Any = np.ones(len(labels)) if step.sources else 1.0
    for source in step.sources:
        weight[source.rows] = source.weight / max(labelled(labels[source.rows]).sum(), 1)
    sides = [Side(step.source.origin or step.source, labels, weight / np.max(weight))]
    if step.target is not None and step.known is not None:
        sides.append(
            Side(step.target.origin or step.target, step.known.cpu().numpy(), KNOWN_WEIGHT)
        )
    return sides


def averaging(graph: Graph) -> sp.csr_array:
    """The matrix that takes the neighbours' mean. An isolated node is its own neighbour."""

    def build() -> sp.csr_array:
        alone = sp.diags_array((np.diff(graph.links.indptr) == 0).astype(graph.links.dtype))
        if not is_large(graph.num_nodes):
            return normalise_rows(graph.links + alone).astype(np.float32)
        result = sp.csr_array(graph.links + alone, dtype=np.float32)
        result.data /= result.sum(axis=1).repeat(np.diff(result.indptr))
        return result

    return (graph.origin or graph).cached("averaging", build)


def structure(graph: Graph, directed: Any) -> np.ndarray:
    """Log degree and, for a model of directed graphs, log out- and in-degree."""
    degrees = np.diff(graph.links.indptr)[:, None]
    flow = np.tile(degrees / 2, 2) if graph.flow is None else graph.flow
    return np.log1p(np.hstack([degrees, flow]) if directed else degrees).astype(np.float32)


class Learner(Kept):
    def fit(self, sides: Sequence[Side], classes: int) -> None:
        raise NotImplementedError

    def forward(self, graph: Graph) -> np.ndarray:
        """Logits for every node."""
        raise NotImplementedError

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """G and W, where G Wᵀ is the slope of Σ seed ∘ logits in the features."""
        raise NotImplementedError


class PerLabel(Learner):
    """A learner for each column of a matrix of labels. Its logits are each label's log odds."""

    def __init__(self, learner: Learner, labels: int) -> None:
        super().__init__()
        self.each: Any = nn.ModuleList(copy.deepcopy(learner) for _ in range(labels))

    def fit(self, sides: Sequence[Side], classes: int) -> None:
        for label, learner in enumerate(self.each):
            learner.fit([replace(side, labels=side.labels[:, label]) for side in sides], 2)

    def forward(self, graph: Graph) -> np.ndarray:
        return np.hstack([np.diff(learner(graph), axis=1) for learner in self.each])


class Simple(Method):
    """A learner as a method. It is fitted at once, so its epochs do nothing."""

    def __init__(self, parts: Parts, learner: Learner) -> None:
        super().__init__(parts)
        if not parts.recipe.head.exclusive:
            learner = PerLabel(learner, parts.classes)
        self.learner, self.classes, self.align = learner, parts.classes, parts.alignments(1)

    def prepare(self, step: Step) -> None:
        self.learner.fit(sides_of(step), self.classes)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(())

    def forward(self, graph: Graph, domain: Domain = "target") -> Output:
        logits = self.learner(graph.origin or graph)
        placed = torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)
        return Output(placed, placed)
