"""Tables and plots of target scores."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from statistics import mean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from cp_benchmark.report.blocks import Plot, Table, literal
from cp_benchmark.report.experiment import ERRORS, PUBLISHED, Experiment, signed, spread
from cp_benchmark.report.experiment import TITLES as TITLES
from cp_benchmark.runs.scoring import METRICS, summarise
from cp_benchmark.suites.plan import ORACLE_MARK
from cp_plugins.errors import InputError

_WIDE = 20  # swept values that span this factor get a log axis


def _beside(text: str, ours: float, published: float | None) -> str:
    return (
        text if published is None else f"{text} (paper {published:.2f}, {signed(ours - published)})"
    )


def _score_row(experiment: Experiment, label: str, x: object, metric: str) -> list[str]:
    tasks, cells, means, papers, seconds = experiment.axis(1), [], [], [], []
    for task in tasks:
        runs, text = experiment.runs(label, task, x), None
        if values := runs.values(metric):
            apart = "head" in runs.done[0]["config"]  # the paper's figures are for nodes
            both = (
                PUBLISHED["macro_micro"].get(label.removesuffix(ORACLE_MARK), {}).get(task)
                if x is None and metric in METRICS and not apart
                else None
            )
            papers.append(both[METRICS.index(metric)] if both else None)
            means.append(mean(values))
            text = _beside(spread(values), means[-1], papers[-1])
        cells.append(runs.describe(text, metric))
        seconds += runs.values("seconds")
    if len(tasks) > 1 and len(means) == len(tasks):
        paper = None if None in papers else mean(p for p in papers if p is not None)
        cells.append(_beside(f"{mean(means):.2f}", mean(means), paper))
    elif len(tasks) > 1:
        cells.append("–")
    return [experiment.row_name(label, x), *cells, f"{mean(seconds):.0f}" if seconds else "–"]


def score_table(experiment: Experiment, metric: str) -> Table:
    tasks = experiment.axis(1)
    variants = dict.fromkeys((label, x) for label, _, x in experiment.cells)
    rows = [_score_row(experiment, label, x, metric) for label, x in variants]
    majority = {
        task: f"{record['majority'][metric]:.2f}"
        for (_, task, _), runs in experiment.cells.items()
        for record in runs.done
        if metric in (record["majority"] or ())
    }
    last = [*(["Mean"] if len(tasks) > 1 else []), "Seconds"]
    swept = next(iter(experiment.settings.get("sweep", ())), "")
    if metric in (*METRICS, *ERRORS) and not swept.startswith(
        "target."
    ):  # else there is no one majority
        rows.append(
            [
                "A constant" if metric in ERRORS else "Majority class",
                *(majority.get(task, "–") for task in tasks),
                *[""] * len(last),
            ]
        )
    title = experiment.title_of(metric)
    header = [title, *map(experiment.task_name, tasks), *last]
    return Table(f"{experiment.name}-{metric.removesuffix('_f1')}", title, header, rows)


def estimate_table(experiment: Experiment) -> Table:
    """The estimated accuracy less the measured one. The last column ignores the sign."""
    tasks = experiment.axis(1)
    rows = []
    for label, x in dict.fromkeys((label, x) for label, _, x in experiment.cells):
        errors = [
            [
                record["estimate"]["accuracy"] - record["micro_f1"]
                for record in experiment.runs(label, task, x).done
                if None not in (record["estimate"]["accuracy"], record["micro_f1"])
            ]
            for task in tasks
        ]
        sizes = [abs(error) for own in errors for error in own]
        cells = [signed(mean(own)) if own else "–" for own in errors]
        rows.append([experiment.row_name(label, x), *cells, f"{mean(sizes):.2f}" if sizes else "–"])
    header = ["Error of the estimate", *map(experiment.task_name, tasks), "Mean size"]
    return Table(f"{experiment.name}-estimate", "Estimated less measured accuracy", header, rows)


def paired_interval(differences: list[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% Student interval."""
    count = len(differences)
    return mean(differences), float(stats.t.ppf(0.975, count - 1) * stats.sem(differences))


def comparison_table(experiment: Experiment, metric: str = "micro_f1") -> Table:
    """Runs are paired by task and seed, so they share their split."""

    def gaps(first: str, second: str, task: str, metric: str) -> list[float]:
        other = {r["seed"]: r[metric] for r in experiment.runs(second, task).done}
        own = (r for r in experiment.runs(first, task).done if other.get(r["seed"]) is not None)
        return [r[metric] - other[r["seed"]] for r in own]

    def cell(first: str, second: str, tasks: list[str], metric: str) -> str:
        each = [gaps(first, second, task, metric) for task in tasks]
        if not all(each):
            return "–"
        # More seeds say nothing of other tasks, so a mean's pairs are the tasks themselves.
        differences = each[0] if len(each) == 1 else list(map(mean, each))
        if len(differences) < 2:
            return "–"
        centre, half = paired_interval(differences)
        text = f"{signed(centre)} ({signed(centre - half)} to {signed(centre + half)})"
        cells = (experiment.runs(label, task) for label in (first, second) for task in tasks)
        collapsed = any(runs.collapsed(metric) for runs in cells)
        return f"{text} (a run collapsed)" if collapsed else text

    tasks = experiment.axis(1)
    groups = {experiment.task_name(task): [task] for task in tasks} | (
        {"Mean": tasks} if tasks[1:] else {}
    )
    rows = [
        [
            f"{experiment.marked(a)} against {experiment.marked(b)}",
            *(cell(a, b, group, metric) for group in groups.values()),
        ]
        for a, b in experiment.settings["compare"]
    ]
    title = "Paired differences, with 95% intervals over the seeds or, for the mean, the tasks"
    return Table(
        f"{experiment.name}-paired",
        title,
        [f"{'Change' if metric in ERRORS else 'Gain'} in {TITLES[metric]}", *groups],
        rows,
    )


def ablation_table(experiment: Experiment, metric: str = "macro_f1") -> Table:
    """Each variant against the whole model, paired by task and seed."""
    whole, tasks = experiment.settings["ablation"], experiment.axis(1)

    def gaps(label: str, task: str) -> dict[int, float]:
        own, other = (experiment.runs(name, task).by_seed(metric) for name in (label, whole))
        return {seed: own[seed] - other[seed] for seed in own.keys() & other.keys()}

    rows = []
    for label in experiment.axis(0):
        by_task = {task: gaps(label, task) for task in tasks}
        seeds = sorted(set.intersection(*map(set, by_task.values())))
        if label == whole or len(seeds) < 2:
            continue
        centre, half = paired_interval([mean(g[seed] for g in by_task.values()) for seed in seeds])
        means = {task: mean(own.values()) for task, own in by_task.items()}
        worst = (max if metric in ERRORS else min)(means, key=means.__getitem__)
        rows.append(
            [
                experiment.marked(label),
                f"{signed(centre)} ({signed(centre - half)} to {signed(centre + half)})",
                f"{signed(means[worst])} on {experiment.task_name(worst)}",
            ]
        )
    header = [f"Change in {TITLES[metric]}", "Mean over the tasks", "Worst task"]
    title = f"Against {whole}, with 95% intervals over the seeds"
    return Table(f"{experiment.name}-ablation", title, header, rows)


def _scale(axes: Axes, xs: list[Any]) -> None:
    if any(type(x) not in (int, float) or x < 0 for x in xs):
        return
    if (above := [x for x in xs if x > 0]) and max(above) >= _WIDE * min(above):
        if len(above) == len(xs):
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=min(above))


def sweep_plot(experiment: Experiment, metrics: Sequence[str] = METRICS) -> Plot:
    tasks, key = experiment.axis(1), next(iter(experiment.settings["sweep"]))
    columns, xs = min(3, len(tasks)), experiment.axis(2)
    shape, text = (-(-len(tasks) // columns), columns), partial(literal, maths=experiment.maths)
    figure = Figure(figsize=(3.4 * columns, 2.7 * shape[0]), layout="constrained")
    for number, task in enumerate(tasks, 1):
        title = text(experiment.task_name(task))
        axes = figure.add_subplot(*shape, number, title=title, xlabel=literal(key))
        for label, metric in product(experiment.axis(0), metrics):
            values = [summarise(experiment.runs(label, task, x).values(metric)) for x in xs]
            name = text(f"{experiment.marked(label)}, {TITLES[metric]}")
            axes.errorbar(xs, *np.array(values, float).T, marker="o", capsize=2, label=name)
        _scale(axes, xs)
        if number == 1:
            axes.legend(fontsize="x-small")
    try:
        figure.draw_without_rendering()
    except ValueError as error:
        raise InputError(f"{experiment.name} has a formula that cannot be drawn: {error}") from None
    return Plot(f"Target scores by {key}: mean and standard deviation", figure, experiment.name)
