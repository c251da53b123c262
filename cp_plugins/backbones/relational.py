"""An unfolded backbone for several relations. It descends

    α ‖H − X‖² + Σᵣ wᵣ tr(Hᵀ Lᵣ H),    wᵣ ≥ 0,

with a term for each relation and direction. Lᵣ is the Laplacian of the relation's edges, each
weighted by 1 over the number of them at its start or, for the other direction, at its end.
"""

import json
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from cp_plugins.backbones.base import Backbone
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, normalise_rows
from cp_plugins.graph.step import Step
from cp_plugins.nn.frozen import Frozen
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "relational")
_SLOTS = 64  # learnt weights; further terms share the last


@dataclass(frozen=True)
class Term:
    name: str
    weights: Operator
    """Of each node's neighbours."""
    degrees: Tensor
    """Their sums, as a column."""
    causal: bool


@dataclass(frozen=True)
class Names:
    listed: str
    """The source's terms in the order of their weights, as JSON."""


def terms_of(graph: Graph) -> list[Term]:
    """A causal relation has one direction, in which a node moves only itself."""

    def term(name: str, arcs: sp.csr_array, causal: bool) -> Term:
        means = normalise_rows(arcs)
        weights = means if causal else sp.csr_array(means + means.T) / 2
        degrees = graph.place(np.asarray(weights.sum(axis=1))[:, None])
        return Term(name, graph.place(weights, symmetric=not causal), degrees, causal)

    def build() -> list[Term]:
        causal = bool(graph.relations and graph.relations.causal)
        if graph.relations:
            named = dict(graph.relations.arcs)
        else:
            named = {"edges": sp.csr_array(graph.links * graph.arcs)}
        if not causal:
            named |= {f"{name}, reversed": sp.csr_array(arcs.T) for name, arcs in named.items()}
        return [term(name, arcs, causal) for name, arcs in named.items()]

    return graph.cached("relational terms", build)


class Relational(Backbone):
    """Each step is one of Jacobi's method: every node moves to the best place among the others."""

    linear = True
    no_decay = True

    def __init__(
        self,
        steps: int = _DEFAULT.steps,
        alpha: float = _DEFAULT.alpha,
        rate: float = _DEFAULT.rate,
    ) -> None:
        super().__init__()
        self.steps = steps
        self.alpha = alpha
        self.lr_scale = rate
        self.log_weights = nn.Parameter(torch.zeros(_SLOTS))
        self.names = Frozen(Names)

    def prepare(self, step: Step) -> None:
        self.names.state = Names(json.dumps([term.name for term in terms_of(step.source)]))

    def _weights(self, names: list[str]) -> list[Tensor]:
        """They start equal, with a sum of 1 − α. A relation that the source lacked has none."""
        known = json.loads(self.names.state.listed) if self.names.fitted else names
        weights = self.log_weights.exp() * (1 - self.alpha) / max(len(known), 1)
        return [
            weights[min(known.index(name), _SLOTS - 1)] if name in known else 0 * weights[0]
            for name in names
        ]

    def _weighted(self, graph: Graph) -> list[tuple[Tensor, Term]]:
        terms = terms_of(graph)
        return list(zip(self._weights([term.name for term in terms]), terms, strict=True))

    @property
    def effective(self) -> dict[str, float]:
        names = json.loads(self.names.state.listed) if self.names.fitted else []
        weights = zip(names, self._weights(names), strict=True)
        return {f"weight of {name}": round(weight.item(), 3) for name, weight in weights}

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        weighted = self._weighted(graph)
        total = sum((w * term.degrees for w, term in weighted), self.alpha)
        h = x
        for _ in range(self.steps):
            h = sum((w * (term.weights @ h) for w, term in weighted), self.alpha * x) / total
        return h

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        """Under causal relations, each node minimises only its own part of it."""
        total = self.alpha * (h - anchor).square().sum()
        for weight, term in self._weighted(graph):
            own = (term.degrees * h.square()).sum() - (h * (term.weights @ h)).sum()
            if term.causal:  # then each edge is there once, and its other end is missing
                own = own + (term.weights @ h.square()).sum() - (h * (term.weights @ h)).sum()
            total = total + weight * own
        return total

    def memory(self, graph: Graph, width: int) -> tuple[int, int]:
        size = graph.num_nodes * width
        terms = 2 * len(graph.relations.arcs) if graph.relations else 2
        return self.steps * (terms + 1) * size, 3 * size
