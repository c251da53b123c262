"""The software and hardware behind a result."""

import json
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

import torch

import cp_plugins
from cp_plugins import __version__

_PACKAGES = ("torch", "numpy", "scipy", "scikit-learn", "numba")
_SOURCE = ("cp_plugins", "baselines", "benchmark/cp_benchmark")
_DIGITS = 12


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


@cache
def commit() -> str | None:
    """Of the checkout that this runs from, with ``+changes`` if its code has been edited.

    An installed copy knows it only if pip took it from a git address.
    """
    root = Path(cp_plugins.__file__).parent.parent
    if not (root / ".git").exists():
        with suppress(PackageNotFoundError):
            origin = json.loads(distribution("cpgda").read_text("direct_url.json") or "{}")
            return origin.get("vcs_info", {}).get("commit_id", "")[:_DIGITS] or None
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        edited = git("--no-optional-locks", "status", "--porcelain", "--", *_SOURCE)
        return git("rev-parse", "HEAD")[:_DIGITS] + ("+changes" if edited else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def environment(device: torch.device) -> dict[str, Any]:
    versions = {"cpgda": __version__, "python": platform.python_version()}
    return {
        "device": str(device),
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": torch.get_num_threads(),
        "commit": commit(),
        "versions": versions | {name: version(name) for name in _PACKAGES},
    }
