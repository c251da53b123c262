"""Runs what a store lacks: in this process, in local processes, or on a Dask cluster."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from cp_benchmark.data import text_model
from cp_benchmark.data.task import Task
from cp_benchmark.runs import checks, runner, scoring
from cp_benchmark.runs.environment import environment
from cp_benchmark.runs.label_types import label_type
from cp_benchmark.runs.workers import Workers, release_device, worker_device
from cp_benchmark.suites import trust
from cp_benchmark.suites.plan import Run, suite_task
from cp_benchmark.suites.probes import ORACLE_PICK, PROBES
from cp_benchmark.tuning import ensembles
from cp_plugins import storage
from cp_plugins.errors import ConfigError, DeviceFaultError, InputError
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.config import ORACLE, Config, Recipe
from cp_plugins.training.devices import is_device_fault, resolve_device

Records = Iterator[tuple[str, dict[str, Any]]]


def _record(run: Run, status: str, **fields: Any) -> dict[str, Any]:
    oracle = run.config["select"] == ORACLE
    return {**storage.stamp("run"), "status": status, "oracle": oracle, **run.to_json(), **fields}


def _failure(run: Run, error: BaseException) -> dict[str, Any]:
    return _record(run, "failed", error=f"{type(error).__name__}: {error}")


def plugin_records(run: Run, registry: Registry) -> dict[str, Any]:
    return Recipe(Config.from_dict(run.config), registry).plugins


@dataclass(frozen=True)
class Setting:
    """What runs are done with, beside what decides their results."""

    callbacks: tuple[str, ...] = ()
    folder: Path | None = None
    """Where studies are kept until they end, if the workers can reach it."""
    studies: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """The records of the studies that the runs take their settings from."""

    def of(self, run: Run) -> "Setting":
        return replace(self, studies={k: v for k, v in self.studies.items() if k == run.study})


_PLAIN = Setting()


def _fitted(
    key: str, run: Run, task: Task, config: Config, device: str, plugins: tuple, setting: Setting
) -> dict[str, Any]:
    registry = make_registry(plugins)
    tuned: dict[str, Any] = {}
    if run.study:
        study = setting.studies[run.study]
        if study["status"] != "done":
            raise ConfigError(f"its study failed: {study['error']}")
    if run.ensemble:
        trials = study["trials"]
        scores = {k: trial["score"] for k, trial in enumerate(trials) if trial["score"] is not None}
        tuned = {"members": [trials[k]["params"] for k in ensembles.best(scores, run.ensemble)]}
        fitted = ensembles.fit(task, config, tuned["members"], run.seed, device, plugins)
    else:
        if run.study:
            picker = study.get(ORACLE_PICK, study) if config.select == ORACLE else study
            tuned = {"chosen": picker["chosen"]}
            config = replace(config, params={**config.params, **picker["chosen"]})
        watchers = runner.tagged(setting.callbacks, registry, run=key)
        fitted = runner.fit(task, config, run.seed, device, plugins, watchers, run.use_target)
    metrics = {name: registry.get("metric", name) for name in run.metrics}
    scored = task.without(fitted.known(task))
    further = {
        name: {"title": m.title or name, "value": scoring.measured(m, scored, fitted.probabilities)}
        for name, m in metrics.items()
    }
    if task.options.numeric:
        tuned |= trust.of_numbers(task, fitted, run.seed)
    elif task.split is not None:
        found = checks.assess(fitted.model, task.target, task.drift, task.split.rows)
        tuned["estimate"] = found["estimate"]
    return runner.score(task, fitted) | tuned | ({"metrics": further} if further else {})


def _probed(
    key: str, run: Run, task: Task, config: Config, device: str, plugins: tuple, setting: Setting
) -> dict[str, Any]:
    options, kept = dict(run.search or {}), setting.folder and setting.folder / key / "study.db"
    if run.search:
        options |= {"address": kept, "callbacks": setting.callbacks, "study": key}
    found = PROBES[str(run.probe)](task, config, run.seed, device, plugins, **options)
    if run.search and kept:
        shutil.rmtree(kept.parent, ignore_errors=True)
    return found


def execute(
    key: str, run: Run, device: str, plugins: tuple[str, ...], setting: Setting = _PLAIN
) -> dict[str, Any]:
    """One run's record. A failure is a record too, unless it has spoilt the process."""
    try:
        config, registry = Config.from_dict(run.config), make_registry(plugins)
        with text_model.on(device):
            task = suite_task(run.source, run.target, plugins, config.head)
        further = task.further_hashes(Recipe(config, registry))
        hashes = task.hashes | further
        if key not in (run.key(hashes), run.earlier_key(hashes), run.earlier_key(task.hashes)):
            raise InputError("this worker's data differs from the data that the plan was made on")
        outside = plugin_records(run, registry)
        start = time.perf_counter()
        do = _probed if run.probe else _fitted
        scores = do(key, run, task, config, device, plugins, setting)
        scores |= {
            "seconds": round(time.perf_counter() - start, 2),
            "majority": label_type(task.options).baseline(task),
        }
        scores |= (
            {"plugins": outside, "plugin_files": registry.file_hashes(outside)} if outside else {}
        )
        scores |= {"further_hashes": further} if further else {}
        return _record(run, "done", **scores, **environment(resolve_device(device)))
    except Exception as error:
        if is_device_fault(cause := f"{type(error).__name__}: {error}"):
            raise DeviceFaultError(cause) from None
        return _failure(run, error)
    finally:
        with suppress(RuntimeError):  # after a fault
            release_device()


def in_process(
    runs: Mapping[str, Run], device: str, plugins: tuple[str, ...], setting: Setting = _PLAIN
) -> Records:
    waiting = dict(runs)
    for key, run in runs.items():
        del waiting[key]
        try:
            yield key, execute(key, run, device, plugins, setting)
        except DeviceFaultError as error:  # this process cannot use the GPU again
            yield key, _failure(run, error)
            yield from in_processes(waiting, device, plugins, 1, setting)
            return


def in_processes(
    runs: Mapping[str, Run], device: str, plugins: tuple, jobs: int, setting: Setting = _PLAIN
) -> Records:
    waiting = list(runs)[::-1]
    with Workers(jobs, device) as workers:
        while waiting or workers.busy:
            while waiting and workers.idle:
                run = runs[key := waiting.pop()]
                own = setting.of(run)
                workers.submit(key, execute, key=key, run=run, plugins=plugins, setting=own)
            for key, future in workers.finished():
                error = future.exception()
                yield key, _failure(runs[key], error) if error else future.result()


def _on_dask_worker(
    key: str, run: Run, device: str, plugins: tuple, places: dict, setting: Setting = _PLAIN
) -> dict:
    from distributed import get_worker

    index = places.get(get_worker().address, os.getpid())  # one that joined later has no place
    return execute(key, run, worker_device(device, index), plugins, setting)


def places_on_hosts(addresses: Iterable[str]) -> dict[str, int]:
    """Numbers each machine's workers from 0, so that they take its GPUs in turn."""
    hosts = groupby(sorted(addresses), lambda address: address.rpartition(":")[0])
    return {address: k for _, own in hosts for k, address in enumerate(own)}


def on_dask(
    runs: Mapping[str, Run], device: str, plugins: tuple, address: str, setting: Setting = _PLAIN
) -> Records:
    """Workers need cpgda, the plugins and the data, and one thread each, as seeds are global."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ConfigError("--dask needs Dask: pip install 'dask[distributed]'") from None
    with Client(address, timeout=15, set_as_default=False) as client:
        if any(threads > 1 for threads in client.nthreads().values()):
            raise ConfigError("start the Dask workers with --nthreads 1, or seeds would not repeat")
        places, setting = places_on_hosts(client.nthreads()), replace(setting, folder=None)
        futures = {
            client.submit(
                _on_dask_worker, key, run, device, plugins, places, setting.of(run), pure=False
            ): key
            for key, run in runs.items()
        }
        for future in as_completed(futures, loop=client.loop):
            key = futures[future]
            try:
                yield key, future.result()
            except Exception as error:
                yield key, _failure(runs[key], error)
