"""GraphATA (Zhang and He 2025): each node mixes the weights of several GCNs in its own way."""

from typing import Any

import scipy.sparse as sp
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cp_baselines.common.banks import Bank, refuse_unless
from cp_baselines.methods.source_only import GCN
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.methods.base import Output, Parts, Role, Step, Terms
from cp_plugins.methods.free.base import SourceFree
from cp_plugins.nn.information import information

_GLOBAL = 0.2


def sparsemax(scores: Tensor) -> Tensor:
    """Each row's nearest point on the simplex (Martins and Astudillo 2016)."""
    ranks = torch.arange(1, scores.shape[1] + 1, device=scores.device)
    ordered = scores.sort(1, descending=True).values
    return (scores - ((ordered.cumsum(1) - 1) / ranks).amax(1, keepdim=True)).clamp(min=0)


class _Mixture(nn.Module):
    """h′ = Σ_k α_k m W_k + 0.2 c W_g, with α = sparsemax over k of a·(c W_k)."""

    def __init__(self, weights: list[Tensor]) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.cat([w.detach().cpu() for w in weights], 1))
        self.shared, self.count = nn.Parameter(torch.zeros(weights[0].shape)), len(weights)
        self.attention = nn.Parameter(torch.zeros(weights[0].shape[1]))

    def forward(self, c: Any, m: Any) -> Tensor:
        directions = (self.weights.unflatten(1, (self.count, -1)) * self.attention).sum(2)
        alpha, each = sparsemax(c @ directions), (m @ self.weights).unflatten(1, (self.count, -1))
        return (alpha[:, :, None] * each).sum(1) + _GLOBAL * (c @ self.shared)


class GraphATA(SourceFree):
    def __init__(self, parts: Parts, neighbours: int, refresh: int) -> None:
        super().__init__(parts)
        models: list[Any] = [parent.model for parent in self.parents]
        alike = (
            all(isinstance(m, GCN) for m in models)
            and len(
                {
                    (m.first.weight.shape, m.second.weight.shape, p.columns, tuple(p.places))
                    for m, p in zip(models, self.parents, strict=True)
                }
            )
            == 1
        )
        refuse_unless(parts, alike, "models of the method gcn with the same features and classes")
        self.first, self.second = (
            _Mixture([getattr(m, name).weight for m in models]) for name in ("first", "second")
        )
        self.neighbours, self.refresh = neighbours, refresh

    def ready(self, step: Step) -> None:
        with torch.no_grad():
            output = self(step.source)
        self._bank, self._steps = Bank(output.embedding, output.logits), 0

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        graph = self.parents[0].inputs(graph)
        mean = graph.operator("looped-mean", lambda: normalise_rows(graph.looped))

        def first_inputs() -> tuple[Any, Any]:
            c = normalise_rows(graph.looped).astype("f") @ graph.matrix
            m = c.copy()
            values = m.data if sp.issparse(m) else m
            values *= expit(values)
            return graph.place(c), graph.place(m)

        h = self.first(*graph.cached("gated-means", first_inputs)).relu()
        c = mean @ h
        return Output(h, self.parents[0].widened(self.second(c, c.sigmoid() * c)))

    def objective(self, output: Output, step: Step) -> Terms:
        if self._steps % self.refresh == 0:
            self._nearest = self._bank.nearest(output.embedding, self.neighbours)
        guessed = self._bank.q[self._nearest].mean(1).argmax(1)
        self._bank.update(output.embedding, output.logits)
        self._steps += 1
        return {
            "information": -information(output.logits),
            "neighbours": cross_entropy(output.logits, guessed),
        }
