"""The worker processes of studies and suites."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Self

import loky
import psutil
import torch
from threadpoolctl import threadpool_limits

from cp_plugins.errors import DeviceFaultError
from cp_plugins.graph.limits import WORKERS
from cp_plugins.training.devices import resolve_device


def worker_device(device: str, index: int) -> str:
    """Spread workers over the visible GPUs, unless one was named."""
    if device in ("auto", "cuda") and resolve_device(device).type == "cuda":
        return f"cuda:{index % torch.cuda.device_count()}"
    return device


def threads_each(jobs: int) -> int:
    """loky's count allows for a container's quota, which torch's does not."""
    return max(1, min(torch.get_num_threads(), loky.cpu_count()) // jobs)


def release_device() -> None:
    """Memory that one worker has cached counts against the others on its card."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def limit_threads(count: int) -> None:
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


def _start_worker(jobs: int, threads: int, parent: int, started: float) -> None:
    def exit_with_parent() -> None:
        while is_running(parent, started):
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    os.dup2(2, 1)  # standard output is the parent's, which may be printing JSON
    threading.Thread(target=exit_with_parent, daemon=True).start()
    limit_threads(threads)
    os.environ[WORKERS] = str(jobs)


class Workers:
    """Processes that each do one task at a time, and are killed when the block ends.

    Each is a pool of its own, so one that dies, or whose GPU fails, loses only its own task.
    """

    def __init__(self, jobs: int, device: str) -> None:
        self._device = device
        self._setup = jobs, threads_each(jobs), os.getpid(), psutil.Process().create_time()
        self._pools: dict[int, Any] = {}
        self._tasks: dict[Future, tuple[int, Any]] = {}
        self.idle = list(range(jobs))

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, name: Any, function: Callable[..., Any], **arguments: Any) -> None:
        """Give an idle worker a task. The function also gets that worker's ``device``."""
        index = self.idle.pop(0)
        if index not in self._pools:
            self._pools[index] = loky.ProcessPoolExecutor(
                1, initializer=_start_worker, initargs=self._setup
            )
        device = worker_device(self._device, index)
        self._tasks[self._pools[index].submit(function, device=device, **arguments)] = index, name

    def finished(self, timeout: float | None = None) -> list[tuple[Any, Future]]:
        """Wait for tasks to end. The future of one whose worker died raises ``BrokenExecutor``."""
        ended = []
        for future in wait(self._tasks, timeout, FIRST_COMPLETED).done:
            index, name = self._tasks.pop(future)
            if isinstance(future.exception(), BrokenExecutor | DeviceFaultError):
                self._pools.pop(index).shutdown(kill_workers=True)
            self.idle.append(index)
            ended.append((name, future))
        return ended

    def __enter__(self) -> Self:
        # loky renews a worker whose memory has grown between tasks, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        # Without this, a file such as random.py in the working folder hides Python's own from them.
        self._safe_path = os.environ.get("PYTHONSAFEPATH", "")
        os.environ["PYTHONSAFEPATH"] = "1"
        return self

    def __exit__(self, *_: object) -> None:
        os.environ["PYTHONSAFEPATH"] = self._safe_path
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
