"""How much memory this process may still take, whoever has set a limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
WORKERS = "CPGDA_WORKERS"
"""The variable that tells a worker how many share its machine."""
_FILES = (
    ("", "memory.max", "anon"),
    ("memory", "memory.limit_in_bytes", "total_rss"),
)
"""For each version of cgroups: a folder, the limit's file, and the entry for what is in use."""


def workers() -> int:
    return int(os.environ.get(WORKERS, 1))


def _in_use(group: Path, entry: str) -> int:
    """By all of a group's processes."""
    with suppress(OSError):
        lines = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return int(lines.get(entry, 0))
    return 0


def _groups() -> Iterator[tuple[int, int]]:
    """Each limit, and what is in use under it.

    A container limits the root group. Slurm and systemd limit the process's, or one above.
    """
    own = ["/"]
    with suppress(OSError):
        lines = (line.split(":", 2) for line in OWN_GROUPS.read_text().splitlines())
        own += [path for _, kinds, path in lines if not kinds or "memory" in kinds.split(",")]
    for path in (Path(path.lstrip("/")) for path in own):
        for group, (folder, name, entry) in product((path, *path.parents), _FILES):
            with suppress(OSError, ValueError):  # it is missing, or says "max"
                place = GROUPS / folder / group
                yield int((place / name).read_text()), _in_use(place, entry)


def free_host_memory() -> int:
    """In bytes. Pages of mapped files count as free, since the system takes them back.

    Workers start together and would each see all of it, so none gets more than its share.
    """
    process, machine = psutil.Process(), psutil.virtual_memory()
    held = process.memory_info()
    used = held.rss - getattr(held, "shared", 0)
    free = [machine.available, machine.total // workers() - used]
    for limit, by_all in _groups():
        free += [limit - by_all, limit // workers() - used]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_DATA)[0]) > 0:
        free.append(limit - held.data)  # as ulimit -d sets it
    return max(min(free), 0)
