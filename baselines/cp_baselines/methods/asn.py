"""ASN (Zhang et al. 2021): shared and private variational encoders, kept apart."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cp_baselines.common.layers import Attention, Convolution
from cp_baselines.common.ppmi import step_operator
from cp_plugins.alignments.base import draw
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, normalise_rows
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.information import entropy
from cp_plugins.nn.layers import Dropout, Linear


class _Shared(nn.Module):
    """Gives [μ ‖ log σ]. A backbone replaces both of its propagations."""

    def __init__(self, parts: Parts, width: int, backbone: nn.Module | None = None) -> None:
        super().__init__()
        self.first = Convolution(parts.features, parts.hidden)
        self.heads = Convolution(parts.hidden, 2 * width)
        self.drop, self.backbone = Dropout(parts.dropout), backbone

    def forward(self, x: Tensor | Operator, operator: Operator, graph: Graph) -> Tensor:
        steps = 0 if self.backbone else 1
        h = self.heads(self.drop(self.first(x, operator, steps).relu_()), operator, steps)
        return self.backbone(h, graph) if self.backbone else h


class _Private(_Shared):
    """Has no activation, so its two weight matrices can be multiplied first."""

    def forward(self, x: Tensor | Operator, operator: Operator, graph: Graph) -> Tensor:
        if self.heads.weight.shape[1] >= self.heads.weight.shape[0]:
            return self.heads(self.first(x, operator), operator)
        weight, bias = (self.heads.project(p) for p in (self.first.weight, self.first.bias))
        return operator @ (operator @ (x @ weight) + bias) + self.heads.bias


def reconstruction(y: Tensor, graph: Graph, pairs: int) -> Tensor:
    """Balanced cross-entropy of A + I under the logits y yᵀ, estimated from sampled pairs."""
    positives, nodes, m = graph.adjacency, graph.num_nodes, max(2 * graph.num_edges, 1)
    chosen = draw(positives.indices, pairs)
    left, right = torch.randint(nodes, (2, pairs), device=y.device)
    left = torch.cat([positives.rows[chosen], left])
    right = torch.cat([positives.indices[chosen], right])
    logits = (y.index_select(0, left) * y.index_select(0, right)).sum(1)
    linked, anywhere = logits.split([len(chosen), pairs])
    count = len(positives.indices)
    unlinked = nodes**2 * softplus(anywhere).mean() - count * softplus(linked).mean()
    return count * softplus(-linked).mean() / (2 * m) + unlinked / (2 * (nodes**2 - m))


def difference(private: Tensor, shared: Tensor) -> Tensor:
    u, v = (h / (h.detach().norm(dim=1, keepdim=True) + 1e-6) for h in (private, shared))
    return (u.T @ v).square().mean()


class ASN(Method):
    def __init__(
        self,
        parts: Parts,
        embedding: int,
        reconstruction_weight: float,
        difference_weight: float,
        entropy_weight: float,
        pairs: int,
    ) -> None:
        super().__init__(parts)
        domains = ["source", "target"] if parts.adapts else ["source"]
        self.local = _Shared(parts, embedding, parts.backbone(2 * embedding))
        self.wide = _Shared(parts, embedding)
        self.private_local = nn.ModuleDict({d: _Private(parts, embedding) for d in domains})
        self.private_wide = nn.ModuleDict({d: _Private(parts, embedding) for d in domains})
        self.decoders = nn.ModuleDict({d: Attention(embedding) for d in domains})
        self.attention, self.drop = Attention(embedding), Dropout(parts.dropout)
        self.head, self.align = Linear(embedding, parts.classes), parts.alignments(embedding)
        self.weights = {"reconstruction": reconstruction_weight, "difference": difference_weight}
        self.entropy_weight, self.pairs = entropy_weight, pairs

    def _encode(self, graph: Graph, local: nn.Module, wide: nn.Module) -> list[tuple[Tensor, ...]]:
        mean = graph.operator("mean", lambda: normalise_rows(graph.looped))
        views = ((local, mean), (wide, step_operator(graph)))
        return [encoder(self.inputs(graph), s, graph).chunk(2, dim=1) for encoder, s in views]

    def forward(self, graph: Graph, domain: Role) -> Output:
        shared = self._encode(graph, self.local, self.wide)
        z = self.attention(shared[0][0], shared[1][0])
        return Output(z, self.head(z), extras={"shared": shared})

    def _separation(self, graph: Graph, domain: Role, output: Output) -> Terms:
        private = self._encode(graph, self.private_local[domain], self.private_wide[domain])
        codes = [*private, *output.extras["shared"]]
        z, divergence = [], []
        for mu, log_sigma in codes:
            log_sigma = log_sigma.clamp(max=10)
            sigma = log_sigma.exp()
            z.append(torch.addcmul(mu, sigma, torch.randn_like(sigma)))
            divergence.append((mu.square() + sigma.square() - 1 - 2 * log_sigma).sum())
        y = torch.cat([self.decoders[domain](*z[:2]), self.decoders[domain](*z[2:])], dim=1)
        n = graph.num_nodes * (1 if domain == "source" else 2)
        kl = torch.stack(divergence).sum() / (2 * n * graph.num_nodes)
        return {
            "reconstruction": reconstruction(self.drop(y), graph, self.pairs) + kl,
            "difference": difference(codes[0][0], codes[2][0]),
        }

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        sides, terms = [self._separation(step.source, "source", source)], {}
        if target is not None and step.target is not None:
            sides.append(self._separation(step.target, "target", target))
            terms["entropy"] = (
                self.entropy_weight * step.progress * entropy(step.of_target(target.logits))
            )
        return terms | {
            name: weight * torch.stack([side[name] for side in sides]).sum()
            for name, weight in self.weights.items()
        }
