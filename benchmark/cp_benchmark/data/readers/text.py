"""Reads a text file, however it was saved."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet
import torch

from cp_plugins.errors import CpgdaError, InputError, TooLargeError
from cp_plugins.training.memory import free_memory

GROWTH = 8
"""Reading a file may take this many times its size in memory."""
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LEGACY = "Windows-1252"
# What UTF-8 looks like when it is read as Windows-1252: Ã© for é, or several foreign letters.
_TAIL = re.escape(bytes(range(0x80, 0xC0)).decode("cp1252", "ignore"))
_GARBLED = re.compile(rf"[ÂÃ][{_TAIL}]|â€|(?:[Ä-ô][{_TAIL}]+){{2}}")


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
        raise InputError(f"{path}: not a readable {kind} file, or cut off ({error})") from None


def _damaged(path: Path, raw: bytes, position: int, cause: str) -> InputError:
    line = raw.count(b"\n", 0, position) + 1
    return InputError(f"{path}, line {line}: {cause}. Save it again as UTF-8")


def parts(path: Path) -> list[Path]:
    """A file itself, or the parts in a folder such as Spark writes."""
    if not path.is_dir():
        return [path]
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


def read_text(path: Path, notes: list[str] | None = None) -> str:
    """The file's text, with plain line feeds."""
    raw = _bytes(path).removesuffix(b"\x1a")
    encoding = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        control = re.search(rb"[\0-\x08\x0e-\x1f]|$", raw)
        raise _damaged(path, raw, control.start(), "the file is damaged, or is not text")  # type: ignore[union-attr]
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise _damaged(path, raw, error.start, "the file is cut off, or mixes encodings") from None
    if "\0" in text:
        raise _damaged(path, raw, raw.index(0), "a NUL byte. The file is damaged, or is not text")
    if encoding == _LEGACY and not raw.isascii():
        if garbled := _GARBLED.search(text):
            cause = f"the file mixes encodings: {garbled[0]!r} is UTF-8, and other text is not"
            raise _damaged(path, raw, garbled.start(), cause)
        if notes is not None:
            notes.append(f"{path.name} is not UTF-8, and was read as {_LEGACY}")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "").rstrip("\x1a")
