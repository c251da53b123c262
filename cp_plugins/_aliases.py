"""Keeps released import paths working, for programs, pickles and installed entry points."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader, MetaPathFinder
else:  # importing them imports random, before python -m cp_benchmark has put the path in order
    Loader = MetaPathFinder = object

Moved = Mapping[str, str | Sequence[str]]
"""A released module's new path within its package or, if it was split, the paths of its parts."""


class _Alias(Loader):
    def __init__(self, homes: list[str]) -> None:
        self.homes = homes

    def create_module(self, spec: ModuleSpec) -> None:
        """The default module will do."""

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(home) for home in self.homes]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return
        for home in reversed(homes):
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("__")})


class Aliases(MetaPathFinder):
    """Nothing is imported until an old path is asked for."""

    def __init__(self, package: str, moved: Moved) -> None:
        self.moved = {
            f"{package}.{old}": [f"{package}.{h}" for h in ([new] if isinstance(new, str) else new)]
            for old, new in moved.items()
        }

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name in self.moved:
            return ModuleSpec(name, _Alias(self.moved[name]))
        parent, _dot, child = name.rpartition(".")
        if parent in self.moved and find_spec(home := f"{self.moved[parent][0]}.{child}"):
            return ModuleSpec(name, _Alias([home]))
        return None

    def install(self) -> None:
        sys.meta_path.insert(0, self)  # or a moved package's modules would load a second time
