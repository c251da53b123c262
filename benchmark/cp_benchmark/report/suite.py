"""The sections of a report on a folder of suite results."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from cp_benchmark.report import probe_tables, ranking, scores
from cp_benchmark.report.blocks import Section, Table
from cp_benchmark.report.experiment import (
    ERRORS,
    OF_NUMBERS,
    Experiment,
    Runs,
    experiments,
    score_of,
)
from cp_benchmark.runs.scoring import METRICS
from cp_benchmark.suites.store import Store


def _machines(records: Iterable[dict[str, Any]]) -> str:
    names = {
        f"{r['hardware']}, {r['threads']} {'threads' if r['threads'] > 1 else 'thread'}, "
        f"torch {r['versions']['torch']}"
        for r in records
    }
    return "; ".join(sorted(names))


def _seeds(experiment: Experiment, metrics: list[str]) -> Iterator[dict[str, object]]:
    for (label, task, x), runs in experiment.cells.items():
        cell = {"experiment": experiment.name, "label": label, "task": task, "swept": x}
        for record in runs.done:
            marks = {key: record.get(key) for key in ("oracle", "collapsed", "seconds")}
            marks |= {key: json.dumps(record.get(key, {})) for key in ("chosen", "effective")}
            for metric in metrics:
                if (value := score_of(record, metric)) is not None:
                    yield cell | {"seed": record["seed"], "metric": metric, "value": value} | marks


def _effective(experiment: Experiment) -> Table:
    """Where seeds differ, each value is listed."""
    rows = []
    for (label, task, x), runs in experiment.cells.items():
        used = [record["effective"] for record in runs.done if "effective" in record]
        texts = [
            f"{key} {' or '.join(dict.fromkeys(_text(own.get(key)) for own in used))}"
            for key in (used or [{}])[0]
        ]
        if texts:
            name = f"{experiment.row_name(label, x)}, {experiment.task_name(task)}"
            rows.append([name, ", ".join(texts)])
    title = "Settings that the models adapted to the graphs"
    return Table(f"{experiment.name}-effective", title, ["Run", "Used"], rows)


def _add_scores(section: Section, experiment: Experiment, done: list[dict[str, Any]]) -> None:
    settings = experiment.settings
    metrics = ["micro_f1", "macro_f1", *settings["metrics"]]
    if done and all("average_precision" in record for record in done):
        metrics = ["roc_auc", "average_precision", *metrics]
    ranked, swept = metrics, METRICS
    if any("mae" in record for record in done):
        metrics, ranked, swept = list(OF_NUMBERS), list(ERRORS), ERRORS

    section.seeds = list(_seeds(experiment, metrics))
    section.tables += [scores.score_table(experiment, metric) for metric in metrics]
    if experiment.axis(0)[1:] and not settings.get("sweep"):
        section.tables += [ranking.ranking_table(experiment, metric) for metric in ranked]
    if all("estimate" in record for record in done) and "micro_f1" in metrics:
        section.tables.append(scores.estimate_table(experiment))
    if any("effective" in record for record in done):
        section.tables.append(_effective(experiment))
    if "ablation" in settings:
        section.tables.append(scores.ablation_table(experiment, swept[0]))
    if settings["compare"]:
        section.tables.append(scores.comparison_table(experiment, metrics[0]))
    if settings.get("sweep") and done:
        section.plots.append(scores.sweep_plot(experiment, swept))


def _section(experiment: Experiment) -> Section:
    settings, cells = experiment.settings, experiment.cells
    section = Section(settings.get("title", experiment.name))
    done = [record for runs in cells.values() for record in runs.done]
    planned = sum(len(runs.records) for runs in cells.values())
    minutes = sum(record["seconds"] for record in done) / 60
    summary = f"{len(done)} of {planned} runs are done"
    section.notes.append(
        summary + (f", in {minutes:.0f} minutes on {_machines(done)}." if done else ".")
    )
    section.notes += [
        f"Failed: {label} on {experiment.task_name(task)}, seed {record['seed']}: {record['error']}"
        for (label, task, _), runs in cells.items()
        for record in runs.failed
    ]
    if "probe" in settings:
        section.tables += probe_tables.TABLES[settings["probe"]](experiment) if done else []
        if done and (plot := probe_tables.PLOTS.get(settings["probe"])):
            section.plots.append(plot(experiment))
    elif any(any(runs.records) for runs in cells.values()):
        _add_scores(section, experiment, done)
    section.tables = [replace(table, maths=experiment.maths) for table in section.tables]
    return section


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _timings(store: Store) -> list[Section]:
    """A table for each part, except that the peer benchmark's parts are the rows of one."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for name, content in store.timings().items():
        groups.setdefault("peer" if name.startswith("peer-") else name, []).append(content)
    section = Section("Speed and memory")
    for name, contents in groups.items():
        rows = [row for content in contents for row in content["rows"]]
        header = list(dict.fromkeys(key for row in rows for key in row))
        cells = [[_text(row.get(key, "–")) for key in header] for row in rows]
        section.tables.append(Table(name, f"{name} ({_machines(contents)})", header, cells))
    return [section] if groups else []


def _totals(store: Store) -> list[Section]:
    """A run that several experiments share counts once."""
    rows = []
    for name, plan in store.plans().items():
        runs = Runs([store.run(key) for key in sorted({k for c in plan["cells"] for k in c[-1]})])
        minutes = sum(record.get("seconds", 0) for record in runs.done) / 60
        rows.append([name, f"{len(runs.done)} of {len(runs.records)}", f"{minutes:.0f}"])
    header = ["Suite", "Runs done", "Minutes, summed over the runs"]
    table = Table("suite-totals", "Whole suites", header, rows)
    return [Section("Run times", tables=[table])] if rows else []


def suite_sections(store: Store) -> list[Section]:
    return [*map(_section, experiments(store)), *_totals(store), *_timings(store)]
