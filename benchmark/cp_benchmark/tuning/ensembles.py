"""The mean of a study's best trials, as a model of its own."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cp_benchmark.data.task import Task
from cp_benchmark.runs import runner
from cp_benchmark.runs.prediction import findings_json
from cp_plugins.errors import AdaptationWarning, ConfigError
from cp_plugins.findings import Finding
from cp_plugins.registry.builtin import MEAN
from cp_plugins.registry.config import Config, Recipe

FOLDER = "ensemble"
MARK = " (ensemble)"
Params = dict[str, Any]


def check(size: int, trials: int | None, recipe: Recipe) -> None:
    if size < 2 or (trials is not None and size > trials):
        raise ConfigError(f"an ensemble takes from 2 trials to all of them, not {size}")
    if recipe.one_graph or not recipe.head.native:
        raise ConfigError("an ensemble of trials needs two graphs, and one class for each node")


def best(scores: Mapping[int, float], size: int) -> list[int]:
    """The numbers of the best trials, of which fewer may have completed."""
    return sorted(scores, key=lambda number: -scores[number])[:size]


def fit(
    task: Task,
    config: Config,
    members: Sequence[Params],
    seed: int,
    device: str,
    plugins: Sequence[object],
) -> runner.Fit:
    """Each member's settings are trained with this seed."""
    start = time.perf_counter()
    configs = [replace(config, params={**config.params, **params}) for params in members]
    first, *others = [runner.fit(task, own, seed, device, plugins).model for own in configs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AdaptationWarning)  # they go into the result
        model = first.adapt(task.target, others, known=task.known or None, method=MEAN)
    return runner.finished(task, model, start)


def run(
    task: Task,
    config: Config,
    members: Mapping[int, Params],
    seeds: Sequence[int],
    device: str,
    plugins: Sequence[object],
) -> runner.Outcome:
    """``members`` has the settings of trials, by their numbers."""
    fits = (fit(task, config, list(members.values()), seed, device, plugins) for seed in seeds)
    first = next(fits)
    runs = [runner.score(task, first), *(runner.score(task, other) for other in fits)]
    outcome = runner.conclude(task, first, runs, None)
    result = outcome.result
    text = f"this is an ensemble: the mean of {len(members)} trials of {config.method}"
    mark = Finding(text, "ensemble", "note")
    result |= findings_json(result["warnings"], [mark, *result["notes"]])
    result["members"] = [{"trial": number, "params": own} for number, own in members.items()]
    return outcome


def summary(outcome: runner.Outcome) -> dict[str, Any]:
    """What the study's own result says of it."""
    result = outcome.result
    return {
        "trials": [member["trial"] for member in result["members"]],
        "micro_f1": result["micro_f1"],
        "macro_f1": result["macro_f1"],
    }
