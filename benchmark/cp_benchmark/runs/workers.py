"""What worker processes of studies and suites have in common."""

import os

import psutil
import torch

from cp_plugins.training.devices import resolve_device


def worker_device(device: str, index: int) -> str:
    """Spread workers over the visible GPUs, unless one was named."""
    if device in ("auto", "cuda") and resolve_device(device).type == "cuda":
        return f"cuda:{index % torch.cuda.device_count()}"
    return device


def threads_each(jobs: int) -> int:
    return max(1, torch.get_num_threads() // jobs)


def limit_threads(count: int) -> None:
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(count)
    threadpool_limits(count)
    torch.set_num_threads(count)


def is_running(pid: int, started: float) -> bool:
    """Whether this very process, and not a later one with its number, is alive."""
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
