"""Clocks and memory gauges."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch

from cp_plugins.adapter import GraphAdapter
from cp_plugins.graph.synthetic import shifted_pair

Row = dict[str, Any]


def now(device: str) -> float:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
    return time.perf_counter()


def peak_gb(device: str) -> float:
    """The most that this process has held: on the GPU, or resident on the host."""
    if device.startswith("cuda"):
        return torch.cuda.max_memory_allocated(device) / 1e9
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would count the parent's memory too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    info = psutil.Process().memory_info()
    if hasattr(info, "peak_wset"):
        return info.peak_wset / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def isolated(function: Callable[..., Row], *args: Any) -> Row:
    """Call it in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(train: Callable[[Callable[..., None]], Any], device: str) -> Row:
    """Time ``train``, which calls its argument after each epoch. The first epoch is set-up too."""
    marks = [now(device)]
    train(lambda *_, **__: marks.append(now(device)))
    total = now(device) - marks[0]
    gaps = [b - a for a, b in pairwise(marks)]
    return {
        "fit": total,
        "epoch": median(gaps[1:] or gaps),
        "first": gaps[0],
        "gb": peak_gb(device),
    }


def time_fit(choices: dict[str, Any], source: Any, target: Any, device: str) -> Row:
    """One of our fits, after a tiny one has loaded the modules and kernels."""
    tiny = {**choices, "params": {**choices.get("params", {}), "epochs": 1}}
    GraphAdapter(**tiny, device=device).fit(*shifted_pair(60, 16))
    model = GraphAdapter(**choices, device=device)
    return timed(lambda tick: model.fit(source, target, [tick]), device)
