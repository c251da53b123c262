"""Information maximisation on the target, anchored at the source's class balance."""

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context
from cp_plugins.graph.gate import Gate
from cp_plugins.graph.labels import class_counts
from cp_plugins.graph.step import Step
from cp_plugins.nn.information import information
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "infomax")


class Infomax(Alignment):
    """-I(node; predicted class) + anchor · KL(source's balance ‖ predicted balance).

    It assumes that classes are clusters of the graph. So its strength follows the source's
    homophily.
    """

    def __init__(self, anchor: float = _DEFAULT.anchor, gate: float = _DEFAULT.gate) -> None:
        super().__init__()
        self.anchor, self.gate, self.strength = anchor, gate, 1.0

    def prepare(self, step: Step) -> None:
        self.strength = Gate.of(step.source, step.labels).trust(self.gate)

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        logits = context.target_logits
        counts = class_counts(context.source_labels, logits.shape[1]).to(logits.dtype)
        prior, balance = counts / counts.sum().clamp(min=1), logits.softmax(1).mean(0)
        divergence = torch.xlogy(prior, prior).sum() - prior @ balance.clamp(min=1e-9).log()
        return self.strength * (self.anchor * divergence - information(logits))

    def memory(self, nodes: int, width: int) -> int:
        return 0
