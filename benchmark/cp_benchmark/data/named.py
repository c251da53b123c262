"""Registered graphs, whose parameters are set in their names: ``NAME[KEY=VALUE,...]``."""

import re
from typing import Any

from cp_benchmark.data.dataset import Dataset
from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry import Registry

_SETTINGS = re.compile(r"(.*?)(?:\[([^][]*)\])?", re.DOTALL)


def _split(graph: str) -> tuple[str, list[str]]:
    name, text = _SETTINGS.fullmatch(graph).groups()  # type: ignore[union-attr]
    return name, [part for part in (text or "").split(",") if part.strip()]


def is_named(graph: Any, registry: Registry) -> bool:
    return isinstance(graph, str) and _split(graph)[0] in registry.names("dataset")


def with_setting(graph: str, key: str, value: Any, registry: Registry) -> str:
    if not is_named(graph, registry):
        raise ConfigError(f"{key} cannot be set on {graph}: only a named graph has parameters")
    name, parts = _split(graph)
    others = [part for part in parts if part.partition("=")[0].strip() != key]
    return f"{name}[{','.join([*others, f'{key}={value}'])}]"


def build(graph: str, registry: Registry) -> Dataset:
    name, parts = _split(graph)
    spec, values = registry.get("dataset", name), {}
    declared = {param.name: param for param in spec.params}
    for key, _, value in (map(str.strip, part.partition("=")) for part in parts):
        if not declared:
            raise ConfigError(f"{name} has no parameters")
        if key not in declared:
            raise ConfigError(f"{name} has an {unknown('parameter', key, declared)}")
        if key in values:
            raise ConfigError(f"{graph} sets {key} twice")
        values[key] = declared[key].parse(value)
    return Dataset.from_data(graph, spec.build(**values))
