"""SOGA (Mao et al. 2024): infomax, and agreement of neighbours and of nodes in like roles."""

import copy

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor, nn

from cp_baselines.common.banks import refuse_unless
from cp_plugins.graph import Graph
from cp_plugins.graph.items import distinct_edges
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.methods.base import Output, Parts, Role, Step, Terms
from cp_plugins.methods.free.base import SourceFree
from cp_plugins.nn.information import information


def role_pairs(graph: Graph) -> np.ndarray:
    """Each node with the one whose degree, and whose neighbours' degrees, are nearest its own."""
    own, mean = np.log1p(np.diff(graph.links.indptr)), normalise_rows(graph.links)
    roles = np.column_stack([own, mean @ own, np.sqrt(mean @ own**2), mean @ (mean @ own)])
    roles += np.random.default_rng(0).normal(0, 1e-4, roles.shape)  # or all ties pick one node
    nearest = NearestNeighbors(n_neighbors=1).fit(roles).kneighbors(return_distance=False)
    return np.stack([np.arange(graph.num_nodes), nearest[:, 0]])


def contrast(q: Tensor, pairs: Tensor, negatives: Tensor) -> Tensor:
    """The mean of -q_i·q_j + log Σ_m exp(q_i·q_m)."""
    first, second = (q.index_select(0, end) for end in pairs)
    others = q.index_select(0, negatives.flatten()).unflatten(0, negatives.shape)
    return ((first[:, None] * others).sum(2).logsumexp(1) - (first * second).sum(1)).mean()


class SOGA(SourceFree):
    """It trains all weights of any network."""

    def __init__(self, parts: Parts, negatives: int, role_weight: float) -> None:
        super().__init__(parts)
        networks = all(list(p.model.parameters()) for p in self.parents)
        refuse_unless(parts, networks, "networks")
        self.networks = nn.ModuleList(copy.deepcopy(p.model).cpu() for p in self.parents)
        self.negatives, self.weights = negatives, {"neighbours": 1.0, "roles": role_weight}

    def ready(self, step: Step) -> None:
        graph = step.source
        chances = graph.place(np.diff(graph.links.indptr) + 1e-6)
        found = {"neighbours": distinct_edges(graph), "roles": role_pairs(graph)}
        self._pairs = {
            name: (
                torch.as_tensor(pairs, device=graph.device),
                torch.multinomial(chances, pairs.shape[1] * self.negatives, True).view(
                    -1, self.negatives
                ),
            )
            for name, pairs in found.items()
            if pairs.size and self.weights[name]
        }

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        pairs = list(zip(self.parents, self.networks, strict=True))
        outputs = [network(parent.inputs(graph), "target") for parent, network in pairs]
        logits = self.mixed(
            [p.widened(out.logits) for (p, _), out in zip(pairs, outputs, strict=True)]
        )
        return Output(torch.cat([out.embedding for out in outputs], 1), logits)

    def objective(self, output: Output, step: Step) -> Terms:
        q = output.logits.softmax(1)
        terms = {name: self.weights[name] * contrast(q, *own) for name, own in self._pairs.items()}
        return {"information": -information(output.logits), **terms}
