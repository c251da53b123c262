"""Atomic writes, format versions, and the model file."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cp_plugins.errors import InputError

VERSIONS = {
    "model": 2,
    "result": 1,
    "details": 1,
    "config": 1,
    "study": 1,
    "suite": 1,
    "plan": 1,
    "run": 1,
    "benchmark": 1,
    "presets": 1,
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
        os.replace(partial, path)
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
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")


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


def write_model(path: str | os.PathLike[str], header: dict[str, Any], state: dict) -> None:
    """Store JSON text and plain tensors, which ``torch.load`` reads without running code."""
    import torch

    weights = {key: value.detach().cpu().clone() for key, value in state.items()}
    with atomic(path) as partial:
        torch.save({**stamp("model"), "header": json.dumps(header), "state": weights}, partial)


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict]:
    import torch

    if not Path(path).is_file():
        raise InputError(f"model file {path} does not exist")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"{path} is not a cpgda model file, or is damaged ({type(error).__name__})"
        ) from None
    check_stamp(content, "model", path)
    return json.loads(content["header"]), content["state"]
