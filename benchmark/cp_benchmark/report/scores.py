"""Tables and plots of target scores."""

from statistics import mean

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from cp_benchmark.report.blocks import Plot, Table, literal
from cp_benchmark.report.experiment import PUBLISHED, Experiment, signed, spread, task_name
from cp_benchmark.runs.scoring import METRICS, summarise

TITLES = {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "Average precision",
}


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
                PUBLISHED["macro_micro"].get(label, {}).get(task)
                if x is None and metric in METRICS and not apart
                else None
            )
            papers.append(both[METRICS.index(metric)] if both else None)
            means.append(mean(values))
            text = _beside(spread(values), means[-1], papers[-1])
        cells.append(runs.describe(text))
        seconds += runs.values("seconds")
    if len(tasks) > 1 and len(means) == len(tasks):
        paper = None if None in papers else mean(p for p in papers if p is not None)
        cells.append(_beside(f"{mean(means):.2f}", mean(means), paper))
    elif len(tasks) > 1:
        cells.append("–")
    name = experiment.marked(label)
    if x is not None:
        name += f", {next(iter(experiment.settings['sweep']))} = {x}"
    return [name, *cells, f"{mean(seconds):.0f}" if seconds else "–"]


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
    if metric in METRICS:
        rows.append(
            ["Majority class", *(majority.get(task, "–") for task in tasks), *[""] * len(last)]
        )
    header = [TITLES[metric], *map(task_name, tasks), *last]
    return Table(f"{experiment.name}-{metric.removesuffix('_f1')}", TITLES[metric], header, rows)


def paired_interval(differences: list[float]) -> tuple[float, float]:
    """The mean, and the half-width of its 95% Student interval."""
    count = len(differences)
    return mean(differences), float(stats.t.ppf(0.975, count - 1) * stats.sem(differences))


def comparison_table(experiment: Experiment, metric: str = "micro_f1") -> Table:
    """Runs are paired by task and seed, so they share their split."""

    def cell(first: str, second: str, tasks: list[str], metric: str) -> str:
        by_seed: dict[int, list[float]] = {}
        for task in tasks:
            other = {r["seed"]: r[metric] for r in experiment.runs(second, task).done}
            for r in experiment.runs(first, task).done:
                if other.get(r["seed"]) is not None:
                    by_seed.setdefault(r["seed"], []).append(r[metric] - other[r["seed"]])
        differences = [mean(gaps) for gaps in by_seed.values() if len(gaps) == len(tasks)]
        if len(differences) < 2:
            return "–"
        centre, half = paired_interval(differences)
        return f"{signed(centre)} ({signed(centre - half)} to {signed(centre + half)})"

    tasks = experiment.axis(1)
    groups = {task_name(task): [task] for task in tasks} | ({"Mean": tasks} if tasks[1:] else {})
    rows = [
        [
            f"{experiment.marked(a)} against {experiment.marked(b)}",
            *(cell(a, b, group, metric) for group in groups.values()),
        ]
        for a, b in experiment.settings["compare"]
    ]
    title = "Paired differences, with 95% intervals over the seeds"
    return Table(f"{experiment.name}-paired", title, [f"Gain in {TITLES[metric]}", *groups], rows)


def sweep_plot(experiment: Experiment) -> Plot:
    tasks, key = experiment.axis(1), next(iter(experiment.settings["sweep"]))
    columns = min(3, len(tasks))
    shape = -(-len(tasks) // columns), columns
    figure = Figure(figsize=(3.4 * columns, 2.7 * shape[0]), layout="constrained")
    for number, task in enumerate(tasks, 1):
        axes = figure.add_subplot(*shape, number, title=literal(task_name(task)), xlabel=key)
        for label in experiment.axis(0):
            for metric in METRICS:
                xs = experiment.axis(2)
                values = [summarise(experiment.runs(label, task, x).values(metric)) for x in xs]
                name = literal(f"{experiment.marked(label)}, {TITLES[metric]}")
                axes.errorbar(xs, *np.array(values, float).T, marker="o", capsize=2, label=name)
        if number == 1:
            axes.legend(fontsize="x-small")
    return Plot(f"Target scores by {key}: mean and standard deviation", figure, experiment.name)
