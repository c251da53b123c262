"""The paper's protocol: fit a config on a task for some seeds, then score the target."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cp_benchmark.data.task import Task
from cp_benchmark.runs import assessment, scoring
from cp_benchmark.runs.environment import environment
from cp_plugins import storage
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.sets import Sets
from cp_plugins.errors import AdaptationWarning, ConfigError
from cp_plugins.methods.shares.stated import stated_shares
from cp_plugins.registry.config import Config
from cp_plugins.registry.specs import Param
from cp_plugins.training.devices import resolve_device
from cp_plugins.training.stages import Progress
from cp_plugins.training.trainer import Callback


@dataclass(frozen=True)
class Fit:
    model: GraphAdapter
    probabilities: np.ndarray
    seconds: float


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]
    """The content of ``result.json``."""
    first: Fit
    sets: Sets | None = None


def fit(
    task: Task,
    config: Config,
    seed: int,
    device: str = "auto",
    plugins: Sequence[object] = (),
    callbacks: Sequence[Callback] = (),
    use_target: bool = True,
    progress: Progress | None = None,
) -> Fit:
    """Train once and predict the target. Nothing is scored."""
    start = time.perf_counter()
    model = GraphAdapter(**config.to_dict(), seed=seed, device=device, plugins=plugins)
    target = task.training_target(model.recipe().oracle) if use_target else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # they go into the result
        model.fit(task.source, target, callbacks, known=task.known or None, progress=progress)
    model.metadata_ = {
        "classes": task.classes,
        "schema": task.schema,
        "read_options": asdict(task.options),
    }
    return Fit(model, model.predict_proba(task.target), time.perf_counter() - start)


def score(task: Task, fitted: Fit) -> dict[str, Any]:
    history, classes = fitted.model.history_, len(task.classes)
    validation = history.source_validation
    return {
        "seed": fitted.model.seed_,
        **scoring.f1(task.truth, fitted.probabilities.argmax(1)),
        "source_validation": None if validation is None else 100 * validation,
        "best_epoch": history.best_epoch,
        **({"known": len(task.known)} if task.known else {}),
        **scoring.diagnose(fitted.probabilities, scoring.balance(task.source.labels, classes)),
        "seconds": round(fitted.seconds, 2),
        **({"epoch_rule": history.rule} if history.rule else {}),
        **({"warnings": history.warnings} if history.warnings else {}),
    }


def run(
    task: Task,
    config: Config,
    seeds: Sequence[int] = (0,),
    device: str = "auto",
    plugins: Sequence[object] = (),
    callbacks: Sequence[Callback] = (),
    *,
    coverage: float | None = None,
    progress: Progress | None = None,
) -> Outcome:
    if not seeds:
        raise ConfigError("a run needs at least one seed")
    first = fit(task, config, seeds[0], device, plugins, callbacks, True, progress)
    runs = [score(task, first)]
    runs += [
        score(task, fit(task, config, s, device, plugins, callbacks, True, progress))
        for s in seeds[1:]
    ]
    result: dict[str, Any] = {
        **storage.stamp("result"),
        "source": task.names[0],
        "target": task.names[1],
        "synthetic": all(name.startswith("synthetic-") for name in task.names),
        "oracle": first.model.oracle_,
    }
    for metric in (*scoring.METRICS, "source_validation", "confidence"):
        result[metric], result[f"{metric}_std"] = scoring.summarise([r[metric] for r in runs])
    rule, asked = first.model.history_.rule, config.select
    notes = [f"the rule {rule} chose the epoch, since {asked} cannot in this run"] if rule else []
    doubts = [f"seed {r['seed']}: {doubt}" for r in runs for doubt in r.get("warnings", ())]
    found = assessment.assess(first.model, task.target, task.drift)
    doubts += assessment.all_warnings(first.model, found)[len(first.model.history_.warnings) :]
    notes += found["notes"]
    sets = assessment.sets_of(first.model, task.target, coverage, task.calibration)
    result |= {
        "majority": scoring.majority(task.truth),
        **scoring.by_class(task.truth, first.probabilities, task.classes),
        "estimate": found["estimate"],
        "source_shares": assessment.source_shares(first.model),
        "held_out": assessment.held_out(first.model),
        "known": len(task.known),
        **assessment.describe_sets(sets, task.calibration),
        "warnings": doubts,
        "notes": task.notes + notes,
        "classes": task.classes,
        "config": first.model.config_.to_dict(),
        "seeds": list(seeds),
        "read_options": asdict(task.options),
        "plugin_files": [plugin for plugin in plugins if isinstance(plugin, str)],
        "plugins": first.model.recipe().plugins,
        "data_hashes": task.hashes,
        **environment(resolve_device(device)),
        "runs": runs,
    }
    return Outcome(result, first, sets)


def with_shares(config: Config, shares: str | Mapping[Any, float], task: Task) -> Config:
    """Shares by class name, as the parameter that a fit on this task's class numbers takes."""
    text = str(Param("shares", "").parse(shares))
    if (stated := stated_shares(text, task.classes)) is not None:
        text = ",".join(f"{k}={share}" for k, share in enumerate(stated) if not np.isnan(share))
    return replace(config, params={**config.params, "shares": text})
