"""The sections of a report on one run."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from cp_benchmark.report.blocks import Plot, Section, Table, literal
from cp_plugins import storage

_COLUMNS = {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "source_validation": "Source validation",
    "confidence": "Confidence",
}


def _losses(losses: dict[str, list[float]], best_epoch: int) -> Plot:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Weighted loss")
    for name, values in losses.items():
        axes.plot(range(1, len(values) + 1), values, label=literal(name))
    axes.axvline(best_epoch, color="grey", linestyle=":", label="epoch kept")
    axes.legend()
    return Plot("Loss terms", figure)


def _embeddings(projection: dict[str, Any], classes: list[str]) -> Plot:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = ("Source, by label", "Target, by predicted class")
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


def run_sections(folder: Path) -> list[Section]:
    result, details = (storage.read_json(folder / f"{name}.json") for name in ("result", "details"))
    storage.check_stamp(result, "result", folder / "result.json")
    storage.check_stamp(details, "details", folder / "details.json")
    mark, classes = " (ORACLE)" if result["oracle"] else "", result["classes"]
    main = Section(
        f"{result['source']} → {result['target']}{mark}", result["warnings"] + result["notes"]
    )
    named = [(f"Seed {run['seed']}", run) for run in result["runs"]]
    named += [("Mean", result), ("Majority class", result["majority"] or {})]
    rows = [
        [name, *("–" if values.get(key) is None else f"{values[key]:.2f}" for key in _COLUMNS)]
        for name, values in named
    ]
    main.tables.append(Table("scores", "Scores", [f"Run{mark}", *_COLUMNS.values()], rows))
    if counts := details["confusion"]:
        names = classes + ["not in the source"] * (len(counts) - len(classes))
        rows = [
            [name, *map(str, row[: len(classes)])] for name, row in zip(names, counts, strict=True)
        ]
        header = [f"True class{mark}", *(f"Predicted {name}" for name in classes)]
        main.tables.append(Table("confusion", "Confusion matrix, first seed", header, rows))
    main.plots.append(_losses(details["losses"], result["runs"][0]["best_epoch"]))
    if details["projection"]:
        main.plots.append(_embeddings(details["projection"], classes))
    config = dict(result["config"])
    params = config.pop("params")
    settings = [[key, str(value)] for key, value in (config | params | result["versions"]).items()]
    return [
        main,
        Section(
            "Settings", tables=[Table("settings", result["hardware"], ["Name", "Value"], settings)]
        ),
    ]
