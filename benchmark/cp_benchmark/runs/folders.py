"""Replaces the files of a result together, so that a kill leaves the old ones or the new.

The new files are written aside. Where the system can, the folder is then exchanged for a twin that
has them, in one step. Elsewhere they are moved in one by one, and whoever opens the folder next
completes an interrupted move.
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from cp_plugins.errors import InputError

_LOCK, _ASIDE, _READY, _GONE = ".cpgda.lock", ".cpgda-aside", ".cpgda-ready", ".cpgda-gone"
_MOST_LINKS = 300
_CURRENT_FOLDER, _EXCHANGE = -100, 2  # renameat2's constants


def finish(folder: Path) -> None:
    """Complete a move that was interrupted."""
    ready = folder / _READY
    for path in [path for path in ready.rglob("*") if path.is_file()]:
        place = folder / path.relative_to(ready)
        with suppress(FileNotFoundError):  # a reader may be doing the same
            if place.suffix == _GONE:
                place.with_suffix("").unlink()
            else:
                place.parent.mkdir(exist_ok=True, parents=True)
                os.replace(path, place)
    shutil.rmtree(ready, ignore_errors=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out. A folder that this made, and that stays empty, is removed."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}. Choose another --out") from None
    try:
        with lock:
            finish(folder)
            yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def _exchanged(folder: Path, aside: Path, stale: list[Path]) -> bool:
    """The twin has hard links to the folder's other files, so they stay the very same."""
    folder = folder.resolve()
    crowded = any(islice(folder.rglob("*"), _MOST_LINKS, None))
    if sys.platform != "linux" or crowded or Path.cwd().is_relative_to(folder):
        return False
    twin = folder.with_name(f".{folder.name}{_ASIDE}")
    try:
        shutil.rmtree(twin, ignore_errors=True)
        shutil.copytree(folder, twin, True, shutil.ignore_patterns(_ASIDE), os.link)
        new = [path.relative_to(aside) for path in aside.rglob("*") if path.is_file()]
        if any((twin / part).is_symlink() for name in new + stale for part in name.parents):
            return False
        for name in new + stale:
            (twin / name).unlink(missing_ok=True)
        shutil.copytree(aside, twin, copy_function=os.link, dirs_exist_ok=True)
        shutil.copymode(folder, twin)
        both = _CURRENT_FOLDER, bytes(twin), _CURRENT_FOLDER, bytes(folder)
        return ctypes.CDLL(None).renameat2(*both, _EXCHANGE) == 0
    except (OSError, AttributeError):
        return False
    finally:
        shutil.rmtree(twin, ignore_errors=True)


@contextmanager
def replacing(folder: Path, stale: Iterable[Path] = (), shared: bool = False) -> Iterator[Path]:
    """Yield where to write. If the block ends well, that replaces its namesakes and ``stale``.

    The caller keeps other writers out. A ``shared`` folder has files that others hold open.
    """
    finish(folder)
    aside, names = folder / _ASIDE, [path.relative_to(folder) for path in stale]
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        yield aside
        names = [name for name in names if not (aside / name).exists()]
        if shared or not _exchanged(folder, aside, names):
            for name in names:
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                (aside / f"{name}{_GONE}").touch()
            os.replace(aside, folder / _READY)
            finish(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
