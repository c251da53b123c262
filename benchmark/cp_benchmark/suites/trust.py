"""Probes that check what a model says of itself against the target's labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from cp_benchmark.data.known import unscored
from cp_benchmark.data.task import Task
from cp_benchmark.runs import checks, runner, scoring
from cp_benchmark.runs.numbers import covered
from cp_plugins.analysis.sets import conformal
from cp_plugins.errors import ConfigError
from cp_plugins.graph.labels import labelled, share_gap
from cp_plugins.registry.config import Config

DRAWN, DRAWS, COVERAGE = 200, 20, 0.9
BUDGETS = (100, 400)


def _truth(task: Task) -> np.ndarray:
    if task.truth is None:
        raise ConfigError("this probe needs a target with labels")
    return task.truth


def trust(task: Task, config: Config, seed: int, device: str, plugins: tuple) -> dict[str, Any]:
    """The estimate, the warnings, calibration and coverage. The model sees no target label.

    Sets are calibrated on 200 random labels, or half of a small graph's, and scored on the rest.
    """
    fitted, truth = runner.fit(task, config, seed, device, plugins), _truth(task)
    model, p, rng = fitted.model, fitted.probabilities, np.random.default_rng(seed)
    found = checks.assess(model, task.target, task.drift, task.split and task.split.rows)
    warnings = checks.all_warnings(model, found)
    nodes = np.flatnonzero((truth >= 0) & (truth < len(task.classes)))
    count, shares_held = min(DRAWN, len(nodes) // 2), []
    for _ in range(DRAWS):
        drawn, rest = np.split(rng.permutation(nodes), [count])
        shares_held.append(
            conformal(p, p[drawn], truth[drawn], COVERAGE, True)[rest, truth[rest]].mean()
        )
    shares = np.array(list(found["estimate"]["shares"].values()))
    return {
        **runner.score(task, fitted),
        "estimate": found["estimate"],
        "warnings": warnings,
        "share_error": 100 * share_gap(shares, scoring.balance(truth[nodes], len(shares))),
        "calibration_error": scoring.calibration_error(truth, p),
        "calibration_labels": count,
        "coverage": 100 * float(np.mean(shares_held)),
        "source_coverage": 100
        * float(model.predict_sets(task.target, COVERAGE)[nodes, truth[nodes]].mean()),
    }


def of_numbers(task: Task, fitted: runner.Fit, seed: int) -> dict[str, Any]:
    """The estimated error, and what intervals cover, before and after calibration."""
    model = fitted.model
    rows = task.in_play
    estimate = checks.assess(model, task.target, task.drift, rows)["estimate"]
    if (truth := task.without(fitted.known(task)).truth) is None:
        return {"estimated_mae": estimate["mae"]}
    reference: Any = model.reference()
    values = fitted.probabilities[:, 0]
    rng = np.random.default_rng(seed)
    scored = np.flatnonzero(labelled(truth))
    calibrated = []
    for _ in range(DRAWS):
        rest = rng.permutation(scored)[min(DRAWN, len(scored) // 2) :]
        intervals = reference.intervals(values, COVERAGE, unscored(truth, rest))
        calibrated.append(covered(intervals[rest], truth[rest]))
    return {
        "estimated_mae": estimate["mae"],
        "coverage": covered(reference.intervals(values, COVERAGE), truth),
        "calibrated_coverage": float(np.mean(calibrated)),
    }


def answers(task: Task, config: Config, seed: int, device: str, plugins: tuple) -> dict[str, Any]:
    """Micro-F1 on the other nodes, before and after training with asked and with random labels.

    A budget over a quarter of the target's nodes is left out.
    """
    if task.one_graph:
        raise ConfigError("this probe needs two graphs: on one, known labels are the source")
    first, truth = runner.fit(task, config, seed, device, plugins), _truth(task)
    order, gains = np.random.default_rng(seed).permutation(len(truth)), []
    for budget in (b for b in BUDGETS if 4 * b <= len(truth)):
        for how, nodes in (
            ("asked", first.model.ask(task.target, budget)),
            ("random", order[:budget]),
        ):
            known = {int(k): int(truth[k]) for k in nodes if 0 <= truth[k] < len(task.classes)}
            rest = replace(task, known=known, truth=unscored(truth, nodes))
            fits = first, runner.fit(rest, config, seed, device, plugins)
            before, after = (runner.score(rest, fitted)["micro_f1"] for fitted in fits)
            gains.append(
                {
                    "budget": budget,
                    "how": how,
                    "known": len(known),
                    "before": before,
                    "after": after,
                }
            )
    return {"gains": gains}
