"""Work arrays for the kernels.

Every epoch asks for the same sizes, and the system takes about as long to hand out fresh pages
as a kernel takes to fill them. So during training, freed arrays are used again.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_LINE = 64
_RECYCLED = range(2**18, 2**30)  # bytes: malloc serves smaller arrays well, and larger ones hoard


class _Shelf(list[np.ndarray]):
    """Free arrays of one size. Arrays in use refer to it weakly, so they do not keep it alive."""


_POOL: ContextVar[dict[int, _Shelf] | None] = ContextVar("pool", default=None)


@contextmanager
def recycling() -> Iterator[None]:
    token = _POOL.set(defaultdict(_Shelf))
    try:
        yield
    finally:
        _POOL.reset(token)


def _give_back(home: weakref.ref[_Shelf], raw: np.ndarray) -> None:
    if (shelf := home()) is not None:
        shelf.append(raw)


def scratch(like: Tensor, *shape: int) -> Tensor:
    """An uninitialised CPU array, aligned to cache lines, on huge pages where NumPy gets them."""
    shape = shape or tuple(like.shape)
    size, pool = math.prod(shape) * like.element_size(), _POOL.get()
    shelf = pool[size] if pool is not None and size in _RECYCLED else None
    raw = shelf.pop() if shelf else np.empty(size + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    array = raw[start : start + size].view(f"f{like.element_size()}").reshape(shape)
    if shelf is not None:
        weakref.finalize(array, _give_back, weakref.ref(shelf), raw)
    return torch.from_numpy(array)  # which holds ``array`` for as long as its storage lives
