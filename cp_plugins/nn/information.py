"""Entropies of predictions, from their logits."""

from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    """The mean entropy of the rows' softmax."""
    log_q = logits.log_softmax(1)
    return -(log_q.exp() * log_q).sum(1).mean()


def information(logits: Tensor) -> Tensor:
    """Mutual information between node and class: high if predictions are sure and varied."""
    balance = logits.softmax(1).mean(0)
    return -(balance * balance.clamp(min=1e-9).log()).sum() - entropy(logits)
