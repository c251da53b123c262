"""Pair-Align (Liu et al. 2024): the source's labels and messages get the target's mix."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, normalise_rows
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.layers import Dropout, Linear

_MOST_CLASSES, _FLOOR, _EXACT = 20, 1e-4, 1e3


def ratios(confusion: np.ndarray, wanted: np.ndarray, penalty: float) -> np.ndarray:
    """The w ≥ 0 with w·π = 1 that minimises ‖Σ w - ν‖² + λ ‖w - 1‖². Σ's columns sum to π."""
    count, root = len(wanted), np.sqrt(penalty)
    system = np.vstack([confusion, root * np.eye(count), _EXACT * confusion.sum(0)])
    return nnls(system, np.concatenate([wanted, np.full(count, root), [_EXACT]]))[0]


def message_weights(
    source: Graph,
    labels: np.ndarray,
    q: np.ndarray,
    target: Graph,
    p: np.ndarray,
    penalty: float,
    receivers: np.ndarray | None = None,
) -> np.ndarray:
    """γ_ab, for messages to class a from class b. ``q`` and ``p`` are the graphs' predictions.

    ``receivers`` is a mask of the target's nodes, if they are only a part of their graph.
    """
    classes, (to, of) = q.shape[1], source.links.nonzero()
    to, of = (end[(labels[to] >= 0) & (labels[of] >= 0)] for end in (to, of))
    rows: Any = slice(None) if receivers is None else np.flatnonzero(receivers)
    messages = target.links.sign()[rows]
    if not len(to) or not messages.nnz:
        return np.ones((classes, classes))
    kinds = labels[to] * classes + labels[of]
    sums = [(q[to[kinds == k]].T @ q[of[kinds == k]]).ravel() for k in range(classes**2)]
    confusion = np.column_stack(sums) / len(to)
    wanted = (p[rows].T @ (messages @ p)).ravel() / messages.nnz
    shares = confusion.sum(0)
    then, now = (
        x.reshape(classes, classes) + _FLOOR
        for x in (shares, ratios(confusion, wanted, penalty) * shares)
    )
    return (now / now.sum(1, keepdims=True)) / (then / then.sum(1, keepdims=True))


class PairAlign(Method):
    """GraphSAGE with mean aggregation. Only training sees the weighted messages."""

    def __init__(
        self, parts: Parts, layers: int, every: int, label_penalty: float, edge_penalty: float
    ) -> None:
        super().__init__(parts)
        if parts.classes > _MOST_CLASSES:
            raise ConfigError(
                f"pair-align takes up to {_MOST_CLASSES} classes, since it solves for each pair"
            )
        widths = pairwise([parts.features, *[parts.hidden] * layers])
        self.layers: Any = nn.ModuleList(Linear(inputs, 2 * outputs) for inputs, outputs in widths)
        self.drop, self.head = Dropout(parts.dropout), Linear(parts.hidden, parts.classes)
        self.align, self.ridges = parts.alignments(parts.hidden), (label_penalty, edge_penalty)
        self.every, self.epochs = every, parts.recipe.values["epochs"]
        self._weights: dict[str, tuple[Tensor, Operator]] = {}

    def conclude(self, lesson: Any) -> None:
        self._weights = {}

    def _sage(self, graph: Graph, mean: Operator) -> Output:
        h: Any = self.inputs(graph)
        for layer in self.layers:
            own, near = layer(self.drop(h)).chunk(2, 1)
            h = (own + mean @ near.contiguous()).relu()
        return Output(h, self.head(h))

    def forward(self, graph: Graph, domain: Role) -> Output:
        return self._sage(
            graph, graph.operator("unlooped-mean", lambda: normalise_rows(graph.links))
        )

    @torch.no_grad()
    def _estimate(self, step: Step, target: Graph, logits: Tensor) -> tuple[Tensor, Operator]:
        source, labels = step.source, step.labels.cpu().numpy()
        q, p = (
            x.softmax(1).cpu().numpy().astype(float)
            for x in (logits, self(target, "target").logits)
        )
        confusion = q[labels >= 0].T @ np.eye(q.shape[1])[labels[labels >= 0]] / (labels >= 0).sum()
        own = None if step.target_rows is None else step.target_rows.mask
        gamma = message_weights(source, labels, q, target, p, self.ridges[1], own)
        classes, links = np.where(labels >= 0, labels, q.argmax(1)), sp.coo_array(source.links)
        links.data = links.data * gamma[classes[links.row], classes[links.col]]
        weights = ratios(confusion, (p if own is None else p[own]).mean(0), self.ridges[0]) + _FLOOR
        return source.place(weights), source.place(normalise_rows(links))

    def losses(self, step: Step) -> Iterator[Terms]:
        key = step.source.fingerprint
        weights, mean = self._weights.get(key, (None, None))
        source = self(step.source, "source") if mean is None else self._sage(step.source, mean)
        if step.target is not None and round(step.progress * self.epochs) % self.every == 0:
            self._weights[key] = self._estimate(step, step.target, source.logits)
        needed = step.target is not None and (self.needs_target() or step.known is not None)
        terms = self.terms(source, self(step.target, "target") if needed else None, step)
        yield terms | {
            "classification": cross_entropy(source.logits, step.labels, weights, ignore_index=-1)
        }
