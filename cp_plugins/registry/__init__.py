"""Finds plugins and holds their specs by kind and name."""

import os
import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from cp_plugins.errors import BrokenPluginError, ConfigError, unknown
from cp_plugins.registry import builtin, hooks
from cp_plugins.registry.files import OWN, file_hash, import_file, source_files, source_hash
from cp_plugins.registry.specs import Spec

_NAME = re.compile(r"\w[\w:+-]*")
_RESERVED = ("auto", "none")  # they leave a part to the method, or leave it out


class BrokenPluginWarning(UserWarning):
    """A plugin could not be loaded; the others still work."""


class Registry:
    """The specs of all loaded plugins. ``make_registry`` gives a filled one."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._specs: dict[str, dict[str, Spec]] = {kind: {} for kind in hooks.KINDS}
        self.origins: dict[tuple[str, str], str] = {}
        """The plugin behind each (kind, name)."""
        self.broken: dict[str, str] = {}
        """Why each broken plugin failed."""
        self.plugins: list[object] = []
        """Those that were given, beyond the built-in and the installed ones."""
        self._outside: dict[int, tuple[str, object, str | None]] = {}

    def register(self, plugin: object) -> None:
        """Add a spec, a module or object with hooks, or the path of a Python file with hooks."""
        if isinstance(plugin, Spec):
            self.load(plugin.name, lambda: plugin)
        elif isinstance(plugin, str | os.PathLike):
            path = Path(plugin)
            if not path.is_file():
                raise ConfigError(f"plugin file {path} does not exist")
            self.load(str(path), partial(import_file, path))
        else:
            self.load(getattr(plugin, "__name__", type(plugin).__name__), lambda: plugin)

    def load(self, name: str, loader: Callable[[], object], version: str | None = None) -> None:
        """Add all of one plugin's specs or, if it is broken, none of them."""
        try:
            found = self._collect(plugin := loader())
        except (Exception, SystemExit) as error:
            self.broken[name] = f"{type(error).__name__}: {error}"
            message = f"plugin {name!r} is broken and was skipped: {self.broken[name]}"
            warnings.warn(message, BrokenPluginWarning, stacklevel=2)
            return
        origins = dict(self.origins)
        for kind, spec in found:
            if (kind, spec.name) in origins:
                raise ConfigError(
                    f"duplicate {kind} name {spec.name!r}: both {origins[kind, spec.name]!r} "
                    f"and {name!r} register it. Rename one, or uninstall it"
                )
            origins[kind, spec.name] = name
        self.origins = origins
        for kind, spec in found:
            self._specs[kind][spec.name] = spec
            if getattr(plugin, "__name__", "").partition(".")[0] not in OWN:
                stated = version or getattr(plugin, "__version__", None)
                self._outside[id(spec)] = kind, plugin, stated and str(stated)

    def records(self, specs: Iterable[Spec | None]) -> dict[str, dict[str, str | None]]:
        """The version and source hash of each of these that an outside plugin offers."""
        found = {}
        for spec in specs:
            if spec is not None and id(spec) in self._outside:
                kind, plugin, version = self._outside[id(spec)]
                found[f"{kind} {spec.name}"] = {
                    "version": version,
                    "source": source_hash(plugin, spec),
                }
        return found

    def file_hashes(self, names: Iterable[str]) -> dict[str, str]:
        """By path, for the plugins with these keys in ``records``."""
        specs = (self.get(kind, name) for kind, _, name in (key.partition(" ") for key in names))
        paths = (path for spec in specs for path in source_files(self._outside[id(spec)][1], spec))
        return {str(path.resolve()): file_hash(path) for path in paths}

    def _collect(self, plugin: object) -> list[tuple[str, Spec]]:
        if isinstance(plugin, Spec):
            kinds = [kind for kind, base in hooks.KINDS.items() if isinstance(plugin, base)]
            if not kinds:
                raise TypeError("a bare Spec has no kind: use BackboneSpec or another subclass")
            return [] if id(plugin) in self._outside else [(kinds[0], _checked(kinds[0], plugin))]
        manager = self._manager
        if manager.is_registered(plugin):
            return []
        try:
            manager.register(plugin, name=str(id(plugin)))
            manager.check_pending()  # a misspelt hook is silent otherwise
            if not manager.get_hookcallers(plugin):
                raise TypeError("it has no function marked with @hookimpl")
            return [
                (kind, _checked(kind, spec))
                for kind in hooks.KINDS
                for hook in getattr(manager.hook, f"cp_{kind}s").get_hookimpls()
                if hook.plugin is plugin
                for spec in _listed(hook.function())
            ]
        except BaseException:
            if manager.is_registered(plugin):
                manager.unregister(plugin)
            raise

    def names(self, kind: str) -> list[str]:
        return list(self._specs[kind])

    def get(self, kind: str, name: str) -> Any:
        """The spec of this kind and name."""
        if name not in self._specs[kind]:
            raise self.missing(kind, name, self._specs[kind])
        return self._specs[kind][name]

    def missing(self, kind: str, name: str, valid: Iterable[str]) -> ConfigError:
        """The error for a name that no plugin offers, perhaps because one is broken."""
        broken = "".join(f". Plugin {k!r} is broken: {v}" for k, v in self.broken.items())
        return (BrokenPluginError if broken else ConfigError)(unknown(kind, name, valid) + broken)

    def is_outside(self, spec: Spec) -> bool:
        """Whether a plugin that is no part of cpgda offers it."""
        return id(spec) in self._outside


def _listed(answer: Any) -> Iterable[object]:
    return [answer] if isinstance(answer, Spec) else answer or ()


def _checked(kind: str, spec: object) -> Spec:
    expected = hooks.KINDS[kind]
    if not isinstance(spec, expected):
        raise TypeError(f"cp_{kind}s must return {expected.__name__} objects, not {spec!r}")
    if not _NAME.fullmatch(spec.name) or (spec.name in _RESERVED and kind != "method"):
        raise ValueError(f"{spec.name!r} cannot be the name of a {kind}")
    return spec


def make_registry(plugins: Iterable[object] | None = None) -> Registry:
    """The built-ins, every installed ``cp_plugins`` entry point, and ``plugins``."""
    registry = Registry()
    registry.register(builtin)
    for point in sorted(entry_points(group=hooks.PROJECT), key=lambda point: point.name):
        registry.load(point.name, point.load, getattr(point.dist, "version", None))
    for plugin in [plugins] if isinstance(plugins, str | os.PathLike | Spec) else plugins or ():
        registry.register(plugin)
        registry.plugins.append(plugin)
    return registry
