"""Arrays with a row for each node of a large graph: made in chunks, on disk if they do not fit."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import torch

from cp_plugins.errors import TooLargeError
from cp_plugins.graph.limits import free_host_memory

LARGE = 200_000
"""Above this many nodes, training is in batches, and whatever else is fitted sees a sample."""
CHUNK = 2**15
_SHARE = 0.1  # of the free memory, since a fit holds several such arrays
_THREADS = 8  # at most, since each holds a chunk's temporary arrays


def is_large(nodes: int) -> bool:
    return nodes > LARGE


def blank(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Uninitialised. The file behind one that does not fit has no name, and goes with the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _SHARE * free_host_memory() or not size:
        return np.empty(shape, dtype)
    with TemporaryFile() as file:
        try:
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process later
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
        except OSError as error:
            raise TooLargeError(
                f"{size / 1e9:.2f} GB fit neither in memory nor in {gettempdir()} "
                f"({error.strerror}). Set TMPDIR to a folder with more room"
            ) from None


def in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """As ``map``, for work that changes nothing shared, and is mostly NumPy's or Arrow's."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), _THREADS)) as pool:
        return list(pool.map(work, items))


def in_chunks(
    nodes: int, rows: Callable[[slice], np.ndarray], each: Callable[..., Iterable[Any]] = map
) -> np.ndarray:
    """The array whose rows this function gives. ``each`` may be ``in_threads``."""
    if not is_large(nodes):
        return rows(slice(None))
    first = rows(slice(1))
    result = blank((nodes, *first.shape[1:]), first.dtype)

    def fill(start: int) -> None:
        result[start : start + CHUNK] = rows(slice(start, start + CHUNK))

    list(each(fill, range(0, nodes, CHUNK)))
    return result


def some(values: Any) -> Any:
    """All rows or, of a large graph's, a fixed random part."""
    if not is_large(count := values.shape[0]):
        return values
    return values[_sample(count, LARGE // 2)]


@lru_cache(4)  # every column of a table asks for it
def _sample(count: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))
