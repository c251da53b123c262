"""The contract of a simple model, and what it sees of a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from cp_plugins.graph import Graph
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import KNOWN_WEIGHT, Domain, Method, Output, Parts, Terms
from cp_plugins.nn.kept import Kept


@dataclass(frozen=True)
class Side:
    """A graph, the labels that training may see, and what each of them weighs."""

    graph: Graph
    labels: np.ndarray
    weight: float = 1.0

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels >= 0)


def sides_of(step: Step) -> list[Side]:
    sides = [Side(step.source.origin or step.source, step.labels.cpu().numpy())]
    if step.target is not None and step.known is not None:
        sides.append(
            Side(step.target.origin or step.target, step.known.cpu().numpy(), KNOWN_WEIGHT)
        )
    return sides


def averaging(graph: Graph) -> sp.csr_array:
    """The matrix that takes the neighbours' mean. An isolated node is its own neighbour."""

    def build() -> sp.csr_array:
        alone = sp.diags_array((np.diff(graph.links.indptr) == 0).astype(float))
        return normalise_rows(graph.links + alone).astype(np.float32)

    return graph.cached("averaging", build)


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


class Simple(Method):
    """A learner as a method. It is fitted at once, so its epochs do nothing."""

    def __init__(self, parts: Parts, learner: Learner) -> None:
        super().__init__(parts)
        self.learner, self.classes, self.align = learner, parts.classes, parts.alignments(1)

    def prepare(self, step: Step) -> None:
        self.learner.fit(sides_of(step), self.classes)

    def losses(self, step: Step) -> Iterator[Terms]:
        return iter(())

    def forward(self, graph: Graph, domain: Domain = "target") -> Output:
        logits = self.learner(graph.origin or graph)
        placed = torch.as_tensor(logits, dtype=graph.dtype, device=graph.device)
        return Output(placed, placed)
