"""Choosing a device, and seeding it without disturbing the caller's random state."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from cp_plugins.errors import ConfigError, InputWarning, TooLargeError

_NO_MEMORY = re.compile("allocate memory|out of memory|not enough memory|ALLOC(ATION)?_FAILED")
_FAULT = re.compile("CUDA (driver )?error|AcceleratorError|CU(BLAS|DNN|SPARSE)_STATUS|device-side")
_TURN = threading.RLock()  # torch's generators belong to the whole process
_CALLERS: ContextVar[dict[torch.Generator, torch.Tensor]] = ContextVar("callers")


@cache
def _cuda_works() -> bool:
    """torch calls a card available even if this build has no kernels for it."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0][:160]
        warnings.warn(
            f"torch cannot use the GPU, so the CPU is used: {cause}", InputWarning, stacklevel=3
        )
        return False
    return True


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """``auto`` is CUDA where there is a card that works, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and _cuda_works() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ConfigError(f"unknown device {name!r}. Valid: auto, cpu, cuda, cuda:N")
    if device.type == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        raise ConfigError(f"device {name} is not available: torch sees {count} CUDA devices")
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def is_device_fault(message: str) -> bool:
    """After such an error every CUDA call fails, whereas a lack of memory passes."""
    return bool(_FAULT.search(message)) and not _NO_MEMORY.search(message)


def _exchange(states: dict[torch.Generator, torch.Tensor]) -> None:
    for generator, state in states.items():
        states[generator] = generator.get_state()
        generator.set_state(state)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Threads take turns in this block, so each gets its own seed's numbers."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index])
    with _TURN:
        callers = {generator: generator.get_state() for generator in generators}
        token = _CALLERS.set(callers)
        for generator in generators:
            generator.manual_seed(seed)
        try:
            yield
        finally:
            _exchange(callers)
            _CALLERS.reset(token)


@contextmanager
def paused() -> Iterator[None]:
    """Within ``seeded``: give the caller's random state back, and other threads their turn."""
    if (callers := _CALLERS.get(None)) is None:
        yield
        return
    _exchange(callers)
    _TURN.release()
    try:
        yield
    finally:
        _TURN.acquire()
        _exchange(callers)


@contextmanager
def within_memory() -> Iterator[None]:
    """torch reports a lack of memory as a ``RuntimeError``."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and not _NO_MEMORY.search(str(error)):
            raise
        raise TooLargeError(
            f"out of memory: {str(error).splitlines()[0][:160]} Lower hidden, or choose a device "
            "with more memory"
        ) from None
