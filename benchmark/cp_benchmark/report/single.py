"""The sections of a report on one run."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from cp_benchmark.names import baseline_name, has_numbers, is_table, score_names
from cp_benchmark.report import curves, findings, forecast, numbers
from cp_benchmark.report.blocks import Bars, Plot, Section, Table, literal
from cp_benchmark.report.diagram import diagram
from cp_benchmark.report.verdict import what_was_checked
from cp_benchmark.runs.outputs import from_text
from cp_plugins import storage
from cp_plugins.errors import printable

Names = Callable[[list[list[Any]]], dict[int, str]]
"""From entries that start with a row's number to those rows' ids."""

_CLASSES = 20
_ROUNDING = 1e-6  # of a probability in the table of predictions


def _losses(losses: dict[str, list[float]], best_epoch: int) -> Plot:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Weighted loss")
    for name, values in losses.items():
        axes.plot(range(1, len(values) + 1), values, label=literal(name))
    axes.axvline(best_epoch, color="grey", linestyle=":", label="epoch kept")
    axes.legend()
    return Plot("Loss terms", figure)


def _embeddings(projection: dict[str, Any], classes: list[str], sides: tuple[str, str]) -> Plot:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = (f"{sides[0]}, by label", f"{sides[1]}, by predicted class")
    for axes, side, title in zip(panels, projection.values(), titles, strict=True):
        points, members = np.array(side["points"]), np.array(side["classes"])
        axes.scatter(*points[members < 0].T, s=5, color="lightgrey")
        for number, name in enumerate(classes):
            colour = colormaps["tab10"](number % 10)
            axes.scatter(*points[members == number].T, s=5, color=colour, label=literal(name))
        axes.set_title(title)
    if len(classes) <= 10:
        panels[1].legend(markerscale=2, loc="center left", bbox_to_anchor=(1, 0.5))
    return Plot("Embeddings on their first two principal axes", figure)


def _shares(result: dict[str, Any]) -> Bars:
    source, target = (side.lower() for side in findings.sides(result))
    predicted = result["runs"][0]["class_balance"]
    series = {
        f"In the {source}": list(result.get("source_shares", {}).values()),
        f"Estimated in the {target}": list(result.get("estimate", {}).get("shares", {}).values()),
        f"Predicted in the {target}": predicted,
    }
    series = {name: values for name, values in series.items() if values}
    largest = np.sort(np.argsort(predicted)[::-1][:_CLASSES])
    return Bars(
        "Each class's share"
        if len(largest) == len(result["classes"])
        else f"The {len(largest)} largest classes",
        list(series),
        [(printable(result["classes"][k]), [own[k] for own in series.values()]) for k in largest],
    )


def _moved(column: dict[str, Any], sides: tuple[str, str]) -> Bars:
    rows = zip(column["bins"], column["source"], column["target"], strict=True)
    return Bars(
        f"{printable(column['column'])}: {column['size']:.0%} moved",
        list(sides),
        [(printable(name), shares) for name, *shares in rows if any(shares)],
    )


def _ids(predictions: Path, entries: list[list[Any]]) -> dict[int, str]:
    """By row, from the table of predictions, unless that is gone or in another order."""
    rows = {row: (label, p) for row, label, p, *_ in entries if isinstance(row, int)}
    if not rows or not predictions.is_file():
        return {}
    table = pd.read_csv(
        predictions,
        dtype=str,
        keep_default_na=False,
        encoding_errors="replace",
        skiprows=lambda line: line > 0 and line - 1 not in rows,
    )
    ids = {}
    for row, cells in zip(sorted(rows), table.to_dict("records"), strict=False):
        label, p = rows[row]
        if (
            abs(pd.to_numeric(cells.get(f"p_{label}", cells.get(label, "")), errors="coerce") - p)
            < _ROUNDING
        ):
            keys = ["id"] if "id" in cells else list(cells)[: list(cells).index("label")]
            mark = " -> " if keys == ["source", "target"] else " "
            ids[row] = mark.join(from_text(cells[key]) for key in keys)
    return ids


def _least_sure(entries: list[list[Any]], names: Names) -> list[Table]:
    """Version 1 of the details has ids where later ones have row numbers."""
    ids = names(entries)
    rows = [
        [
            row if isinstance(row, str) else ids.get(row, f"row {row + 1}"),
            a,
            f"{p:.0%}",
            b,
            f"{q:.0%}",
        ]
        for row, a, p, b, q in entries
    ]
    header = ["Id", "Label", "Probability", "Runner-up", "Probability"]
    title = "Where the label leads by the least. cpgda ask chooses rows to check"
    return [Table("least-sure", title, header, rows)] if rows else []


def _likeliest(entries: list[list[Any]], reasons: list[str], names: Names) -> list[Table]:
    ids = names(entries)
    rows = [[ids.get(row, f"row {row + 1}"), f"{p:.0%}"] for row, _, p in entries]
    title = f"The likeliest to be {entries[0][1]!r}" if entries else ""
    header = ["Id", "Probability"]
    if reasons:
        header.append("Why")
        rows = [[*row, why] for row, why in zip_longest(rows, reasons, fillvalue="")]
    return [Table("likeliest", title, header, rows)] if rows else []


def _scores(result: dict[str, Any], details: dict[str, Any], mark: str) -> list[Table]:
    classes, runs = result["classes"], result["runs"]
    named = [(f"Seed {run['seed']}", run) for run in runs]
    if len(runs) > 1:
        named.append(("Mean", result))
    if result["majority"]:
        named.append((baseline_name(result).capitalize(), result["majority"]))
    titles = score_names(result)
    keys = [key for key in titles if result.get(key) is not None]
    rows = [
        [name, *("" if v.get(key) is None else f"{v[key]:.2f}" for key in keys)]
        for name, v in named
    ]
    tables = [Table("scores", "Scores", [f"Run{mark}", *(titles[key] for key in keys)], rows)]
    if counts := details.get("confusion"):
        names = classes + ["not in the source"] * (len(counts) - len(classes))
        rows = [
            [name, *map(str, row[: len(classes)])] for name, row in zip(names, counts, strict=True)
        ]
        header = [f"True class{mark}", *(f"Predicted {name}" for name in classes)]
        tables.append(Table("confusion", "Confusion matrix, first seed", header, rows))
    return tables + findings.by_class(result, "classes", "target labels")


def _overview(result: dict[str, Any], details: dict[str, Any], names: Names) -> list[Section]:
    if drawn := details.get("numbers"):
        return [
            Section(
                "The predictions",
                plots=numbers.against_labels(drawn) + numbers.distributions(drawn),
            ),
            Section("Over time", plots=numbers.over_time(drawn)),
        ]
    sought, bins = details.get("gains") or ("", [])
    gains = curves.lift_and_calibration(bins, f"held-out {sought!r}")
    return [
        Section(
            "The ranking",
            tables=_likeliest(details.get("likeliest", []), details.get("reasons", []), names),
            plots=curves.precision_recall(result.get("ranking")) + gains,
        ),
        Section("Over time", plots=curves.over_time(details.get("timeline"), result["classes"])),
        Section("Class shares", bars=[_shares(result)]),
    ]


def stored_sections(folder: Path) -> list[Section]:
    result, details = (storage.read_json(folder / f"{name}.json") for name in ("result", "details"))
    storage.check_stamp(result, "result", folder / "result.json")
    storage.check_stamp(details, "details", folder / "details.json")
    return run_sections(result, details, partial(_ids, folder / "predictions.csv"))


def _forecast_sections(
    result: dict[str, Any], details: dict[str, Any], names: Names
) -> list[Section]:
    found, entries = result["forecast"], details["likeliest"]
    ids = names(entries)
    keys = [ids.get(row, f"row {row + 1}") for row, *_ in entries]
    top = forecast.top(found, keys, [value for *_, value in entries], details["reasons"])
    question, *verdict = findings.verdict(result)
    is_yes_or_no = not has_numbers(result)
    plots = curves.lift_and_calibration(
        found["bins"], "with a yes" if is_yes_or_no else "of it", is_yes_or_no
    )
    return [
        Section(question, verdict=verdict, warnings=result["warnings"]),
        Section("The list", tables=[top]),
        Section("The back-test", tables=forecast.back_test(found), plots=plots),
        Section("The columns that matter", tables=findings.importance(result)),
    ]


def _label_sections(result: dict[str, Any], details: dict[str, Any], names: Names) -> list[Section]:
    mark = " (ORACLE)" if result["oracle"] else ""
    held, moved, sides = result.get("held_out", {}), details.get("moved"), findings.sides(result)
    checks = (
        findings.sources(result)
        + findings.candidates(result)
        + findings.by_class(held, "held-out-classes", findings.held_out_name(result))
    )
    title = f"{result['source']} → {result['target']}"
    if is_table(result):
        title = f"{result['read_options']['label_column'][0]}, in {result['source']}"
    return [
        Section(
            title + mark,
            verdict=findings.verdict(result) or ["Accuracy was not estimated."],
            warnings=result["warnings"],
            notes=what_was_checked(result),
        ),
        *_overview(result, details, names),
        Section("The columns that matter", tables=findings.importance(result)),
        Section("The columns that moved most", bars=[_moved(own, sides) for own in moved or []]),
        Section(
            f"The least sure {result.get('items', 'nodes')}",
            tables=_least_sure(details.get("least_sure", []), names),
        ),
        Section("How the model did", tables=checks + _scores(result, details, mark)),
    ]


def run_sections(result: dict[str, Any], details: dict[str, Any], names: Names) -> list[Section]:
    """From what the person who wants labels needs first, to what a researcher may look up."""
    config = dict(result["config"])
    params = config.pop("params")
    settings = [[key, str(value)] for key, value in (config | params | result["versions"]).items()]
    training = []
    if details.get("projection"):
        training.append(
            _embeddings(details["projection"], result["classes"], findings.sides(result))
        )
    if details["losses"]:
        training.append(_losses(details["losses"], result["runs"][0]["best_epoch"]))
    sections = [
        *(_forecast_sections if "forecast" in result else _label_sections)(result, details, names),
        Section(
            "The tables", tables=findings.tables(result), plots=diagram(result.get("database"))
        ),
        Section("What was assumed in reading", result["notes"]),
        Section(
            "Settings",
            tables=[Table("settings", result["hardware"], ["Name", "Value"], settings)],
            folded=True,
        ),
        Section("Training", plots=training),
    ]
    return [
        section
        for section in sections
        if section.verdict or section.notes or section.tables or section.plots or section.bars
    ]
