"""Reads a text file, however it was saved."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet
import torch

from cp_plugins.errors import CpgdaError, InputError, TooLargeError
from cp_plugins.training.memory import free_memory

GROWTH = 8
"""Reading a file may take this many times its size in memory."""
_START = 2**16  # bytes
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_COMMON = (*_UNICODE, "cp1252", "cp1251", "cp932", "gb18030", "cp949")


def check_size(path: Path, size: int, growth: int | None = None) -> None:
    """Refuse, before reading, content of ``size`` bytes that would not fit in memory."""
    free, growth = free_memory(torch.device("cpu")), growth or GROWTH
    if growth * size > free:
        raise TooLargeError(
            f"{path} holds {size / 1e9:.1f} GB, which may take {growth * size / 1e9:.1f} GB to "
            f"read, and {free / 1e9:.1f} GB is free. Drop columns, or use a sparse .npz"
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Names the file in any error of a library that reads it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except CpgdaError:
        raise
    except Exception as error:  # these libraries raise a dozen types for a damaged file
        raise InputError(f"{path}: not a readable {kind} file ({error})") from None


def _damaged(path: Path, raw: bytes, position: int, cause: str) -> InputError:
    line = raw.count(b"\n", 0, position) + 1
    return InputError(f"{path}, line {line}: {cause}. Save it again as UTF-8, or pass --encoding")


def parts(path: Path) -> list[Path]:
    """A file itself, or the parts in a folder such as Spark writes."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").is_dir():
        raise InputError(
            f"{path} is a Delta table, whose folder keeps deleted rows too. Export it as Parquet"
        )
    files = sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(name[0] in "._" and "=" not in name for name in file.relative_to(path).parts)
    )
    if not files:
        raise InputError(f"{path} is an empty folder")
    return files


def _bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    with reading(path, "gzip"), gzip.open(path) as file:
        size = 0
        while block := file.read(2**24):  # counted first, since a small file can hold much
            check_size(path, size := size + len(block))
        file.seek(0)
        return file.read()


def read_text(path: Path, notes: list[str] | None = None, encoding: str | None = None) -> str:
    """The file's text, with plain line feeds."""
    raw = _bytes(path)
    chosen = (
        encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_COMMON)["encoding"]
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), chosen or "utf-8").read()
    except UnicodeDecodeError as error:
        raise _damaged(path, raw, error.start, f"a byte is not valid in {error.encoding}") from None
    if "\0" in text:
        raise _damaged(path, raw, raw.index(0), "a NUL byte. The file is damaged, or is not text")
    if (
        notes is not None
        and not encoding
        and chosen
        and chosen.lower() not in _UNICODE
        and not raw.isascii()
    ):
        notes.append(
            f"{path.name} is not UTF-8, and was read as {chosen}. If that is wrong, pass --encoding"
        )
    return text


def read_start(path: Path, encoding: str | None = None) -> str:
    """The first lines, to see what kind of table this is."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "text"), opener(path, "rb") as file:
        raw = file.read(_START)
    chosen = encoding or chardet.detect(raw, include_encodings=_COMMON)["encoding"]
    return io.TextIOWrapper(io.BytesIO(raw), chosen or "utf-8", errors="ignore").read()
