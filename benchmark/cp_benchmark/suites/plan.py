"""Reads a suite file, and expands it into the runs that it stands for."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.text import read_text
from cp_benchmark.data.task import Task, load_task, make_task
from cp_benchmark.runs.presets import with_preset
from cp_benchmark.suites.probes import PROBES
from cp_benchmark.tuning.space import make_space
from cp_plugins import storage
from cp_plugins.errors import ConfigError, CpgdaError, InputError, unknown
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.config import Config, Recipe

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_EXPERIMENT_KEYS = ("name", "title", "tasks", "seeds", "configs", "sweep", "probe", "compare")
_RUN_KEYS = ("use_target", "preset", "trials", "space")  # beside those of a Config
_AND = " + "  # between the sources of a run
_NAME = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class Run:
    """All that decides one result."""

    source: str
    target: str
    config: dict[str, Any]
    seed: int
    use_target: bool = True
    probe: str | None = None
    search: dict[str, Any] | None = None
    """The ``trials`` and ``space`` of a study."""

    def key(self, hashes: Mapping[str, Any]) -> str:
        """Names play no part: the same data under another name gives the same key."""
        inputs = {k: v for k, v in asdict(self).items() if k not in ("source", "target")}
        if self.search is None:
            del inputs["search"]
        text = json.dumps([inputs, hashes], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Cell:
    """One configuration on one task, over the seeds."""

    experiment: str
    label: str
    task: str
    x: Any
    """The swept value, if there is a sweep."""
    runs: dict[str, Run]


@dataclass
class Plan:
    name: str
    experiments: list[dict[str, Any]] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        cells = [[c.experiment, c.label, c.task, c.x, list(c.runs)] for c in self.cells]
        return {**storage.stamp("plan"), "experiments": self.experiments, "cells": cells}


@lru_cache(maxsize=6)
def _named(name: str, plugins: tuple[str, ...]) -> Dataset:
    return load(name, registry=make_registry(plugins))


def suite_task(source: str, target: str, plugins: tuple[str, ...], items: str = "nodes") -> Task:
    """Registered graphs load once per process, and keep their operators from run to run."""
    registry, options = make_registry(plugins), ReadOptions(items=items)
    sources = [source] if Path(source).exists() else source.split(_AND)
    if {*sources, target} <= set(registry.names("dataset")):
        *read, last = (_named(name, plugins) for name in (*sources, target))
        return make_task(read, last, options)
    return load_task(sources, target, options, registry)


def _read(suite: str) -> tuple[Path, dict[str, Any]]:
    path = BUILT_IN.get(suite, Path(suite))
    if not path.is_file():
        raise ConfigError(f"no such file, and {unknown('suite', suite, BUILT_IN)}")
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    storage.check_stamp({"format": "cpgda-suite", "format_version": 1, **content}, "suite", path)
    return path, content


def _check(experiment: Any, taken: list[str]) -> None:
    if not isinstance(experiment, dict):
        raise ConfigError("write each experiment as [[experiment]]")
    for key in experiment.keys() - _EXPERIMENT_KEYS:
        raise ConfigError(unknown("experiment key", key, _EXPERIMENT_KEYS))
    name, tasks, configs = (experiment.get(key) for key in ("name", "tasks", "configs"))
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name in taken:
        raise ConfigError(
            f"each experiment needs its own name of letters, digits and -, not {name!r}"
        )
    if not isinstance(tasks, list) or not tasks or any(str(t).count(":") != 1 for t in tasks):
        raise ConfigError(f'{name}: tasks must be a list such as ["dblpv7:acmv9"]')
    if not isinstance(configs, dict) or not all(isinstance(c, dict) for c in configs.values()):
        raise ConfigError(
            f'{name}: configs must map labels to settings, such as GCN = {{method = "gcn"}}'
        )
    if type(seeds := experiment.get("seeds", 1)) is not int or seeds < 1:
        raise ConfigError(f"{name}: seeds must be a whole number from 1 up")
    sweep = experiment.get("sweep", {})
    if (
        not isinstance(sweep, dict)
        or len(sweep) > 1
        or not all(isinstance(v, list) for v in sweep.values())
    ):
        raise ConfigError(f"{name}: sweep must give one key a list, such as {{xi = [0, 1]}}")
    if experiment.get("probe") not in (None, *PROBES):
        raise ConfigError(unknown("probe", experiment["probe"], PROBES))
    pairs = experiment.get("compare", [])
    if not isinstance(pairs, list) or any(not isinstance(p, list) or len(p) != 2 for p in pairs):
        raise ConfigError(
            f'{name}: compare must list pairs of labels, such as [["with", "without"]]'
        )


def _variants(experiment: dict[str, Any], settings: dict[str, Any]) -> Iterator[tuple[Any, Config]]:
    base = Config.from_dict({k: v for k, v in settings.items() if k not in _RUN_KEYS})
    for key, values in experiment.get("sweep", {}).items():
        for x in values:
            own = key in Config.__dataclass_fields__
            change = {key: x} if own else {"params": {**base.params, key: x}}
            yield x, Config.from_dict(base.to_dict() | change)
    if not experiment.get("sweep"):
        yield None, base


def _search(probe: str | None, settings: dict[str, Any], recipe: Recipe) -> dict[str, Any] | None:
    if probe != "study":
        for key in settings.keys() & {"trials", "space"}:
            raise ConfigError(f'{key} needs probe = "study"')
        return None
    trials, space = settings.get("trials"), settings.get("space")
    if type(trials) is not int or trials < 1:
        raise ConfigError("a study needs trials, a whole number from 1 up")
    if not isinstance(space, dict) or not all(isinstance(v, str) for v in space.values()):
        raise ConfigError('a study needs a space, such as { lr = "1e-3:1e-2:log" }')
    make_space(recipe, recipe.values, space, grid=False)
    return {"trials": trials, "space": space}


def _locate(graph: str, folder: Path, registry: Registry) -> str:
    if graph in registry.names("dataset"):
        return graph
    if "+" in graph and not (folder / graph).exists():
        return _AND.join(_locate(part.strip(), folder, registry) for part in graph.split("+"))
    return str(folder.absolute() / graph)


def make_plan(suite: str, plugins: tuple[str, ...] = ()) -> Plan:
    """Every configuration is checked before anything runs. Paths start at the suite's folder."""
    path, content = _read(suite)
    registry, plan = make_registry(plugins), Plan(path.stem)
    hashes: dict[tuple[str, str], Any] = {}
    try:
        for key in content.keys() - {"format", "format_version", "experiment"}:
            raise ConfigError(unknown("suite key", key, ("format_version", "experiment")))
        if not content.get("experiment"):
            raise ConfigError("it has no [[experiment]]")
        for experiment in content["experiment"]:
            _check(experiment, [earlier["name"] for earlier in plan.experiments])
            described = {k: v for k, v in experiment.items() if k not in ("configs", "tasks")}
            plan.experiments.append(described)
            for task, (label, settings) in product(
                experiment["tasks"], experiment["configs"].items()
            ):
                source, target = (_locate(g, path.parent, registry) for g in task.split(":"))
                use_target, probe = bool(settings.get("use_target", True)), experiment.get("probe")
                for x, config in _variants(experiment, settings):
                    if settings.get("preset"):
                        config = with_preset(config, source, target, registry)
                    recipe = Recipe(config, registry)
                    if (data := (task, recipe.head.items)) not in hashes:
                        hashes[data] = suite_task(source, target, plugins, data[1]).hashes
                    resolved = recipe.config.to_dict()
                    mode = use_target, probe, _search(probe, settings, recipe)
                    seeds = range(experiment.get("seeds", 1))
                    runs = [Run(source, target, resolved, seed, *mode) for seed in seeds]
                    keyed = {run.key(hashes[data]): run for run in runs}
                    plan.cells.append(Cell(experiment["name"], label, task, x, keyed))
    except CpgdaError as error:
        raise type(error)(f"{path}: {error}") from None
    return plan
