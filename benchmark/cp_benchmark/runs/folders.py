"""Replaces the files of a result together, so that a kill leaves the old ones or the new.

The new files are written aside, and synced. One rename then marks them ready, and they are moved
in. Whoever opens the folder next completes an interrupted move. The folder itself stays the same.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cp_plugins.errors import InputError

_LOCK, _ASIDE, _READY, _GONE = ".cpgda.lock", ".cpgda-aside", ".cpgda-ready", ".cpgda-gone"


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


@contextmanager
def replacing(folder: Path, stale: Iterable[Path] = (), shared: bool = False) -> Iterator[Path]:
    """Yield where to write. If the block ends well, that replaces its namesakes and ``stale``.

    The caller keeps other writers out. ``shared`` is accepted for released callers: every folder
    may now hold other files.
    """
    finish(folder)
    aside, names = folder / _ASIDE, [path.relative_to(folder) for path in stale]
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        yield aside
        for name in (name for name in names if not (aside / name).exists()):
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (aside / f"{name}{_GONE}").touch()
        os.replace(aside, folder / _READY)
        finish(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
