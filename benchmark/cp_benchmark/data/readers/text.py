"""Turns a text file, however it was saved, into UTF-8."""

import codecs
from pathlib import Path

import psutil

from cp_plugins.errors import InputError, TooLargeError

GROWTH = 8
"""Reading a file may take this many times its size in memory."""
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def check_size(path: Path, size: int) -> None:
    """Refuse, before reading, content of ``size`` bytes that would not fit in memory."""
    free = psutil.virtual_memory().available
    if GROWTH * size > free:
        raise TooLargeError(
            f"{path} holds {size / 1e9:.1f} GB, which may take {GROWTH * size / 1e9:.1f} GB to "
            f"read, and {free / 1e9:.1f} GB is free. Drop columns, or use a sparse .npz"
        )


def _encodings(raw: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return [encoding]
    head = raw[:2000]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2:
            return [encoding]
    return ["utf-8", "cp1252"]


def read_text(path: Path, notes: list[str] | None = None) -> str:
    """The file's text, with plain line feeds."""
    check_size(path, path.stat().st_size)
    raw = path.read_bytes()
    for encoding in _encodings(raw):
        try:
            text = raw.decode(encoding)
            break
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            failure = InputError(
                f"{path}, line {line}: not valid {encoding} text. The file is cut off, mixes "
                "encodings or is not text. Save it as UTF-8"
            )
            if encoding == "utf-8" and not raw[: error.start].isascii():
                raise failure from None  # valid UTF-8 came first, so it is not Windows-1252
    else:
        raise failure
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL byte. The file is damaged, or is not text")
    if encoding == "cp1252" and notes is not None:
        notes.append(f"{path.name} is not UTF-8, and was read as Windows-1252")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "").rstrip("\x1a")
