"""When the Numba kernels are used, and how they are compiled and launched."""

import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
import torch
from torch import Tensor

_REFERENCE = ContextVar("reference", default=False)
_LAUNCH = threading.Lock()  # Numba's fallback thread pool aborts on concurrent launches
FUSED_TYPES = (torch.float32, torch.float64)
# Reordering sums lets them vectorise. NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract"}
BLOCK = 256
"""Rows in one unit of work. Results do not depend on the number of threads."""
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:8]

# There, Numba's OpenMP clashes with the copies in torch and scikit-learn.
if sys.platform == "darwin" and numba.config.THREADING_LAYER == "default":
    numba.config.THREADING_LAYER = "workqueue"


def reference() -> AbstractContextManager[None]:
    """Run the plain torch forms, with autograd's own gradients, as compiled code always does."""
    return nullcontext() if torch.compiler.is_compiling() else _reference()


@contextmanager
def _reference() -> Iterator[None]:
    token = _REFERENCE.set(True)
    try:
        yield
    finally:
        _REFERENCE.reset(token)


def in_reference() -> bool:
    return torch.compiler.is_compiling() or _REFERENCE.get()


def fused(x: Tensor) -> bool:
    """Whether the Numba kernels serve this tensor."""
    return x.device.type == "cpu" and x.dtype in FUSED_TYPES and not in_reference()


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, and keep the result on disk if some cache folder is writable."""
    # Numba's cache goes by this name, and watches no file but the function's own.
    function.__qualname__ += f"_{_EDITION}"
    try:
        return numba.njit(cache=True, fastmath=FAST_MATH, **options)(function)
    except RuntimeError:
        return numba.njit(fastmath=FAST_MATH, **options)(function)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Make a ``prange`` loop callable on tensors, with as many threads as torch uses."""
    native = compiled(function, parallel=True, nogil=True)

    def launch(*args: Any) -> None:
        arrays = [a.detach().numpy() if isinstance(a, Tensor) else a for a in args]
        threads = torch.get_num_threads()
        with _LAUNCH:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # starting Numba resets the shared OpenMP pool
                torch.set_num_threads(threads)
            native(*arrays)

    return launch
