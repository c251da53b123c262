"""Atomic writes, format versions, and the model file."""

import io
import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cp_plugins.errors import InputError

VERSIONS = {
    "model": 4,
    "result": 2,
    "details": 2,
    "config": 2,
    "study": 2,
    "suite": 1,
    "plan": 1,
    "run": 2,
    "benchmark": 1,
    "presets": 1,
    "scoreboard": 1,
    "checkpoint": 3,
    "schema": 1,
}
"""The version that each stored format is written in."""


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` if the block ends well."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield partial
        with partial.open("rb+") as file:  # or a power cut could leave an empty file in its place
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        if error.filename is None and error.errno:  # as when the disk is full
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"cpgda-{kind}", "format_version": VERSIONS[kind]}


def check_stamp(content: object, kind: str, where: object) -> None:
    if not isinstance(content, Mapping) or content.get("format") != f"cpgda-{kind}":
        raise InputError(f"{where} is not a cpgda {kind} file")
    version = content.get("format_version")
    if not isinstance(version, int) or not 1 <= version <= VERSIONS[kind]:
        raise InputError(
            f"{where} has {kind} format version {version}, and this release reads up to "
            f"{VERSIONS[kind]}. Upgrade cpgda"
        )


def write_text(path: Path, text: str) -> None:
    """The bytes of a file name that is not UTF-8 are written as escapes, which JSON reads back."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def json_text(content: Any, indent: int | None = 1, ascii_only: bool = False) -> str:
    """Strict JSON: a number that is not finite becomes null."""
    finite = json.loads(json.dumps(content), parse_constant=lambda _: None)
    return json.dumps(finite, indent=indent, ensure_ascii=ascii_only)


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    write_text(path, json_text(content, indent) + "\n")


def parse_json(raw: bytes, where: object) -> Any:
    try:
        return json.loads(raw)
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def write_tensors(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """By way of memory, since torch turns a full disk into an error of its own."""
    import torch  # here and below, since the command's help needs this module

    torch.save(content, packed := io.BytesIO())
    with atomic(path) as partial:
        partial.write_bytes(packed.getbuffer())


def read_tensors(path: str | os.PathLike[str]) -> Any:
    import torch

    return torch.load(_verified(path), map_location="cpu", weights_only=True)


@contextmanager
def whole(path: object) -> Iterator[None]:
    """For reading a stored file's entries: one that is missing is the file's fault."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path} is incomplete: it lacks {error}. Run it again") from None


def write_model(path: str | os.PathLike[str], header: dict[str, Any], state: dict) -> None:
    """Store JSON text and plain tensors, which ``torch.load`` reads without running code."""
    weights = {key: value.detach().cpu().clone() for key, value in state.items()}
    write_tensors(path, {**stamp("model"), "header": json.dumps(header), "state": weights})


def _verified(path: str | os.PathLike[str]) -> io.BytesIO:
    """The archive, rebuilt from members whose checksums hold. torch itself checks none."""
    checked = io.BytesIO()
    with zipfile.ZipFile(path) as packed, zipfile.ZipFile(checked, "w") as copy:
        if sum(member.file_size for member in packed.infolist()) > os.path.getsize(path):
            raise zipfile.BadZipFile  # a model is never compressed
        for name in packed.namelist():
            copy.writestr(name, packed.read(name))
    checked.seek(0)
    return checked


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict]:
    """The header, with the file's format and version, and the tensors."""
    if not Path(path).is_file():
        raise InputError(f"model file {path} does not exist")
    try:
        content = read_tensors(path)
    except Exception as error:
        raise InputError(
            f"{path} is not a cpgda model file, or is damaged ({type(error).__name__}). "
            "Copy it again, or train again"
        ) from None
    check_stamp(content, "model", path)
    written_as = {key: content[key] for key in stamp("model")}
    return json.loads(content["header"]) | written_as, content["state"]
