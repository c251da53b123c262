"""The table for a paper: the best in bold, significance marks and mean ranks."""

from collections.abc import Sequence
from statistics import mean

import numpy as np
from scipy import stats

from cp_benchmark.report.blocks import Table
from cp_benchmark.report.experiment import ERRORS, STALE, Experiment, Runs, spread

LEVEL = 0.05
_WORSE = (
    f"† Worse than the best, which is bold, at the {LEVEL:.0%} level: two-sided t-tests paired by "
    "seed, with Holm's correction within a column. The mean is tested across the tasks."
)
Scores = dict[int, float]


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def paired_p(first: Scores, second: Scores) -> float:
    """1 where there is no spread to test against."""
    gaps = [first[seed] - second[seed] for seed in first if seed in second]
    if len(gaps) < 2 or np.ptp(gaps) < 1e-9:
        return 1.0
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def _over_tasks(scores: list[Scores]) -> Scores:
    seeds = (seed for seed in scores[0] if all(seed in own for own in scores))
    return {seed: mean(own[seed] for own in scores) for seed in seeds}


def _judged(column: dict[str, Scores], paired: dict[str, Scores]) -> tuple[list[str], list[str]]:
    """The labels that tie for the best, and those that are significantly worse."""
    means = {label: round(mean(own.values()), 2) for label, own in column.items() if own}
    best = [label for label, value in means.items() if value == max(means.values())]
    others = [label for label in means if label not in best]
    corrected = holm([paired_p(paired[best[0]], paired[label]) for label in others])
    return best, [label for label, p in zip(others, corrected, strict=True) if p < LEVEL]


def _mean_ranks(columns: list[dict[str, Scores]]) -> dict[str, float]:
    """Among the labels that have every task."""
    labels = [label for label in columns[0] if all(column[label] for column in columns)]
    ranks = [stats.rankdata([-mean(c[label].values()) for label in labels]) for c in columns]
    return dict(zip(labels, np.mean(ranks, axis=0), strict=True))


def _cell(scores: Scores, cells: list[Runs], metric: str, is_worse: bool) -> str:
    planned = max(len(runs.records) for runs in cells)
    marks = {
        "†": is_worse,
        "‡": any(runs.collapsed(metric) for runs in cells),
        STALE: any(runs.stale for runs in cells),
        f" ({len(scores)} of {planned})": 0 < len(scores) < planned,
    }
    text = spread(list(scores.values())) if scores else "–"
    return text + "".join(mark for mark, applies in marks.items() if applies)


def ranking_table(experiment: Experiment, metric: str) -> Table:
    """An oracle is shown, but is neither ranked nor tested."""
    tasks, labels = experiment.axis(1), sorted(experiment.axis(0), key=experiment.is_oracle)
    groups = [[task] for task in tasks]
    if len(tasks) > 1:
        groups.append(tasks)
    rows, bold, rivals = [[experiment.marked(label)] for label in labels], set(), []
    for place, group in enumerate(groups, 1):
        cells = {label: [experiment.runs(label, task) for task in group] for label in labels}
        column = {k: _over_tasks([r.by_seed(metric) for r in own]) for k, own in cells.items()}
        sign = -1 if metric in ERRORS else 1
        rivals.append(
            {
                k: {seed: sign * value for seed, value in own.items()}
                for k, own in column.items()
                if not experiment.is_oracle(k)
            }
        )
        # More seeds say nothing of other tasks, so a mean's pairs are the tasks themselves.
        by_task = {
            k: {n: mean(own[k].values()) for n, own in enumerate(rivals[:-1]) if own[k]}
            if scores
            else {}
            for k, scores in rivals[-1].items()
        }
        best, worse = _judged(rivals[-1], by_task if group[1:] else rivals[-1])
        bold |= {(labels.index(label), place) for label in best}
        for row, label in zip(rows, labels, strict=True):
            row.append(_cell(column[label], cells[label], metric, label in worse))
    title = experiment.title_of(metric)
    header = [title, *map(experiment.task_name, tasks)]
    if tasks[1:]:
        ranks, header = _mean_ranks(rivals[:-1]), [*header, "Mean", "Rank"]
        for row, label in zip(rows, labels, strict=True):
            row.append(f"{ranks[label]:.1f}" if label in ranks else "–")
    notes = [_WORSE]
    if any(runs.collapsed(metric) for runs in experiment.cells.values()):
        notes.append("‡ Some run predicted one class.")
    if any(map(experiment.is_oracle, labels)):
        notes.append("ORACLE rows were chosen on target labels, and are not ranked.")
    name = f"{experiment.name}-{metric.removesuffix('_f1')}-ranked"
    return Table(name, f"{title}, ranked", header, rows, frozenset(bold), " ".join(notes))
