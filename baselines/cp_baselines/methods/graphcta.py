"""GraphCTA (Zhang et al. 2024): a GCN and its graph are adapted in turn.

Negatives are sampled, and the features' offset acts after the first weights, so that memory stays
linear in the nodes and the width.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from cp_baselines.common.banks import Bank, refuse_unless
from cp_baselines.methods.source_only import GCN, WeightedSum
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Output, Parts, Role, Step, Terms, TrainingSplit
from cp_plugins.methods.free.base import SourceFree
from cp_plugins.nn.fitted import Fitted

_HEAT, _NEGATIVES, _NEAREST, _REFRESH = 0.2, 256, 5, 10
_MODEL_STEPS, _FEATURE_STEPS = 3, 2


def within_budget(deleted: Tensor, budget: float) -> Tensor:
    """The nearest weights in [0, 1] that sum to at most the budget, by bisection on a shift."""
    low, high = deleted.new_zeros(()), deleted.abs().sum()
    for _ in range(40):
        middle = (low + high) / 2
        over = (deleted - middle).clamp(0, 1).sum() > budget
        low, high = torch.where(over, middle, low), torch.where(over, high, middle)
    return (deleted - high).clamp(0, 1)


def _edge_numbers(graph: Graph) -> Tensor:
    """For each entry of A + I, the number of its edge from 1, or 0 on the diagonal."""
    row, column = graph.adjacency.to_scipy().nonzero()
    pair = np.where(
        row == column,
        -1,
        np.minimum(row, column).astype(np.int64) * graph.num_nodes + np.maximum(row, column),
    )
    return torch.as_tensor(np.unique(pair, return_inverse=True)[1], device=graph.device)


@dataclass(frozen=True)
class GraphChanges:
    graph: np.ndarray
    """The fingerprint of the graph that they are for."""
    offset: np.ndarray | None = None
    deleted: np.ndarray | None = None


class _Changes(Fitted):
    state: GraphChanges


class GraphCTA(SourceFree):
    def __init__(self, parts: Parts, budget: float, graph_lr: float) -> None:
        super().__init__(parts)
        fits = len(self.parents) == 1 and isinstance(self.parents[0].model, GCN)
        refuse_unless(parts, fits, "one model of the method gcn")
        self.network: Any = copy.deepcopy(self.parents[0].model).cpu()
        self.budget = budget
        self.graph_lr = graph_lr
        self.changes = _Changes()
        self._changes: list[Tensor] = []

    def ready(self, step: Step) -> None:
        graph, width = step.source, self.network.first.weight.shape[1]
        shapes = (graph.num_nodes, width), (graph.num_edges,)
        self._changes = [graph.place(np.zeros(shape)).requires_grad_() for shape in shapes]
        self._optimisers = [torch.optim.Adam([x], self.graph_lr) for x in self._changes]
        self.changes.state = GraphChanges(graph.digest)
        self._rounds = 0
        with torch.no_grad():
            output = self(graph)
        self._bank = Bank(output.embedding, output.logits)

    def conclude(self, lesson: TrainingSplit) -> None:
        offset, deleted = (x.detach().cpu().numpy() for x in self._changes)
        self.changes.state = GraphChanges(self.changes.state.graph, offset, deleted)
        self._changes, self._optimisers = [], []

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        """The changes to the graph hold for the target alone."""
        inputs = self.parents[0].inputs(graph)
        network = self.network
        h, pattern = network.first.project(inputs.x), inputs.adjacency
        values = pattern.values
        if self.changes.fitted and np.array_equal(self.changes.state.graph, graph.digest):
            saved = self.changes.state
            offset, deleted = self._changes or map(graph.place, (saved.offset, saved.deleted))
            numbers = inputs.cached("edge-numbers", lambda: _edge_numbers(inputs))
            looped = inputs.operator("looped", lambda: inputs.looped).values
            values = looped * torch.cat([deleted.new_ones(1), 1 - deleted]).index_select(0, numbers)
            scale = values.new_zeros(len(h)).index_add(0, pattern.rows, values).rsqrt()
            values = (
                values
                * scale.index_select(0, pattern.rows)
                * scale.index_select(0, pattern.indices)
            )
            h = h + offset
        h = (WeightedSum.apply(values, h, pattern) + network.first.bias).relu()
        logits = WeightedSum.apply(values, network.second.project(h), pattern) + network.second.bias
        return Output(h, self.parents[0].widened(logits))

    def objective(self, output: Output, step: Step) -> Terms:
        z, logits, bank = normalize(output.embedding), output.logits, self._bank
        guessed = (step.source.adjacency @ bank.q).argmax(1)
        own = one_hot(guessed, logits.shape[1]).bool()
        members = one_hot(bank.q.argmax(1), logits.shape[1]).to(z.dtype)
        cosines = z @ normalize(members.T @ bank.z).T
        positive = (cosines * own).sum(1)
        weights = positive.detach().clamp(min=1e-6)
        drawn = z.index_select(0, torch.randint(len(z), (_NEGATIVES,), device=z.device))
        others = (z @ drawn.T / _HEAT).exp().mean(1) * len(z) + (
            (cosines / _HEAT).exp() * ~own
        ).sum(1)
        bank.update(output.embedding, logits)
        return {
            "classification": 0.8
            * (weights * cross_entropy(logits, guessed, reduction="none")).sum()
            / weights.sum(),
            "contrast": 0.2 * (others.log() - positive / _HEAT).mean(),
        }

    def _graph_loss(self, output: Output) -> Tensor:
        logits, z, bank = output.logits, normalize(output.embedding), normalize(self._bank.z)
        log_q, guessed = logits.detach().log_softmax(1), logits.argmax(1)
        entropy, members = (
            -(log_q.exp() * log_q).sum(1),
            one_hot(guessed, logits.shape[1]).to(z.dtype),
        )
        ranks = (entropy[:, None] + 100 * (1 - members)).argsort(0).argsort(0)
        share = (entropy < entropy.mean()).float().mean() / 5
        sure = ((ranks < share * members.sum(0)) * members).sum(1)
        fit = (sure * cross_entropy(logits, guessed, reduction="none")).sum() / sure.sum().clamp(
            min=1
        )
        unlike = (
            (1 - members)
            @ (members.T @ bank)
            / ((1 - members) @ members.sum(0)[:, None]).clamp(min=1)
        )
        return fit + 0.1 * (z * (unlike - bank[self._nearest].mean(1))).sum(1).mean()

    def losses(self, step: Step) -> Iterator[Terms]:
        for _ in range(_MODEL_STEPS):
            yield from super().losses(step)
        for which in [0] * _FEATURE_STEPS + [1]:
            output, change = self(step.source), self._changes[which]
            if self._rounds % _REFRESH == 0 and which == 0:
                self._nearest = self._bank.nearest(output.embedding, _NEAREST)
            (change.grad,) = torch.autograd.grad(self._graph_loss(output), change)
            self._optimisers[which].step()
        with torch.no_grad():
            change.copy_(within_budget(change, self.budget * len(change)))
        self._rounds += 1
