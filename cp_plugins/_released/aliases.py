"""Keeps released import paths working, for programs, pickles and installed entry points."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader, MetaPathFinder
else:  # importing them imports random, before python -m cp_benchmark has put the path in order
    Loader = MetaPathFinder = object

Moved = Mapping[str, str | Sequence[str]]
"""A released module's new path within its package or, if it was split, the paths of its parts."""
Replaced = Mapping[str, Mapping[str, str]]
"""For a module, each name that it has lost, and the ``module:name`` that stands for it now."""


def _offer(module: ModuleType, names: Mapping[str, str]) -> None:
    def lost(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        home, _, attribute = names[name].partition(":")
        return getattr(import_module(home), attribute)

    if names:
        vars(module)["__getattr__"] = lost


class _Alias(Loader):
    def __init__(self, homes: list[str], names: Mapping[str, str]) -> None:
        self.homes = homes
        self.names = names

    def create_module(self, spec: ModuleSpec) -> None:
        """The default module will do."""

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(home) for home in self.homes]
        if len(homes) == 1 and not self.names:
            sys.modules[module.__name__] = homes[0]
            return
        for home in reversed(homes):
            own = vars(home).items()
            vars(module).update({k: v for k, v in own if k[:2] != "__" and k not in self.names})
        _offer(module, self.names)


class _WithLostNames(SourceFileLoader):
    names: Mapping[str, str]

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _offer(module, self.names)


class Aliases(MetaPathFinder):
    """Nothing is imported until an old path or name is asked for."""

    def __init__(self, package: str, moved: Moved, replaced: Replaced | None = None) -> None:
        self.moved = {
            f"{package}.{old}": [f"{package}.{h}" for h in ([new] if isinstance(new, str) else new)]
            for old, new in moved.items()
        }
        self.replaced = {
            f"{package}.{module}": {name: f"{package}.{now}" for name, now in names.items()}
            for module, names in (replaced or {}).items()
        }

    def find_spec(self, name: str, path: Any = None, *_: Any, **__: Any) -> ModuleSpec | None:
        names = self.replaced.get(name, {})
        if name in self.moved:
            return ModuleSpec(name, _Alias(self.moved[name], names), is_package=True)
        if names and (spec := PathFinder.find_spec(name, path)):
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = loader = _WithLostNames(name, spec.loader.path)
                loader.names = names
            return spec
        parent, _dot, child = name.rpartition(".")
        homes = self.moved.get(parent, [])
        if len(homes) == 1 and find_spec(home := f"{homes[0]}.{child}"):
            return ModuleSpec(name, _Alias([home], {}))
        return None

    def install(self) -> None:
        sys.meta_path.insert(0, self)  # or a moved package's modules would load a second time
