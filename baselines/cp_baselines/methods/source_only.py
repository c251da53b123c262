"""GCN, GAT, GIN and GPRGNN. As published they never see the target; a loss can be added."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu

from cp_baselines.common.layers import Convolution
from cp_plugins.backbones import gprgnn
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator
from cp_plugins.methods.base import Method, Output, Parts, Role
from cp_plugins.nn.layers import Dropout, Linear


class GCN(Method):
    """Kipf and Welling 2017."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.drop = Dropout(parts.dropout)
        self.first = Convolution(parts.features, parts.hidden)
        self.second = Convolution(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)

    def forward(self, graph: Graph, domain: Role) -> Output:
        h = self.first(self.drop(self.inputs(graph)), graph.adjacency).relu()
        return Output(h, self.second(self.drop(h), graph.adjacency))


class WeightedSum(torch.autograd.Function):
    """S h where the entries of S have gradients too, without an edges × width tensor."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, h: Tensor, pattern: Operator) -> Tensor:
        ctx.operator = pattern.with_values(values.detach().contiguous())
        ctx.save_for_backward(h)
        return ctx.operator.product(h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        grad, h = grad.contiguous(), ctx.saved_tensors[0].contiguous()
        entries = torch.sparse.sampled_addmm(ctx.operator.tensor, grad, h.T, beta=0)
        return entries.values(), ctx.operator.T.product(grad), None


class GraphAttention(nn.Module):
    """Attention over each node's neighbours and itself. Only edges are scored."""

    def __init__(self, inputs: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.linear, self.drop = Linear(inputs, heads * width, bias=False), Dropout(dropout)
        self.attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * heads, width)))
        self.bias, self.heads = nn.Parameter(torch.zeros(heads * width)), heads

    def forward(self, x: Tensor | Operator, graph: Graph) -> Tensor:
        edges = graph.adjacency
        z = self.linear(self.drop(x)).unflatten(1, (self.heads, -1))
        own, other = ((z * a).sum(2) for a in self.attention.chunk(2))
        rows = edges.rows
        scores = leaky_relu(own.index_select(0, rows) + other.index_select(0, edges.indices), 0.2)
        top = torch.segment_reduce(scores.detach(), "max", offsets=edges.indptr, unsafe=True)
        weights = (scores - top.index_select(0, rows)).exp()
        totals = torch.zeros_like(own).index_add(0, rows, weights)
        heads = zip(self.drop(weights).unbind(1), z.unbind(1), strict=True)
        sums = torch.stack([WeightedSum.apply(w, h, edges) for w, h in heads], dim=1)
        return (sums / totals[:, :, None]).flatten(1) + self.bias


class GAT(Method):
    """Veličković et al. 2018."""

    def __init__(self, parts: Parts, heads: int) -> None:
        super().__init__(parts)
        width = -(-parts.hidden // heads)
        self.first = GraphAttention(parts.features, width, heads, parts.dropout)
        self.second = GraphAttention(width * heads, parts.classes, 1, parts.dropout)
        self.align = parts.alignments(width * heads)

    def forward(self, graph: Graph, domain: Role) -> Output:
        h = elu(self.first(self.inputs(graph), graph))
        return Output(h, self.second(h, graph))


class _Isomorphism(nn.Module):
    """MLP((1 + ε) h + Σ neighbours), with the MLP's first weights applied before the sum."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.epsilon, self.first = nn.Parameter(torch.zeros(())), Linear(inputs, width, bias=False)
        self.rest = nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(), Linear(width, width), nn.ReLU())

    def forward(self, x: Tensor | Operator, graph: Graph) -> Tensor:
        h = self.first(x)
        links = graph.operator("links", lambda: graph.links, symmetric=True)
        return self.rest((1 + self.epsilon) * h + links @ h)


class GIN(Method):
    """Xu et al. 2019."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.drop = Dropout(parts.dropout)
        self.first = _Isomorphism(parts.features, parts.hidden)
        self.second = _Isomorphism(parts.hidden, parts.hidden)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)

    def forward(self, graph: Graph, domain: Role) -> Output:
        h = self.second(self.drop(self.first(self.drop(self.inputs(graph)), graph)), graph)
        return Output(h, self.head(self.drop(h)))


class GPRGNN(Method):
    """Chien et al. 2021, as Matcha adapts it: batch norm, one pass, a head without a bias.

    So scaling the hop weights changes no label, and Matcha's loss is blind to that scale.
    """

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.drop = Dropout(parts.dropout)
        self.encoder = Linear(parts.features, parts.hidden, bias=False)  # the norm has one
        self.norm = nn.BatchNorm1d(parts.hidden)
        self.filter = gprgnn.GPRGNN()
        self.head = Linear(parts.hidden, parts.classes, bias=False)
        self.align = parts.alignments(parts.hidden)

    def forward(self, graph: Graph, domain: Role) -> Output:
        own = self.norm(self.encoder(self.inputs(graph))).relu()
        h = self.filter(self.drop(own), graph)
        return Output(h, self.head(h))
