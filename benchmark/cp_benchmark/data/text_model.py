"""A sentence encoder from the Hugging Face hub or a folder, and a cache of its vectors."""

import hashlib
import re
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.progress import track

from cp_benchmark.data.download import UnavailableError, cache_folder
from cp_plugins import storage
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.training.devices import resolve_device

_PUBLISHER = "sentence-transformers"
_DEVICE = ContextVar("device", default="auto")
_VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spiece.model",
)
_PURPOSES = ("classification", "Classification", "query")
_E5 = re.compile(r"(?i)\be5-(small|base|large)(?!.*instruct)")
_BATCH = 64
_KEPT_EVERY = 1024  # texts, so that an interrupted run loses little
_KEY_BYTES = 16
_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")


def _check_extra() -> None:
    if find_spec("sentence_transformers") is None:
        raise ConfigError("a text model needs its extra: pip install 'cpgda[text]'")


@contextmanager
def on(device: object) -> Iterator[None]:
    """Texts that are read within this block are encoded there, unless it is None."""
    token = _DEVICE.set(str(device or _DEVICE.get()))
    try:
        yield
    finally:
        _DEVICE.reset(token)


@cache
def _encoder(place: str, device: str = "cpu", revision: str | None = None) -> Any:
    """A model's own code is never run."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(place, device=device, revision=revision, trust_remote_code=False)


def _files_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix in _MODEL_FILES:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _snapshot(name: str, revision: str | None) -> Path | None:
    """The folder of a complete copy on this machine. Its name is the commit.

    Where a download broke off, the library would build another encoder from what is there.
    """
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError as error:
        raise InputError(
            f"the text model {name!r} is no folder, and no name on the hub ({_cause(error)})"
        ) from None
    if not isinstance(found, str):
        return None
    folder = Path(found).parent
    settings = ["modules.json", "tokenizer_config.json"]
    modules = _read_json(folder / "modules.json") or []
    settings += (
        ["sentence_bert_config.json", "config_sentence_transformers.json"] if modules else []
    )
    # The cache also knows which files a model does not have.
    if any(try_to_load_from_cache(name, file, revision=folder.name) is None for file in settings):
        return None
    parts = [folder / own["path"] for own in modules if not own["type"].endswith("Normalize")]
    has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("*.bin"))
    has_words = any((folder / file).is_file() for file in _VOCABULARIES)
    is_whole = has_weights and has_words and all((part / "config.json").is_file() for part in parts)
    return folder if is_whole else None


def _read_json(path: Path) -> Any:
    return storage.read_json(path) if path.is_file() else None


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"


def _download(name: str, revision: str | None) -> Path:
    try:
        _encoder(name, "cpu", revision)
    except Exception as error:  # the hub's clients raise many types
        raise UnavailableError(
            f"cannot download the text model {name} ({_cause(error)}). Check its name and the "
            "network, or copy its folder here and pass that to --text-model"
        ) from None
    if (folder := _snapshot(name, revision)) is None:
        raise InputError(
            f"{name} is not a sentence encoder that can be used: some of its files are missing"
        )
    return folder


@dataclass(frozen=True)
class TextModel:
    name: str
    """On the hub, or a folder's whole path."""
    revision: str
    """The hub's commit, or a digest of the folder's files."""
    folder: Path

    @classmethod
    def find(cls, name: str, download: bool = False, revision: str | None = None) -> Self:
        """With a ``revision``, any other is refused."""
        _check_extra()
        path = Path(name).expanduser()
        if path.is_dir():
            found = cls(str(path.resolve()), _files_digest(path), path)
        elif path.is_absolute() or name.startswith(".") or name.count("/") > 1:
            raise InputError(f"the text model's folder {name} does not exist: pass --text-model")
        else:
            name = name if "/" in name else f"{_PUBLISHER}/{name}"
            folder = _snapshot(name, revision) or (_download(name, revision) if download else None)
            if folder is None:
                raise UnavailableError(
                    f"this model needs the text model {name} at revision {revision}, which is not "
                    f"on this machine. To download it, pass --text-model {name}"
                )
            found = cls(name, folder.name, folder)
        if revision not in (None, found.revision):
            raise InputError(
                f"the text model {name} has changed since training (revision {found.revision[:8]}, "
                f"not {str(revision)[:8]}), so its vectors mean something else. Restore it, or "
                "train again"
            )
        return found

    @property
    def prompt(self) -> str:
        """What this model wants before each text."""
        settings = _read_json(self.folder / "config_sentence_transformers.json") or {}
        prompts = settings.get("prompts") or {}
        for purpose in (settings.get("default_prompt_name"), *_PURPOSES):
            if prompts.get(purpose):
                return prompts[purpose]
        return "query: " if _E5.search(self.name) else ""  # which only its description says

    def _encoded(self, texts: list[str], prompt: str) -> np.ndarray:
        try:
            encoder = _encoder(str(self.folder), str(resolve_device(_DEVICE.get())))
        except Exception as error:
            raise InputError(f"cannot load the text model {self.name} ({_cause(error)})") from None
        return encoder.encode(
            texts, prompt=prompt or None, batch_size=_BATCH, normalize_embeddings=True
        )

    def vectors(self, texts: Sequence[str], prompt: str = "") -> np.ndarray:
        """Of length 1. Each distinct text is encoded once, and then found by its hash."""
        whole = ((prompt + text).encode(errors="replace") for text in texts)
        keys = [hashlib.sha256(own).digest()[:_KEY_BYTES] for own in whole]
        path = cache_folder() / "text" / f"{self.revision}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=60)) as store:
                found = self._cached(store, dict(zip(keys, texts, strict=True)), prompt)
        except sqlite3.Error as error:
            raise InputError(
                f"cannot use the cache {path} ({error}). Delete it, or set CPGDA_CACHE"
            ) from None
        rows = np.frombuffer(b"".join(found[key] for key in keys), "<f2")
        return rows.reshape(len(keys), -1).astype(np.float32)

    def _cached(
        self, store: sqlite3.Connection, texts: dict[bytes, str], prompt: str
    ) -> dict[bytes, bytes]:
        store.execute("CREATE TABLE IF NOT EXISTS vectors_2 (key BLOB PRIMARY KEY, vector BLOB)")
        query = "SELECT key, vector FROM vectors_2 WHERE key = ?"
        found = dict(row for key in texts for row in store.execute(query, [key]))
        # Texts of like length go together, so that little is padding.
        missing = sorted(texts.keys() - found, key=lambda key: (len(texts[key]), key))
        console = Console(stderr=True)
        if missing and not console.is_terminal:
            print(f"Encoding {len(missing):,} texts", file=sys.stderr)
        starts = range(0, len(missing), _KEPT_EVERY)
        for start in track(
            starts, "Texts", console=console, transient=True, disable=not console.is_terminal
        ):
            keys = missing[start : start + _KEPT_EVERY]
            vectors = self._encoded([texts[key] for key in keys], prompt).astype("<f2")
            new = dict(zip(keys, map(bytes, vectors), strict=True))
            with store:
                store.executemany("INSERT OR REPLACE INTO vectors_2 VALUES (?, ?)", new.items())
            found |= new
        return found
