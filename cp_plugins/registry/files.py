"""The code behind outside plugins: importing it, pickling it, and noticing an edit."""

import ast
import hashlib
import importlib.util
import inspect
import os
import sys
import sysconfig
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


def homes_of(plugins: Any) -> list[tuple[str, Any]]:
    """Plugins in a form that can be pickled, where a module stands as its name or its file."""
    one = isinstance(plugins, str | os.PathLike | Spec)
    return [_home(plugin) for plugin in ([plugins] if one else plugins)]


def revived(homes: list[tuple[str, Any]]) -> list[Any]:
    """The reverse of ``homes_of``."""
    return [importlib.import_module(own) if kind == "module" else own for kind, own in homes]


def _files(module: str, only_users: bool = False) -> set[Path]:
    """A module's file, or those of its whole package. Nothing is imported."""
    top = module.partition(".")[0]
    with suppress(ImportError, ValueError):
        if top not in (*OWN, "__main__") and (found := importlib.util.find_spec(top)):
            if only_users and not _is_users(Path(found.origin or "")):
                return set()
            folders = found.submodule_search_locations
            if folders is not None:
                return {path for folder in folders for path in Path(folder).rglob("*.py")}
            return {Path(found.origin or "")} if found.has_location else set()
    return set()


def _is_users(path: Path) -> bool:
    """Whether it is no part of Python, of an installed package, or of this one."""
    installed = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    in_library = any(map(path.is_relative_to, installed)) or "site-packages" in path.parts
    return path.suffix == ".py" and not in_library


def _with_imported(paths: set[Path]) -> set[Path]:
    """With the user's own modules that these files import, however indirectly."""
    found = set(paths)
    waiting = [path for path in paths if path.is_file() and _is_users(path)]
    while waiting:
        names = set()
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse(waiting.pop().read_bytes())):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.add(node.module)
        new = {path for name in names for path in _files(name, only_users=True)} - found
        found |= new
        waiting += new
    return found


def source_files(plugin: object, spec: Spec) -> list[Path]:
    """Of the plugin's and the factory's modules, and what they import of the user's."""
    factory = spec.factory
    home = factory if isinstance(factory, str) else getattr(factory, "__module__", "__main__")
    paths = _files(home.partition(":")[0])
    if isinstance(plugin, ModuleType) and plugin.__name__ != "__main__":
        paths |= _files(plugin.__name__) | {Path(getattr(plugin, "__file__", None) or "")}
    return sorted(filter(Path.is_file, _with_imported(paths)))


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def source_hash(plugin: object, spec: Spec) -> str:
    """Of its ``source_files``. In a script, of the factory alone."""
    texts = []
    is_module = isinstance(plugin, ModuleType) and plugin.__name__ != "__main__"
    if not is_module and not isinstance(spec.factory, str):
        with suppress(OSError, TypeError):
            texts.append(inspect.getsource(spec.factory).encode())
    texts += sorted(p.read_bytes().replace(b"\r\n", b"\n") for p in source_files(plugin, spec))
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:16]


def edited(then: dict[str, Any] | None, now: dict[str, Any]) -> list[str]:
    """The plugins in both records that differ. What was stored without a record is valid."""
    return [name for name, record in (then or {}).items() if now.get(name, record) != record]
