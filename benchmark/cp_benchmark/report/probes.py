"""Tables for the experiments that are not plain fits."""

from collections.abc import Callable
from statistics import mean

import numpy as np

from cp_benchmark.report.blocks import Table
from cp_benchmark.report.experiment import PUBLISHED, Experiment, signed, spread, task_name
from cp_plugins.config import ORACLE

_SIDES = ("source", "target")


def energy(experiment: Experiment) -> list[Table]:
    records = [record for runs in experiment.cells.values() for record in runs.done]
    everything = [record["energy"][side]["vanilla"] for record in records for side in _SIDES]
    low, span, rows = min(everything), np.ptp(everything) or 1, []
    for (label, task, _), runs in experiment.cells.items():
        graphs = task.split(":")
        for number, side in enumerate(_SIDES):
            name = f"{label}, {task_name(f'{graphs[0]}:{graphs[number]}')}"
            values = [record["energy"][side] for record in runs.done]
            if not values:
                rows.append([name, runs.describe(None), *["–"] * 4])
                continue
            raw = [value["vanilla"] for value in values]
            paper = PUBLISHED["objective"].get(task)
            rows.append(
                [
                    name,
                    runs.describe(spread(raw)),
                    f"{mean(raw) / values[0]['nodes']:.4f}",
                    f"{(mean(raw) - low) / span:.4f}",
                    f"{paper[number]:.4f}" if paper else "–",
                    spread([value["cp"] for value in values]),
                ]
            )
    header = ["Trained→applied", "Objective", "Per node", "Min-max scaled", "Paper", "After CP"]
    return [Table(experiment.name, "The lower-level objective", header, rows)]


def frozen_head(experiment: Experiment) -> list[Table]:
    rows = [
        [
            f"{label}, {task_name(task)}",
            *(
                runs.describe(
                    spread([r["accuracy"][head] for r in runs.done]) if runs.done else None
                )
                for head in ("frozen", "free")
            ),
        ]
        for (label, task, _), runs in experiment.cells.items()
    ]
    header = ["Accuracy (ORACLE)", "With the source's head", "With its own head"]
    return [Table(experiment.name, "Trained on 80% of the target's own labels", header, rows)]


def _picked(record: dict, rule: str, metric: str) -> float:
    return max((trial["picks"][rule] for trial in record["pool"]), key=lambda p: p["score"])[metric]


def rules(experiment: Experiment) -> list[Table]:
    tables = []
    for number, label in enumerate(experiment.axis(0)):
        cells = [experiment.runs(label, task) for task in experiment.axis(1)]
        known = [runs.done[0]["pool"][0]["picks"] for runs in cells if runs.done]
        for metric in ("micro_f1", "macro_f1") if known else ():
            rows = []
            for rule in sorted(known[0], key=lambda rule: rule == ORACLE):
                pairs = [
                    [mean(_picked(r, name, metric) for r in runs.done) for name in (rule, ORACLE)]
                    for runs in cells
                    if runs.done
                ]
                pairs.append(np.mean(pairs, axis=0).tolist())
                texts = (
                    f"{a:.2f}" + (f" ({signed(a - b)})" if rule != ORACLE else "") for a, b in pairs
                )
                row = [runs.describe(next(texts) if runs.done else None) for runs in cells]
                rows.append(["ORACLE" if rule == ORACLE else rule, *row, next(texts)])
            title = f"{metric[:5].capitalize()}-F1"
            name = f"{experiment.name}-{metric[:5]}" + (f"-{number}" if number else "")
            header = [title, *map(task_name, experiment.axis(1)), "Mean"]
            tables.append(
                Table(name, f"{label}: {title}, and its distance from the oracle", header, rows)
            )
    return tables


TABLES: dict[str, Callable[[Experiment], list[Table]]] = {
    "energy": energy,
    "frozen-head": frozen_head,
    "rules": rules,
}
