"""The Sinkhorn divergence (Feydy et al. 2019): OT(s, t) − OT(s, s) / 2 − OT(t, t) / 2.

OT is entropic optimal transport under the squared distance, in units of the pooled rows' mean one.
"""

import math

import torch
from torch import Tensor

from cp_plugins.alignments.base import Alignment, Context, sample
from cp_plugins.alignments.mmd import standardise


def transport(x: Tensor, y: Tensor, blur: float, iterations: int) -> Tensor:
    """At the optimum, the plan has no part in the gradient, so it is found without one."""
    cost = (x.square().sum(1)[:, None] + y.square().sum(1) - 2 * x @ y.T).clamp(min=0)

    def soft_least(values: Tensor, dim: int) -> Tensor:
        return -blur * ((-values / blur).logsumexp(dim, keepdim=True) - math.log(values.shape[dim]))

    with torch.no_grad():
        g = torch.zeros_like(cost[:1])
        for _ in range(iterations):
            g = soft_least(cost - soft_least(cost - g, 1), 0)
    return soft_least(cost - g, 1).mean() + g.mean()


class Sinkhorn(Alignment):
    def __init__(self, blur: float, iterations: int, samples: int) -> None:
        super().__init__()
        self.blur = blur
        self.iterations = iterations
        self.samples = samples

    def forward(self, source: Tensor, target: Tensor, context: Context | None = None) -> Tensor:
        source, target = sample(source, self.samples), sample(target, self.samples)
        s, t = standardise(torch.cat([source, target])).split([len(source), len(target)])
        across, *within = (
            transport(x, y, self.blur, self.iterations) for x, y in ((s, t), (s, s), (t, t))
        )
        return across - sum(within) / 2

    def memory(self, nodes: int, width: int) -> int:
        return nodes * width + 12 * min(self.samples or nodes, nodes) ** 2
