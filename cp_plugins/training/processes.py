"""Batched training in several processes, which ``torchrun`` starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from cp_plugins.errors import CpgdaError
from cp_plugins.methods.base import Terms
from cp_plugins.training.devices import resolve_device


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def from_first(get: Callable[[], Any]) -> Any:
    """What the first process gets, in every process. So is any of our errors that it meets."""
    if count() == 1:
        return get()
    shared: list[Any] = [None]
    if rank() == 0:
        try:
            shared = [get()]
        except CpgdaError as error:
            shared = [error]
    dist.broadcast_object_list(shared, device=torch.device("cpu"))
    if isinstance(shared[0], CpgdaError):
        raise shared[0]
    return shared[0]


@contextmanager
def joined(device: str = "auto") -> Iterator[None]:
    """Under ``torchrun``, join the other processes. They take a machine's GPUs in turn."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "MASTER_ADDR" not in os.environ or count() > 1:
        yield
        return
    backend = "gloo"
    if resolve_device(device).type == "cuda" and ":" not in device:
        cards = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % cards)
        # NCCL needs a card for each process, and Windows has none of it.
        if dist.is_nccl_available() and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= cards:
            backend = "cpu:gloo,cuda:nccl"
    dist.init_process_group(backend)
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
