"""How much memory this process may still take, whoever has set a limit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def _group_limits() -> Iterator[int]:
    """A container limits the root group. Slurm and systemd limit the process's, or one above."""
    own = ["/"]
    with suppress(OSError):
        lines = (line.split(":", 2) for line in OWN_GROUPS.read_text().splitlines())
        own += [path for _, kinds, path in lines if not kinds or "memory" in kinds.split(",")]
    for path in (Path(path.lstrip("/")) for path in own):
        for group in (path, *path.parents):
            for file in (
                GROUPS / group / "memory.max",
                GROUPS / "memory" / group / "memory.limit_in_bytes",
            ):
                with suppress(OSError, ValueError):  # it is missing, or says "max"
                    yield int(file.read_text())


def free_host_memory() -> int:
    """In bytes. Pages of mapped files count as free, since the system takes them back."""
    process = psutil.Process()
    held = process.memory_info()
    used = held.rss - getattr(held, "shared", 0)
    free = [psutil.virtual_memory().available, *(limit - used for limit in _group_limits())]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_DATA)[0]) > 0:
        free.append(limit - held.data)  # as ulimit -d sets it
    return max(min(free), 0)
