"""Tables for the probes ``trust`` and ``answers``."""

from collections.abc import Callable
from statistics import mean
from typing import Any

from cp_benchmark.report.blocks import Table
from cp_benchmark.report.experiment import Experiment, signed

Records = list[dict[str, Any]]
_ESTIMATORS: dict[str, Callable[[dict[str, Any]], float]] = {
    "the estimate": lambda r: r["estimate"]["accuracy"],
    "accuracy on held-out source labels": lambda r: r["source_validation"],
    "the mean of the reported probabilities": lambda r: 100 * r["confidence"],
    "the estimator Confidence": lambda r: r["estimate"]["estimators"]["support"],
    "the estimator ATC": lambda r: r["estimate"]["estimators"]["atc"],
    "the estimator Agreement": lambda r: r["estimate"]["estimators"]["agreement"],
}


def _error(record: dict[str, Any]) -> float:
    return record["estimate"]["accuracy"] - record["micro_f1"]


def _count(records: Records, holds: Callable[[dict[str, Any]], Any]) -> str:
    return f"{sum(map(bool, map(holds, records)))} of {len(records)}"


def _summary(records: Records) -> list[list[str]]:
    def average(value: Callable[[dict[str, Any]], float]) -> str:
        return f"{mean(map(value, records)):.2f}"

    rows = [
        [f"Mean error of {name}", f"{mean(abs(of(r) - r['micro_f1']) for r in records):.2f}"]
        for name, of in _ESTIMATORS.items()
    ]
    coverages = [r["coverage"] for r in records]
    return [
        *rows,
        [
            "Runs whose range holds the true accuracy",
            _count(
                records, lambda r: r["estimate"]["low"] <= r["micro_f1"] <= r["estimate"]["high"]
            ),
        ],
        [
            "Mean width of that range",
            average(lambda r: r["estimate"]["high"] - r["estimate"]["low"]),
        ],
        [
            "Runs without a warning, of those estimated over 15 points too high",
            _count([r for r in records if _error(r) > 15], lambda r: not r["warnings"]),
        ],
        [
            "Runs with a warning, of those estimated to within 5 points",
            _count([r for r in records if abs(_error(r)) <= 5], lambda r: r["warnings"]),
        ],
        ["Error of the estimated class shares", average(lambda r: r["share_error"])],
        ["Calibration error", average(lambda r: r["calibration_error"])],
        [
            "Coverage of 90% sets, calibrated on the target",
            f"{mean(coverages):.1f} ({min(coverages):.1f} to {max(coverages):.1f})",
        ],
        ["Coverage of 90% sets, calibrated on the source", average(lambda r: r["source_coverage"])],
    ]


def trust(experiment: Experiment) -> list[Table]:
    columns, rows = {}, []
    for label in experiment.axis(0):
        records: Records = []
        withheld = 0
        for task in experiment.axis(1):
            runs = experiment.runs(label, task)
            done = [r for r in runs.done if r["estimate"]["accuracy"] is not None]
            withheld += len(runs.done) - len(done)
            records += done
            if done:
                truth, error = (mean(r[k] for r in done) for k in ("micro_f1", "calibration_error"))
                low, middle, high = (
                    mean(r["estimate"][k] for r in done) for k in ("low", "accuracy", "high")
                )
                cells = [
                    runs.describe(f"{truth:.1f}"),
                    f"{middle:.1f} ({low:.1f} to {high:.1f})",
                    f"{error:.1f}",
                ]
                rows.append(
                    [
                        f"{experiment.marked(label)}, {experiment.task_name(task)}",
                        *cells,
                        _count(done, lambda r: r["warnings"]),
                    ]
                )
        if records:
            columns[experiment.marked(label)] = [
                *_summary(records),
                ["Runs without an estimate, left out above", str(withheld)],
            ]
    summary = [
        [cells[0][0], *(cell[1] for cell in cells)] for cells in zip(*columns.values(), strict=True)
    ]
    header = ["Task", "Accuracy", "Estimate", "Calibration error", "Runs with a warning"]
    return [
        Table(experiment.name, "Over all runs, in points", ["Measure", *columns], summary),
        Table(f"{experiment.name}-tasks", "By task", header, rows),
    ]


def answers(experiment: Experiment) -> list[Table]:
    tasks, rows = experiment.axis(1), []
    for label in experiment.axis(0):
        gains: dict[str, dict[str, list[float]]] = {}
        for task in tasks:
            for gain in (
                g for record in experiment.runs(label, task).done for g in record["gains"]
            ):
                name = f"{experiment.marked(label)}, {gain['budget']} {gain['how']} KNOWN labels"
                gains.setdefault(name, {}).setdefault(task, []).append(
                    gain["after"] - gain["before"]
                )
        for name, by_task in gains.items():
            means = {task: mean(values) for task, values in by_task.items()}
            cells = [signed(means[task]) if task in means else "too small" for task in tasks]
            rows.append([name, *cells, signed(mean(means.values()))])
    header = ["Gain in Micro-F1", *map(experiment.task_name, tasks), "Mean"]
    return [Table(experiment.name, "On the nodes whose labels were not handed over", header, rows)]
