"""Tables for the experiments that are not plain fits."""

from collections.abc import Callable
from statistics import mean

import numpy as np
from matplotlib.figure import Figure

from cp_benchmark.report import trust_tables
from cp_benchmark.report.blocks import Plot, Table, literal
from cp_benchmark.report.experiment import PUBLISHED, Experiment, signed, spread
from cp_plugins.registry.config import ORACLE

_SIDES = ("source", "target")


def energy(experiment: Experiment) -> list[Table]:
    records = [record for runs in experiment.cells.values() for record in runs.done]
    everything = [record["energy"][side]["vanilla"] for record in records for side in _SIDES]
    low, span, rows = min(everything), np.ptp(everything) or 1, []
    for (label, task, _), runs in experiment.cells.items():
        graphs = task.split(":")
        for number, side in enumerate(_SIDES):
            name = f"{label}, {experiment.task_name(f'{graphs[0]}:{graphs[number]}')}"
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


def passes(experiment: Experiment) -> list[Table]:
    rows = []
    for label in experiment.axis(0):
        cells = [experiment.runs(label, task).done for task in experiment.axis(1)]
        for way in cells[0][0]["passes"] if all(cells) else ():
            means = [mean(r["passes"][way]["macro_f1"] for r in done) for done in cells]
            rows.append([f"{label}: {way.lower()}", *(f"{v:.2f}" for v in (*means, mean(means)))])
    header = ["Macro-F1", *map(experiment.task_name, experiment.axis(1)), "Mean"]
    return [Table(experiment.name, "The target's passes, chosen without labels", header, rows)]


def frozen_head(experiment: Experiment) -> list[Table]:
    rows = [
        [
            f"{label}, {experiment.task_name(task)}",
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


def frozen_head_plot(experiment: Experiment) -> Plot:
    cells = {key: runs.done for key, runs in experiment.cells.items() if runs.done}
    figure = Figure(figsize=(2 + 0.9 * len(cells), 3), layout="constrained")
    axes, places = figure.add_subplot(ylabel="Accuracy (ORACLE)"), np.arange(len(cells))
    for shift, head, name in ((-0.2, "frozen", "The source's head"), (0.2, "free", "Its own head")):
        values = [mean(r["accuracy"][head] for r in done) for done in cells.values()]
        axes.bar_label(axes.bar(places + shift, values, 0.4, label=name), fmt="%.1f", size=8)
    axes.set_xticks(
        places, [literal(f"{experiment.task_name(task)}\n{label}") for label, task, _ in cells]
    )
    axes.set_ylim(0, 100)
    figure.legend(loc="outside upper center", ncols=2)
    return Plot("Trained on 80% of the target's own labels", figure, experiment.name)


def _picked(record: dict, rule: str, metric: str) -> float:
    return max((trial["picks"][rule] for trial in record["pool"]), key=lambda p: p["score"])[metric]


def rules(experiment: Experiment) -> list[Table]:
    tables = []
    for number, label in enumerate(experiment.axis(0)):
        cells = [experiment.runs(label, task) for task in experiment.axis(1)]
        known = [runs.done[0]["pool"][0]["picks"] for runs in cells if runs.done]
        for metric in ("micro_f1", "macro_f1") if known else ():
            rows = []
            shared = (rule for rule in known[0] if all(rule in picks for picks in known))
            for rule in sorted(shared, key=lambda rule: rule == ORACLE):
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
            header = [title, *map(experiment.task_name, experiment.axis(1)), "Mean"]
            tables.append(
                Table(name, f"{label}: {title}, and its distance from the oracle", header, rows)
            )
    return tables


def study(experiment: Experiment) -> list[Table]:
    def settings(chosen: dict) -> str:
        return ", ".join(
            f"{key} {value:.2g}" if isinstance(value, float) else f"{key} {value}"
            for key, value in chosen.items()
        )

    rows = [
        [
            f"{experiment.row_name(label, x)}, {experiment.task_name(task)}",
            runs.describe(settings(runs.done[0]["chosen"]) if runs.done else None),
        ]
        for (label, task, x), runs in experiment.cells.items()
    ]
    return [Table(experiment.name, "What each study chose", ["Study", "Settings"], rows)]


TABLES: dict[str, Callable[[Experiment], list[Table]]] = {
    "energy": energy,
    "passes": passes,
    "frozen-head": frozen_head,
    "rules": rules,
    "study": study,
    "trust": trust_tables.trust,
    "answers": trust_tables.answers,
}
PLOTS: dict[str, Callable[[Experiment], Plot]] = {"frozen-head": frozen_head_plot}
