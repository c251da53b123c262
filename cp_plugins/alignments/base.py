"""The contract of an alignment loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cp_plugins.graph.rows import Rows


@dataclass(frozen=True)
class Context:
    """What a loss may know besides the two representations. Rows match theirs."""

    progress: float
    """The share of training done, up to 1."""
    source_logits: Tensor
    target_logits: Tensor
    source_labels: Tensor
    """Training labels, with -1 for held-out and unlabelled nodes."""
    source_rows: Rows | None = None
    """Their ``indices`` in their own graph, and the ``edge_index`` among them. A fit gives both."""
    target_rows: Rows | None = None


class Alignment(nn.Module):
    """Maps source and target representations, of any two lengths, to a scalar to minimise."""

    def forward(self, source: Tensor, target: Tensor, context: Context) -> Tensor:
        raise NotImplementedError

    def memory(self, nodes: int, width: int) -> int:
        """Numbers held during a step, for this many nodes in both graphs together."""
        return nodes * width


def draw(h: Tensor, count: int) -> Tensor:
    """Indices of ``count`` rows, drawn with replacement; of all rows, if that is no more."""
    if 0 < count < len(h):
        return torch.randint(len(h), (count,), device=h.device)
    return torch.arange(len(h), device=h.device)


def sample(h: Tensor, count: int) -> Tensor:
    return h.index_select(0, draw(h, count)) if 0 < count < len(h) else h
