"""An example plugin: the backbone ``heat``, the loss ``energy-distance`` and the head ``focal``."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cp_plugins import (
    Alignment,
    AlignmentSpec,
    Backbone,
    BackboneSpec,
    Context,
    Graph,
    Head,
    HeadSpec,
    Param,
    Range,
    hookimpl,
)


class Heat(Backbone):
    """Damped gradient steps on ‖H - X‖² + time · tr(Hᵀ L H): an implicit step of the heat flow."""

    linear = True

    def __init__(self, time: float, steps: int) -> None:
        super().__init__()
        self.time, self.steps = time, steps

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        h = x
        for _ in range(self.steps):
            slope = h - x + self.time * (h - graph.adjacency @ h)
            h = h - slope / (1 + 2 * self.time)
        return h

    def energy(self, h: Tensor, anchor: Tensor, graph: Graph) -> Tensor:
        return (h - anchor).square().sum() + self.time * (h * (h - graph.adjacency @ h)).sum()


class EnergyDistance(Alignment):
    """2 E‖s - t‖ - E‖s - s'‖ - E‖t - t'‖, on sampled rows."""

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.samples = samples

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        s, t = (
            h.index_select(0, torch.randint(len(h), (self.samples,), device=h.device))
            for h in (source, target)
        )
        return 2 * torch.cdist(s, t).mean() - torch.cdist(s, s).mean() - torch.cdist(t, t).mean()


class Focal(Head):
    """One class for each node, with a loss that plays down the nodes that are already right."""

    def __init__(self, focus: float) -> None:
        super().__init__()
        self.focus = focus

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        each = cross_entropy(logits, labels, ignore_index=-1, reduction="none")
        return (each * (1 - (-each).exp()) ** self.focus).sum() / (labels >= 0).sum().clamp(min=1)


@hookimpl
def cp_heads() -> list[HeadSpec]:
    return [
        HeadSpec("focal", Focal, "Focal loss", (Param("focus", 2.0, low=1, search=(1.0, 2.0)),))
    ]


@hookimpl
def cp_backbones() -> list[BackboneSpec]:
    time = Param("time", 5.0, "how far heat spreads", low=0, search=Range(0.5, 20, log=True))
    return [BackboneSpec("heat", Heat, "Implicit heat flow", (time, Param("steps", 8, low=1)))]


@hookimpl
def cp_alignments() -> list[AlignmentSpec]:
    samples = Param("samples", 256, "rows drawn from each graph", low=2)
    return [AlignmentSpec("energy-distance", EnergyDistance, "Energy distance", (samples,))]
