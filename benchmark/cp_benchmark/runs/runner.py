"""The paper's protocol: fit a config on a task for some seeds, then score the target."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cp_benchmark.data.schema import fields_of
from cp_benchmark.data.task import Task
from cp_benchmark.runs import backtest, checks, metadata, ranking, scoring
from cp_benchmark.runs.environment import environment
from cp_benchmark.runs.label_types import label_type
from cp_benchmark.runs.prediction import Prediction, findings_json
from cp_benchmark.runs.suiting import adjust_to_task
from cp_plugins import storage
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.sets import check_coverage
from cp_plugins.errors import AdaptationWarning, ConfigError, DivergedError
from cp_plugins.findings import Finding
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.builtin import MEAN
from cp_plugins.registry.config import Config
from cp_plugins.training.devices import resolve_device
from cp_plugins.training.stages import Progress
from cp_plugins.training.trainer import Callback, Epoch

_RANKED = ("roc_auc", "average_precision")


@dataclass(frozen=True)
class Fit:
    model: GraphAdapter
    probabilities: np.ndarray
    seconds: float

    @property
    def labels(self) -> np.ndarray:
        return self.model.head_.decode(self.probabilities)

    def known(self, task: Task) -> np.ndarray:
        """The target's rows whose labels it was trained on."""
        return metadata.known_rows(self.model, task.target)


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]
    """The content of ``result.json``."""
    first: Fit
    prediction: Prediction

    @cached_property
    def model(self) -> GraphAdapter:
        """The first fit, to keep or pass on. It reads its labels from the data that it is given."""
        task = self.prediction.task
        handed = np.isin(np.arange(len(task.target_ids)), task.handed)
        return self.first.model.without_training_labels(task.target, handed)


def tagged(callbacks: Sequence[Callback | str], registry: Registry, **tags: Any) -> list[Callback]:
    """Registered ones are built, and each sees these fields in its epochs."""

    def call(callback: Callback, epoch: Epoch) -> None:
        callback(replace(epoch, **tags))

    built = (registry.get("callback", c).build() if isinstance(c, str) else c for c in callbacks)
    return [partial(call, callback) for callback in built]


def fit(
    task: Task,
    config: Config,
    seed: int,
    device: str = "auto",
    plugins: Sequence[object] = (),
    callbacks: Sequence[Callback | str] = (),
    use_target: bool = True,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> Fit:
    """Train once and predict the target. Nothing is scored."""
    start = time.perf_counter()
    config = adjust_to_task(config, task, make_registry(plugins))
    model = GraphAdapter(**config.to_dict(), seed=seed, device=device, plugins=plugins)
    recipe = model.recipe(task.one_graph and use_target)
    if (recipe.head.items, recipe.head.numeric) != (task.options.items, task.options.numeric):
        needed = f"items={recipe.head.items!r} and label_type={recipe.head.kind.label_type!r}"
        raise ConfigError(f"the head {config.head} needs a task that was read with {needed}")
    source, target = task.for_fit(recipe.oracle) if use_target else (task.training_source, None)
    watchers = tagged(callbacks, recipe.registry)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # they go into the result
        saved = checkpoint and checkpoint.with_name(f"{checkpoint.name}-{seed}.checkpoint")
        others: dict[str, Any] = {"known": task.known or None, "progress": progress}
        model.fit(source, target, watchers, checkpoint=saved, **others)
    if task.unripe is not None:
        model = model.with_codes(task.target, task.unripe)
    return finished(task, model if use_target else model.readapted(task.target), start)


def finished(task: Task, model: GraphAdapter, start: float) -> Fit:
    model.metadata_ = {
        "classes": task.classes,
        "schema": task.schema,
        "read_options": asdict(task.options),
    }
    return Fit(model, model.predict_proba(task.target), time.perf_counter() - start)


def _unadapted(task: Task, model: GraphAdapter) -> dict[str, Any]:
    """For a source-free method, the scores that it started from."""
    if not model.parents_ or model.config_.method == MEAN or task.truth is None:
        return {}
    adapted: Any = model.model_
    logits = adapted.unadapted(model.model_input(task.target))
    return {"unadapted": scoring.f1(task.truth, logits.argmax(1).cpu().numpy())}


def score(task: Task, fitted: Fit) -> dict[str, Any]:
    """One seed's entry in a result."""
    task = task.without(known := fitted.known(task))
    model, history = fitted.model, fitted.model.history_
    unless_usual = {
        "source_weights": history.source_weights,
        "processes": history.processes > 1 and history.processes,
        "sampling": history.sampling != "full" and history.sampling,
        "effective": history.effective,
        "known": len(known),
        "epoch_rule": not model.parents_ and history.rule,
        "warnings": history.warnings,
    }
    return {
        "seed": model.seed_,
        **scoring.metrics(model.head_, task.truth, fitted.probabilities),
        **_unadapted(task, model),
        **label_type(task.options).without_truth(model, task, fitted.probabilities),
        "best_epoch": history.best_epoch,
        "seconds": round(fitted.seconds, 2),
        **{key: value for key, value in unless_usual.items() if value},
    }


def _with_ranking(task: Task, fitted: Fit) -> dict[str, Any]:
    """``score``, with the order of the rows if a class is sought."""
    found = score(task, fitted)
    if not fitted.model.recipe().head.kind.takes_classes or task.truth is None:
        return found
    shares = scoring.balance(np.asarray(task.source.y), len(task.classes))
    by_name = dict(zip(task.classes, shares, strict=True))
    positive = ranking.sought(task.classes, by_name, task.options.positive, task.options.budget)
    truth = task.without(fitted.known(task)).truth
    own = None if positive is None else ranking.of_target(truth, fitted.probabilities, positive, 1)
    return found | {key: own[key] for key in _RANKED} if own else found


def _shape(task: Task, model: GraphAdapter) -> dict[str, Any]:
    """What a result says only of one graph, of a database, or of labels held out in an order."""
    scheme = model.history_.validation
    columns = {"time": task.calendar and task.calendar.column, "group": task.group}
    found = {
        "one_graph": task.one_graph,
        "validation": scheme != "random" and {"by": scheme, "column": columns.get(scheme)},
        "database": task.database,
    }
    return {key: value for key, value in found.items() if value}


def run(
    task: Task,
    config: Config,
    seeds: Sequence[int] = (0,),
    device: str = "auto",
    plugins: Sequence[object] = (),
    callbacks: Sequence[Callback | str] = (),
    *,
    coverage: float | None = None,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
    per_class: bool = False,
) -> Outcome:
    """Fit and score a config for each seed. The first fit gives the prediction.

    Args:
        task: From ``load_task``.
        config: The method, its parts and their parameters.
        seeds: One fit is made for each.
        device: ``auto``, ``cpu`` or ``cuda[:N]``.
        plugins: Specs, modules, objects or files.
        callbacks: Functions of an ``Epoch``, or the names of registered ones.
        coverage: How often prediction sets or intervals should hold the truth.
        progress: Takes a stage's name, the count done and the total.
        checkpoint: A batched fit keeps its state in ``CHECKPOINT-SEED.checkpoint`` until it ends.
        per_class: Whether sets hold their coverage for each class.
    """
    if not seeds:
        raise ConfigError("a run needs at least one seed")
    if coverage is not None:
        check_coverage(coverage)
    checks.refuse_ranking(task)
    first = None
    runs: list[dict[str, Any]] = []
    failures: dict[int, DivergedError] = {}
    for seed in seeds:
        try:
            fitted = fit(task, config, seed, device, plugins, callbacks, True, progress, checkpoint)
        except DivergedError as error:
            failures[seed] = error
        else:
            first = first or fitted
            runs.append(_with_ranking(task, fitted))
    if first is None:
        raise failures[seeds[0]]
    if task.options.forecast:
        # Held-out labels set nothing in a forecast but its intervals, which a test lacks.
        quick = replace(config, params={**config.params, "validation": 0})
        first.model.metadata_["backtest"] = backtest.run(
            task, lambda then: fit(then, quick, first.model.seed_, device, plugins).probabilities
        )
    outcome = conclude(task, first, runs, coverage, per_class)
    if failures:
        lost = [
            Finding(f"seed {k} is left out: {error}", "diverged") for k, error in failures.items()
        ]
        result = outcome.result
        result |= findings_json([*lost, *result["warnings"]], result["notes"]) | {
            "seeds": list(seeds)
        }
    return outcome


def _training_notes(model: GraphAdapter) -> list[str]:
    notes = []
    if (rule := model.history_.rule) and not model.parents_:
        asked = model.config_.select
        notes.append(f"the rule {rule} chose the epoch, since {asked} cannot in this run")
    if resumed := model.history_.resumed:
        notes.append(f"training resumed from a checkpoint, after epoch {resumed}")
    if (sampling := model.history_.sampling) != "full":
        notes.append(f"trained in batches, on {sampling}; --set sampling=full takes whole graphs")
    return notes


def _outside_plugins(task: Task, model: GraphAdapter) -> dict[str, Any]:
    recipe = model.recipe()
    kinds = {field.get("kind", "") for field in fields_of(task.schema)} & {
        *recipe.registry.names("column")
    }
    columns = [recipe.registry.get("column", kind) for kind in sorted(kinds)]
    return recipe.plugins | recipe.registry.records(columns)


def conclude(
    task: Task,
    first: Fit,
    runs: list[dict[str, Any]],
    coverage: float | None,
    per_class: bool = False,
) -> Outcome:
    """The first fit's prediction, with every fit's scores and what is needed to repeat them."""
    model, kind = first.model, label_type(task.options)
    prediction = kind.prediction(model, task, first.probabilities, coverage, per_class)
    result: dict[str, Any] = {
        **storage.stamp("result"),
        "source": task.names[0],
        "target": task.names[1],
        **_shape(task, model),
        "synthetic": all(name.startswith("synthetic-") for name in task.names),
        **prediction.to_json(),
    }
    ranked = [key for key in _RANKED if key in runs[0]]
    for metric in (*model.head_.reported, *ranked, *kind.averaged):
        result[metric], result[f"{metric}_std"] = scoring.summarise([r[metric] for r in runs])
    if task.sources:
        weights = zip(task.sources, model.history_.source_weights, strict=True)
        result["sources"] = [{"name": name, "weight": weight} for name, weight in weights]
    if "unadapted" in runs[0]:
        result["unadapted"] = runs[0]["unadapted"]
    doubts: list[str] = [
        Finding.of(doubt).prefixed(f"seed {run['seed']}")
        for run in runs
        for doubt in run.get("warnings", ())
    ]
    doubts += checks.all_warnings(model, prediction.assessment)[len(model.history_.warnings) :]
    result |= {
        "majority": kind.baseline(task.without(prediction.known)),
        "importance": prediction.importance,
        "held_out": kind.held_out(model),
        **findings_json(doubts, result["notes"] + _training_notes(model)),
        "classes": task.classes,
        "config": model.config_.to_dict(),
        "seeds": [run["seed"] for run in runs],
        "read_options": asdict(task.options),
        "plugin_files": [plugin for plugin in model.plugins or () if isinstance(plugin, str)],
        "plugins": _outside_plugins(task, model),
        "data_hashes": task.hashes,
        **environment(resolve_device(model.device)),
        "runs": runs,
    }
    return Outcome(result, first, prediction)
