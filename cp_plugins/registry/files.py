"""The code behind outside plugins: importing it, pickling it, and noticing an edit."""

import hashlib
import importlib.util
import inspect
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from cp_plugins.registry.specs import Spec

OWN = ("cp_plugins", "cp_baselines", "cp_benchmark")


def import_file(path: Path) -> ModuleType:
    digest = hashlib.sha256(bytes(path.resolve()) + path.read_bytes()).hexdigest()[:12]
    name = f"cp_plugin_{digest}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a .py file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _home(plugin: object) -> tuple[str, Any]:
    if isinstance(plugin, ModuleType):
        imported = sys.modules.get(plugin.__name__) is plugin
        named = imported and not plugin.__name__.startswith("cp_plugin_")
        return ("module", plugin.__name__) if named else ("file", plugin.__file__)
    return "file" if isinstance(plugin, str | os.PathLike) else "object", plugin


def _revived(homes: list[tuple[str, Any]]) -> "Portable":
    for kind, where in homes:
        if kind == "file" and Path(where).is_file():
            import_file(Path(where))  # the model's classes, which come next, are in it
    return Portable([importlib.import_module(v) if kind == "module" else v for kind, v in homes])


class Portable:
    """Plugins in a pickle, where a module stands as its name or its file."""

    def __init__(self, plugins: Any) -> None:
        self.plugins = plugins

    def __reduce__(self) -> tuple[Any, ...]:
        one = isinstance(self.plugins, str | os.PathLike | Spec)
        return _revived, ([_home(plugin) for plugin in ([self.plugins] if one else self.plugins)],)


def _files(module: str) -> set[Path]:
    """A module's file, or those of its whole package. Nothing is imported."""
    top = module.partition(".")[0]
    with suppress(ImportError, ValueError):
        if top not in (*OWN, "__main__") and (found := importlib.util.find_spec(top)):
            folders = found.submodule_search_locations
            if folders is not None:
                return {path for folder in folders for path in Path(folder).rglob("*.py")}
            return {Path(found.origin or "")} if found.has_location else set()
    return set()


def source_hash(plugin: object, spec: Spec) -> str:
    """Of the plugin's and the factory's modules. In a script, of the factory alone."""
    factory, texts = spec.factory, []
    home = factory if isinstance(factory, str) else getattr(factory, "__module__", "__main__")
    paths = _files(home.partition(":")[0])
    if isinstance(plugin, ModuleType) and plugin.__name__ != "__main__":
        paths |= _files(plugin.__name__) | {Path(getattr(plugin, "__file__", None) or "")}
    elif not isinstance(factory, str):
        with suppress(OSError, TypeError):
            texts.append(inspect.getsource(factory).encode())
    texts += sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in paths if path.is_file())
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:16]


def edited(then: dict[str, Any] | None, now: dict[str, Any]) -> list[str]:
    """The plugins in both records that differ. What was stored without a record is valid."""
    return [name for name, record in (then or {}).items() if now.get(name, record) != record]
