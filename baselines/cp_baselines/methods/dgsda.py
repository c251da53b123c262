"""DGSDA (Yang et al. 2025): attributes aligned first, then a Bernstein filter per domain."""

from math import comb

import torch
from numpy.polynomial.polynomial import polymul, polypow
from torch import Tensor, nn

from cp_plugins.graph import Graph
from cp_plugins.graph.operators import normalise_symmetric
from cp_plugins.kernels.polynomial import polynomial
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.layers import Dropout, Linear


class Bernstein(nn.Module):
    """2^-K Σ ReLU(θ_k) C(K, k) (2I - L)^(K-k) L^k, as K products with I - L."""

    basis: Tensor

    def __init__(self, order: int) -> None:
        super().__init__()
        self.theta = nn.Parameter(torch.ones(order + 1))
        rows = [
            (comb(order, k) * polymul(polypow([1, 1], order - k), polypow([1, -1], k))).tolist()
            for k in range(order + 1)
        ]
        self.register_buffer("basis", torch.tensor(rows) / 2**order, persistent=False)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        unlooped = graph.operator("unlooped", lambda: normalise_symmetric(graph.links), True)
        return polynomial(unlooped, h, self.theta.relu() @ self.basis)


class DGSDA(Method):
    """A backbone replaces the two domains' filters, and with them the term on their difference."""

    def __init__(
        self, parts: Parts, order: int, filter_weight: float, entropy_weight: float
    ) -> None:
        super().__init__(parts)
        self.encoder, self.drop = Linear(parts.features, parts.hidden), Dropout(parts.dropout)
        backbone = parts.backbone(parts.hidden)
        self.source_filter = backbone or Bernstein(order)
        self.target_filter = Bernstein(order) if parts.adapts and not backbone else None
        self.head, self.output_filter = Linear(parts.hidden, parts.classes), Bernstein(order)
        self.align = parts.alignments(parts.hidden)
        self.filter_weight, self.entropy_weight = filter_weight, entropy_weight

    def forward(self, graph: Graph, domain: Role) -> Output:
        u = self.encoder(self.drop(self.inputs(graph))).relu_()
        own = self.target_filter if domain == "target" else None
        h = (own or self.source_filter)(self.drop(u), graph)
        return Output(h, self.output_filter(self.drop(self.head(self.drop(h))), graph), aligned=u)

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        if target is None:
            return {}
        log_q = step.of_target(target.logits).log_softmax(1)
        q = log_q.exp()
        weighted = -(q * log_q / q.mean(0).clamp(min=1e-9)).sum(1).mean()
        terms = {"entropy": self.entropy_weight * weighted}
        if self.target_filter:
            gap = (self.source_filter.theta - self.target_filter.theta).abs().mean()
            terms["filters"] = self.filter_weight * gap
        return terms
