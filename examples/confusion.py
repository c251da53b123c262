"""An example of a whole method, with a second optimiser.

cpgda run --plugin examples/confusion.py --method confusion
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cp_plugins import Graph, Linear, Method, MethodSpec, Output, Param, Parts, Step, hookimpl


class Judge(nn.Sequential):
    self_trained = True  # keeps it out of the shared optimiser


class Confusion(Method):
    """A judge learns to tell the graphs apart, and the encoder to leave it in doubt."""

    def __init__(self, parts: Parts, judge_lr: float, doubt: float) -> None:
        super().__init__(parts)
        self.encoder = Linear(parts.features, parts.hidden)  # takes sparse features too
        self.backbone = parts.backbone(parts.hidden)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)
        self.judge = Judge(nn.Linear(parts.hidden, 16), nn.ReLU(), nn.Linear(16, 1))
        self.judge_lr, self.doubt = judge_lr, doubt

    def prepare(self, step: Step) -> None:
        """By now the weights are on their device."""
        self.optimiser = torch.optim.Adam(self.judge.parameters(), self.judge_lr)

    def forward(self, graph: Graph, domain: str) -> Output:
        h = self.backbone(self.encoder(graph.x).relu(), graph)
        return Output(h, self.head(h))

    def penalties(self, source: Output, target: Output | None, step: Step) -> dict[str, Tensor]:
        if target is None:
            return {}
        sides = source.embedding, target.embedding
        for _ in range(3):
            self.optimiser.zero_grad()
            here, there = (self.judge(h.detach()) for h in sides)
            (softplus(-here).mean() + softplus(there).mean()).backward()
            self.optimiser.step()
        odds = torch.cat([self.judge(h) for h in sides])
        return {"confusion": self.doubt * (softplus(odds) + softplus(-odds)).mean()}


@hookimpl
def cp_methods() -> list[MethodSpec]:
    params = (Param("judge_lr", 0.01, low=0), Param("doubt", 0.1, "weight of the term", low=0))
    return [MethodSpec("confusion", Confusion, "Role confusion", params, backbone="appnp")]
