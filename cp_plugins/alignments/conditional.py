"""Class-conditional MMD: each class is matched with itself, whatever the class balance."""

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context, draw
from cp_plugins.alignments.mmd import kernel_form
from cp_plugins.registry.builtin import cp_alignments, defaults

_DEFAULT = defaults(cp_alignments(), "cmmd")


class ConditionalMMD(Alignment):
    """The mean over classes of the MMD between membership-weighted rows.

    A source row belongs to its training label, and a target row to each class by its predicted
    probability. Classes with no member on either side are left out.
    """

    def __init__(self, samples: int = _DEFAULT.samples) -> None:
        super().__init__()
        self.samples = samples

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        s, t = draw(source, self.samples), draw(target, self.samples)
        guessed = context.target_logits.detach()[t].softmax(1)
        classes = torch.arange(guessed.shape[1], device=source.device)
        known = (context.source_labels[s, None] == classes).to(source.dtype)
        present = (known.sum(0) > 0) & (guessed.sum(0) > 1e-6)
        weights = torch.cat([m / m.sum(0).clamp(min=1e-6) * present for m in (known, guessed)])
        weights[len(s) :] *= -1
        pooled = torch.cat([source.index_select(0, s), target.index_select(0, t)])
        return kernel_form(pooled, weights) / present.sum().clamp(min=1)
