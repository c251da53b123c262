"""Batched training in several processes, which ``torchrun`` starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from cp_plugins.methods.base import Terms


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


@contextmanager
def joined() -> Iterator[None]:
    """Under ``torchrun``, join the other processes, and take this one's GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "MASTER_ADDR" not in os.environ or count() > 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


class _Weights(nn.Module):
    """A method yields its terms, and DistributedDataParallel wants them from a ``forward``."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self, terms: Terms) -> Terms:
        return terms


def alone(stream: Iterator[Terms]) -> Terms | None:
    return next(stream, None)


def together(weights: Sequence[Tensor]) -> Callable[[Iterator[Terms]], Terms | None]:
    """Gives a stream's next terms, whose gradients are then averaged over the processes.

    An epoch ends for all when it ends for one.
    """
    if count() == 1:
        return alone
    shared: Any = nn.parallel.DistributedDataParallel(
        _Weights(weights), find_unused_parameters=True
    )

    def advance(stream: Iterator[Terms]) -> Terms | None:
        more = torch.tensor(
            int((terms := next(stream, None)) is not None), device=weights[0].device
        )
        dist.all_reduce(more, dist.ReduceOp.MIN)
        return shared(terms) if more else None

    return advance
