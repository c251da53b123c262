"""``cp-plus``: the paper's model with CP on the target alone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import trust
from cp_plugins.graph.labels import class_counts
from cp_plugins.methods.base import Domain, Method, Output, Parts, Step, Terms
from cp_plugins.nn.layers import Dropout, Linear

_KEPT = 0.25


def safe_cascades(graph: Graph, most: int) -> int:
    """How many extra passes keep a quarter of what one pass leaves of random signals.

    On a graph that mixes fast, each pass erases the classes along with the noise.
    """

    def count() -> int:
        level = np.sqrt(graph.looped.sum(axis=1))[:, None]  # what Â never changes
        x = np.random.default_rng(0).normal(size=(graph.num_nodes, 16))
        h, sizes = graph.place(x - level @ (level.T @ x) / (level.T @ level)), []
        for _ in range(most + 1):
            h = APPNP()(h, graph)
            sizes.append(float(h.norm()))
        return sum(size > _KEPT * sizes[0] for size in sizes[1:])

    return graph.cached(("safe-cascades", most), count) if most else 0


class Plus(Method):
    """The source gets one pass, so that the encoder learns from single nodes' features.

    The target gets CP's extra passes too, as far as the source's homophily and its own mixing
    allow. Only a share of the units has a ReLU: the linear ones transfer better, and the others
    are there for classes that need them.
    """

    floor: Tensor

    def __init__(self, parts: Parts, rectified: float, gate: float, balance: float) -> None:
        super().__init__(parts)
        self.encoder, self.drop = Linear(parts.features, parts.hidden), Dropout(parts.dropout)
        self.backbone = parts.backbone(parts.hidden, cascade=False)
        self.head, self.align = Linear(parts.hidden, parts.classes), parts.alignments(parts.hidden)
        self.balance, self.gate, self.cascade = balance, gate, parts.recipe.cascade
        floor = torch.full((parts.hidden,), -torch.inf)
        floor[: round(rectified * parts.hidden)] = 0
        self.register_buffer("floor", floor, persistent=False)

    def prepare(self, step: Step) -> None:
        strength = trust(step.source, step.labels, self.gate)
        self.cascade = round(self.cascade * strength)
        self.balance *= 1 - strength  # where infomax acts, it already favours small classes

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.cascade, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.cascade = int(state)

    def forward(self, graph: Graph, domain: Domain = "target") -> Output:
        x = self.drop(self.encoder(self.inputs(graph)).maximum(self.floor))
        passes = safe_cascades(graph, self.cascade) if domain == "target" else 0
        h = Cascade(self.backbone, passes)(x, graph)
        return Output(h, self.head(h))

    def terms(self, source: Output, target: Output | None, step: Step) -> Terms:
        """Classes are weighted by their size to the power of -``balance``."""
        sizes = class_counts(step.labels, source.logits.shape[1]).to(source.logits.dtype)
        weighted = cross_entropy(source.logits, step.labels, sizes**-self.balance, ignore_index=-1)
        return super().terms(source, target, step) | {"classification": weighted}
