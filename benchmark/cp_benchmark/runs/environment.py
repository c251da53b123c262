"""The software and hardware behind a result."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from cp_plugins import __version__

_PACKAGES = ("torch", "numpy", "scipy", "scikit-learn", "numba")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def environment(device: torch.device) -> dict[str, Any]:
    versions = {"cpgda": __version__, "python": platform.python_version()}
    return {
        "device": str(device),
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": torch.get_num_threads(),
        "versions": versions | {name: version(name) for name in _PACKAGES},
    }
