"""A study from start to finish: search, choose, refit, write."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from optuna.samplers import BaseSampler, BruteForceSampler, GridSampler
from optuna.trial import TrialState

from cp_benchmark.data.task import Task
from cp_benchmark.runs import folders, outputs, runner
from cp_benchmark.runs.suiting import adjust_to_task
from cp_benchmark.tuning import ensembles, summary
from cp_benchmark.tuning.database import Database
from cp_benchmark.tuning.job import SAMPLERS, Job
from cp_benchmark.tuning.ledger import Ledger, OtherDataError
from cp_benchmark.tuning.processes import supervise
from cp_benchmark.tuning.space import Dimension, grid_size, make_space, within
from cp_benchmark.tuning.worker import unpack_votes, work
from cp_plugins import migrations
from cp_plugins.errors import ConfigError, CpgdaError, DeviceFaultError, InputWarning, unknown
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.builtin import DEFAULT_RULE, STUDY_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.params import PAPER
from cp_plugins.registry.specs import Param
from cp_plugins.storage import read_json, stamp, write_json
from cp_plugins.training.preparing import prepare
from cp_plugins.training.trainer import Callback

DEFAULT_TRIALS = 30
SEARCH_SEED = Param("search_seed", 0, low=0)
_GRACE = Param("CPGDA_GRACE_SECONDS", 60, low=2)
_REPLAYED = (
    "one_graph",
    "source",
    "sources",
    "target",
    "oracle",
    "config",
    "seeds",
    "read_options",
    "plugin_files",
    "data_hashes",
)


def check_rule(recipe: Recipe, task: Task) -> None:
    if not recipe.rule.compares_trials:
        raise ConfigError(
            f"the rule {recipe.rule.name} cannot compare trials: choose another with --select"
        )
    if recipe.oracle and task.truth is None:
        raise ConfigError("oracle selection needs target labels, and the target has none")
    free = recipe.method.source_free
    if recipe.rule.needs_validation and (free or recipe.values["validation"] == 0):
        cause = f"{recipe.method.name} never sees the source" if free else "validation is 0"
        raise ConfigError(
            f"the rule {recipe.rule.name} needs held-out source labels, and {cause}. "
            "Choose a rule that looks at the target, such as --select infomax"
        )


def with_study_rule(config: Config, registry: Registry) -> Config:
    """Unless a rule is named, the best one that this head and method allow."""
    if config.select != AUTO:
        return config
    recipe = Recipe(config, registry)
    if not recipe.head.exclusive:
        return replace(config, select=DEFAULT_RULE)
    validates = recipe.values["validation"] > 0 and not recipe.method.source_free
    fallback = registry.get("rule", STUDY_RULE).fallback
    return replace(config, select=STUDY_RULE if validates else fallback)


def _decided(config: Config, task: Task, registry: Registry, begun: Mapping[str, Any]) -> Recipe:
    """All trials start from the same settings, so the graphs decide those once.

    What the user leaves open stays as it is in ``begun``, the identity of a stored study.
    """
    if begun.get("method") == config.method:
        select = begun["selection rule"] if config.select == AUTO else config.select
        params = {"defaults": begun.get("parameter defaults", PAPER), **config.params}
        config = replace(config, select=select, params=params)
    recipe = Recipe(with_study_rule(config, registry), registry, task.one_graph)
    check_rule(recipe, task)
    if not recipe.open:
        return recipe
    source, target = task.for_fit(recipe.oracle)
    host = torch.device("cpu")
    return prepare(recipe, source, target, 0, host, task.known or None).parts.recipe


def _check_folder(out: Path, overwrite: bool, ledger: Ledger) -> None:
    """A study may renew its own outputs, and no one else's."""
    folders.finish(out)
    marker = out / "config.json"
    stored = read_json(marker) if marker.is_file() and not overwrite else None
    ours = isinstance(stored, dict) and stored.get("study_id") == ledger.id
    files = [*summary.FILES, *outputs.RUN_FILES]
    files += [f"{ensembles.FOLDER}/{name}" for name in outputs.RUN_FILES]
    outputs.check_writable([out / name for name in files], overwrite or ours)


def trial_scores(ledger: Ledger, recipe: Recipe) -> dict[int, float]:
    """The rule's score for each completed trial, by its number."""
    complete = ledger.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    if not complete:
        errors = [t.user_attrs["error"] for t in ledger.study.trials if "error" in t.user_attrs]
        raise CpgdaError(f"no trial completed. The last failure: {(errors or ['a crash'])[-1]}")
    if not recipe.rule.after_study:
        return {trial.number: trial.values[0] for trial in complete}
    if recipe.rule.after_rule:
        complete = sorted(complete, key=lambda trial: -trial.values[0])
    votes = [unpack_votes(t.user_attrs["votes"], len(ledger.job.task.classes)) for t in complete]
    agreement = recipe.rule.build(votes, **recipe.params_of(recipe.rule))
    return dict(sorted((t.number, float(a)) for t, a in zip(complete, agreement, strict=True)))


def search(
    task: Task,
    config: Config,
    address: str | Path,
    *,
    trials: int | None = None,
    sampler: str | BaseSampler = "tpe",
    space: Mapping[str, Dimension | str] | None = None,
    prune: bool = True,
    study: str = "cpgda",
    jobs: int = 1,
    device: str = "auto",
    plugins: Sequence[object] = (),
    progress: Callable[[int, int], None] | None = None,
    opened: Callable[[Ledger], None] | None = None,
    edited: str | None = None,
    search_seed: int = 0,
    callbacks: Sequence[Callback | str] = (),
    keep_predictions: bool = False,
) -> Ledger:
    """Run the trials that the study in this storage still lacks, after calling ``opened``."""
    if not isinstance(sampler, BaseSampler) and sampler not in SAMPLERS:
        raise ConfigError(unknown("sampler", str(sampler), SAMPLERS))
    if isinstance(sampler, GridSampler | BruteForceSampler):  # they stop only Study.optimize
        name = type(sampler).__name__
        raise ConfigError(f'{name} loses points when a study resumes: use sampler="grid" and space')
    if SEARCH_SEED.parse(search_seed) and sampler not in ("tpe", "random"):
        raise ConfigError("a search seed is for tpe and random. A sampler object has its own")
    if edited not in (None, "rerun", "keep"):
        raise ConfigError(f"edited must be rerun or keep, not {edited!r}")
    if jobs < 1 or (trials is not None and trials < 1):
        raise ConfigError("trials and jobs must be at least 1")
    registry = make_registry(plugins)
    grace = int(_GRACE.parse(os.environ.get(_GRACE.name, _GRACE.default)))
    config = adjust_to_task(config, task, registry)
    recipe = _decided(config, task, registry, {})
    grid = sampler == "grid"
    for name in (callback for callback in callbacks if isinstance(callback, str)):
        recipe.registry.get("callback", name)
    dimensions = make_space(recipe, config.params, space or {}, grid)
    if stored := Database(address).attributes(study, grace):
        begun = migrations.upgraded("study", stored, f"study {study!r}")["identity"]
        recipe = _decided(config, task, registry, begun)
        dimensions = make_space(recipe, config.params, space or {}, grid)
    size = grid_size(dimensions)
    job = Job(
        task=replace(
            task, truth=task.truth if recipe.oracle else None, truth_sets=None, earlier=None
        ),
        config=recipe.config,
        space=dimensions,
        first=within(dimensions, recipe.values),
        trials=min(trials or size, size) if grid else trials or DEFAULT_TRIALS,
        grid=grid,
        prune=prune and not grid and not recipe.rule.after_study,
        name=study,
        plugins=tuple(plugins),
        grace=grace,
        address=address,
        oracle=recipe.oracle,
        records=recipe.plugins,
        edited=edited,
        sampler=sampler,
        search_seed=search_seed,
        callbacks=tuple(callbacks),
        keep_predictions=keep_predictions,
        given=frozenset(map(recipe.key, (*config.params, *(space or ())))),
    )
    ledger = Ledger(job)
    if opened:
        opened(ledger)
    if jobs == 1:
        try:
            work(ledger, device, progress)
        except DeviceFaultError as error:
            text = f"the GPU failed ({error}). New processes go on, and the CPU does the last fit"
            warnings.warn(text, InputWarning, stacklevel=2)
            ledger.lost_device = True
    if ledger.count_finished() < job.trials:
        supervise(ledger, jobs, device, progress)
    return ledger


def tune(
    task: Task,
    config: Config | None = None,
    *,
    out: str | Path = "cpgda-study",
    storage: str | None = None,
    study: str = "cpgda",
    seeds: Sequence[int] = (0, 1, 2),
    device: str = "auto",
    plugins: Sequence[object] = (),
    overwrite: bool = False,
    ensemble: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search, refit the best settings, and return ``result.json``. Calling it again resumes.

    Args:
        task: From ``load_task``.
        config: The method and its parts. The parameters that it states are pinned.
        out: The folder for the result.
        storage: A database URL for the study, if not a file in that folder.
        study: Its name there.
        seeds: Of the refit.
        device: ``auto``, ``cpu`` or ``cuda[:N]``.
        plugins: Specs, modules, objects or files.
        overwrite: Whether another study's result may be replaced.
        ensemble: The mean of that many best trials goes to ``out/ensemble``.
        options: Those of ``search``, such as ``trials``, ``sampler``, ``space`` and ``jobs``.
    """
    out, config = Path(out), config or Config()
    if ensemble is not None:
        recipe = Recipe(config, make_registry(plugins), task.one_graph)
        ensembles.check(ensemble, options.get("trials"), recipe)
    options["opened"] = partial(_check_folder, out, overwrite)
    address = storage or out / "study.db"
    options |= {"study": study, "device": device, "plugins": plugins}
    ledger = None
    while ledger is None:
        try:
            ledger = search(task, config, address, **options)
        except OtherDataError:
            if task.earlier is None:
                raise
            task = task.earlier()
    recipe = Recipe(ledger.job.config, make_registry(plugins))
    device = "cpu" if ledger.lost_device else device
    with ledger.database.guarded():
        scores, trials = trial_scores(ledger, recipe), ledger.study.trials
        best = trials[max(scores, key=scores.__getitem__)]
        chosen = replace(recipe.config, params={**recipe.values, **best.params})
        outcome = runner.run(task, chosen, seeds, device, plugins, ledger.job.callbacks)
        result = outcome.result
        result["study"] = {
            "name": study,
            "storage": ledger.database.shown,
            "sampler": ledger.job.sampler_name,
            "search_seed": ledger.job.search_seed,
            "rule": recipe.rule.name,
            "trials": dict(Counter(map(summary.state_of, trials))),
            "epochs": sum(trial.user_attrs.get("epochs", 0) for trial in trials),
            "best_trial": best.number,
            "best_score": scores[best.number],
            "best_params": best.params,
        }
        averaged = None
        if ensemble:
            members = {k: trials[k].params for k in ensembles.best(scores, ensemble)}
            averaged = ensembles.run(task, recipe.config, members, seeds, device, plugins)
            result["ensemble"] = ensembles.summary(averaged)
        replay = {
            **stamp("config"),
            "study_id": ledger.id,
            **{key: result[key] for key in _REPLAYED if key in result},
        }
        # Workers on one machine may share the folder, so they wait for each other.
        with ledger.database.lock(), folders.claimed(out):
            _check_folder(out, overwrite, ledger)
            with outputs.renewed(out) as aside:
                write_json(aside / "config.json", replay)
                summary.write_summary(aside, ledger, scores)
                outputs.write_files(aside, outcome)
            if averaged:
                outputs.write_run(out / ensembles.FOLDER, averaged)
    return result
