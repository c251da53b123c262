"""Expands a suite into the runs that it stands for."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from cp_benchmark.data import named
from cp_benchmark.data.catalogue import DATABASES
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.tables.sources import is_database
from cp_benchmark.data.task import Task
from cp_benchmark.runs.presets import with_preset
from cp_benchmark.runs.suiting import adjust_to_task
from cp_benchmark.suites import file
from cp_benchmark.suites.file import BUILT_IN as BUILT_IN
from cp_benchmark.suites.store import Store
from cp_benchmark.suites.tasks import TargetText, expanded, located
from cp_benchmark.suites.tasks import suite_task as suite_task
from cp_benchmark.tuning import ensembles
from cp_benchmark.tuning.api import SEARCH_SEED, check_rule, with_study_rule
from cp_benchmark.tuning.space import make_space, written
from cp_plugins import storage
from cp_plugins.errors import ConfigError, CpgdaError
from cp_plugins.migrations import configs
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.config import ORACLE, Config, Recipe

_RUN_KEYS = (
    "use_target",
    "preset",
    "trials",
    "space",
    "text_model",
    "one_table",
)  # beside those of a Config
_SIDES = ("source", "target")
ORACLE_MARK = " (ORACLE)"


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
    """The ``trials``, ``space`` and other options of a study."""
    study: str | None = None
    """The key of the study that chooses its settings."""
    metrics: tuple[str, ...] = ()
    """Further scores to take. They are no part of the key."""
    ensemble: int | None = None
    """How many of its study's best trials it averages."""
    revision: int = 0
    """Of the recipe's code."""

    def to_json(self) -> dict[str, Any]:
        """Without the metrics, and the fields of tuned runs that it lacks."""
        absent = {"metrics", *(k for k in ("study", "ensemble") if getattr(self, k) is None)}
        return {k: v for k, v in asdict(self).items() if k not in absent}

    def key(self, hashes: Mapping[str, Any]) -> str:
        """Names play no part: the same data under another name gives the same key."""
        return _digest(self.to_json(), hashes)

    def earlier_key(self, hashes: Mapping[str, Any]) -> str:
        """The key that releases up to 0.2 gave it. Their code was revision 0."""
        inputs = self.to_json() | {"config": configs.shortened(self.config)}
        if not self.revision:
            del inputs["revision"]
        return _digest(inputs, hashes)


def _digest(run: dict[str, Any], hashes: Mapping[str, Any]) -> str:
    inputs = {k: v for k, v in run.items() if k not in _SIDES and (k, v) != ("search", None)}
    return hashlib.sha256(json.dumps([inputs, hashes], sort_keys=True).encode()).hexdigest()[:16]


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
    notes: list[str] = field(default_factory=list)
    plugins: tuple[str, ...] = ()
    """Those that were given, and the suite's own."""

    def to_json(self) -> dict[str, Any]:
        cells = [[c.experiment, c.label, c.task, c.x, list(c.runs)] for c in self.cells]
        return {**storage.stamp("plan"), "experiments": self.experiments, "cells": cells}


def _variants(
    experiment: dict[str, Any], settings: dict[str, Any], graphs: list[str], registry: Registry
) -> Iterator[tuple[Any, Config, list[str]]]:
    """For each swept value, the config and the two graphs."""
    shared = {key: experiment[key] for key in ("select", "params") if key in experiment}
    base = Config.from_dict(shared | {k: v for k, v in settings.items() if k not in _RUN_KEYS})
    if isinstance(base.params, dict):
        base = replace(base, params=shared.get("params", {}) | base.params)
    for key, values in experiment.get("sweep", {}).items():
        side, _, name = key.partition(".")
        for x in values:
            if side in _SIDES:
                changed = list(graphs)
                place = _SIDES.index(side)
                changed[place] = named.with_setting(graphs[place], name, x, registry)
                yield x, base, changed
            else:
                own = key in Config.__dataclass_fields__
                change = {key: x} if own else {"params": {**base.params, key: x}}
                yield x, Config.from_dict(base.to_dict() | change), graphs
    if not experiment.get("sweep"):
        yield None, base, graphs


def _search(probe: str | None, settings: dict[str, Any], recipe: Recipe) -> dict[str, Any] | None:
    if probe != "study":
        if "trials" in settings:
            raise ConfigError("put trials in the experiment, so that all get the same budget")
        return None
    trials, space = settings.get("trials"), settings.get("space")
    if type(trials) is not int or trials < 1:
        raise ConfigError("a study needs trials, a whole number from 1 up")
    if not isinstance(space, dict) or not all(isinstance(v, str) for v in space.values()):
        raise ConfigError('a study needs a space, such as { lr = "1e-3:1e-2:log" }')
    make_space(recipe, recipe.values, space, grid=False)
    return {"trials": trials, "space": space}


def _budget(
    experiment: dict[str, Any], settings: dict[str, Any], config: Config, recipe: Recipe, task: Task
) -> dict[str, Any] | None:
    """A configuration's search in an experiment with trials; None if it has nothing to tune."""
    check_rule(recipe, task)
    if not settings.get("use_target", True):
        raise ConfigError("trials train with the target, so use_target cannot be false")
    if experiment.get("oracle") and (task.truth is None or not recipe.head.exclusive):
        raise ConfigError("oracle needs one target label for each item, which is a class")
    pinned = {recipe.key(name) for name in config.params} | recipe.unused
    own, shared = settings.get("space", {}), experiment.get("space", {})
    if not isinstance(own, dict) or not all(
        isinstance(v, str | list) for v in (shared | own).values()
    ):
        raise ConfigError('write a space as { lr = "1e-3:1e-2:log", hidden = [32, 64] }')
    given = {k: v for k, v in shared.items() if recipe.has(k) and recipe.key(k) not in pinned} | own
    searched = {key for key, param in recipe.declared.items() if param.search or param.grid}
    if not given and searched <= pinned:
        return None
    return {
        "trials": experiment["trials"],
        "space": written(make_space(recipe, pinned, given, grid=False)),
        "sampler": experiment.get("sampler", "tpe"),
        "search_seed": SEARCH_SEED.parse(experiment.get("search_seed", 0)),
        "prune": experiment.get("prune", True),
        "oracle": experiment.get("oracle", False) and not recipe.oracle,
    }


class _Planner:
    def __init__(self, path: Path, plugins: tuple[str, ...], store: Store | None) -> None:
        self.plan = Plan(path.stem, plugins=plugins)
        self.folder = path.parent
        self.plugins = plugins
        self.registry = make_registry(plugins)
        self.store = store
        self._hashes: dict[tuple[Any, ...], tuple[dict[str, Any], dict[str, Any]]] = {}

    def _key(self, run: Run, hashes: dict[str, Any], further: dict[str, Any]) -> str:
        """A run that an earlier release stored keeps its key, also one without ``further``."""
        if self.store is not None:
            if self.store.run(earlier := run.earlier_key(hashes | further)):
                return earlier
            if further and self.store.claim(earliest := run.earlier_key(hashes), further):
                return earliest
        return run.key(hashes | further)

    def _is_database(self, source: str) -> bool:
        if named.is_named(source, self.registry):
            return source in DATABASES
        return is_database(source, ReadOptions())

    def add(self, experiment: dict[str, Any]) -> None:
        plan = self.plan
        file.check(experiment, [earlier["name"] for earlier in plan.experiments])
        name, start = experiment["name"], len(plan.cells)
        for metric in experiment.get("metrics", ()):
            self.registry.get("metric", str(metric))
        plan.experiments.append(
            {k: v for k, v in experiment.items() if k not in ("configs", "tasks")}
        )
        if experiment.get("probe") == "study" and experiment.keys() & {"seeds", "compare"}:
            plan.notes.append(
                f"{name}: a study runs once and has no scores. For seeds and compare, replace "
                'probe = "study" by trials = N'
            )
        for task, (label, settings) in product(
            expanded(experiment["tasks"]), experiment["configs"].items()
        ):
            ends = located(task, self.folder, self.registry)
            for x, config, graphs in _variants(experiment, settings, ends, self.registry):
                cell = Cell(name, label, task, x, {})
                plan.cells += self._cells(experiment, settings, cell, config, *graphs)
        if "trials" in experiment:
            self._add_studies(experiment, plan.cells[start:])

    def _add_studies(self, experiment: dict[str, Any], cells: list[Cell]) -> None:
        name, runs = experiment["name"], (run for cell in cells for run in cell.runs.values())
        searched = {key for run in runs if run.search for key in run.search["space"]}
        for key in experiment.get("space", ()):
            if not any(full == key or full.endswith(f".{key}") for full in searched):
                raise ConfigError(f"{name}: no configuration leaves {key} to be searched")
        if any(earlier["name"] == f"{name}-studies" for earlier in self.plan.experiments):
            raise ConfigError(f"the name {name}-studies is needed for the studies of {name}")
        shown = {k: v for k, v in experiment.items() if k in ("aliases", "maths", "sweep")}
        title = f"{experiment.get('title', name)}: the studies"
        if searched:
            studies = {"name": f"{name}-studies", "title": title, "probe": "study"}
            self.plan.experiments.append(studies | shown)

    def _cells(
        self,
        experiment: dict[str, Any],
        settings: dict[str, Any],
        cell: Cell,
        config: Config,
        source: str,
        target: str,
    ) -> Iterator[Cell]:
        """The cell with its runs and, if it is tuned, those of its study and of its oracle."""
        text = TargetText.parse(target)
        config = replace(config, head=text.head or config.head)
        if "trials" in experiment or experiment.get("probe") == "study":
            config = with_study_rule(config, self.registry)
        chosen, probe = config, experiment.get("probe")
        if settings.get("preset"):
            chosen = with_preset(config, source, target, self.registry)
        if settings.get("text_model"):
            target += f";text_model={settings['text_model']}"
        if settings.get("one_table"):
            target += ";edge_columns=false"
        if self.registry.get("method", chosen.method).pools and self._is_database(source):
            read = suite_task(source, target, self.plugins, chosen.head)
            chosen = adjust_to_task(chosen, read, self.registry)
        one_graph = text.graph is None and bool(
            self.registry.get("head", chosen.head).kind.on_one_graph
        )
        recipe = Recipe(chosen, self.registry, one_graph=one_graph)
        if recipe.head.numeric and (probe not in (None, "study") or experiment.get("metrics")):
            raise ConfigError(f"{cell.experiment}: its probe or its metrics need classes")
        if recipe.one_graph and not settings.get("use_target", True):
            raise ConfigError(
                "on one graph the target is always there, so use_target cannot be false"
            )
        task = partial(suite_task, source, target, self.plugins, recipe.head.name)
        data = (
            source,
            target,
            recipe.head.items,
            recipe.head.numeric,
            recipe.method.pools,
            recipe.reads_direction,
            recipe.values["train_mask"],
        )
        if data not in self._hashes:
            read = task()
            self._hashes[data] = read.hashes, read.further_hashes(recipe)

        def filled(run: Run, seeds: int, **place: str) -> Cell:
            runs = (replace(run, seed=seed) for seed in range(seeds))
            return replace(cell, runs={self._key(r, *self._hashes[data]): r for r in runs}, **place)

        mode = bool(settings.get("use_target", True)), probe, _search(probe, settings, recipe)
        run = Run(source, target, recipe.config.to_dict(), 0, *mode, revision=recipe.revision)
        seeds, search = 1 if probe == "study" else experiment.get("seeds", 1), None
        if "trials" in experiment:
            search = _budget(experiment, settings, config, recipe, task())
        elif "space" in settings and probe != "study":
            raise ConfigError("space needs trials in the experiment")
        if search:
            study = replace(run, probe="study", search=search)
            yield (own := filled(study, 1, experiment=f"{cell.experiment}-studies"))
            run = replace(run, study=next(iter(own.runs)))
        run = replace(run, metrics=tuple(experiment.get("metrics", ())))
        yield filled(run, seeds)
        if search and "ensemble" in experiment:
            ensembles.check(size := experiment["ensemble"], search["trials"], recipe)
            yield filled(replace(run, ensemble=size), seeds, label=cell.label + ensembles.MARK)
        if search and search["oracle"]:
            peeking = Recipe(replace(chosen, select=ORACLE), self.registry, recipe.one_graph)
            run = replace(run, config=peeking.config.to_dict(), revision=peeking.revision)
            yield filled(run, seeds, label=cell.label + ORACLE_MARK)


def make_plan(suite: str, plugins: tuple[str, ...] = (), store: Store | None = None) -> Plan:
    """Every configuration is checked before anything runs. Paths start at the suite's folder."""
    path, content = file.read(suite)
    try:
        own_plugins = file.check_suite(content, path.absolute().parent)
        planner = _Planner(path, (*plugins, *own_plugins), store)
        for experiment in content["experiment"]:
            planner.add(experiment)
    except CpgdaError as error:
        raise type(error)(f"{path}: {error}") from None
    return planner.plan
