"""A database's tables and links, drawn."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cp_benchmark.report.blocks import Plot, literal


def _parent(end: str, tables: dict[str, Any]) -> str:
    return max((name for name in tables if end.startswith(f"{name}.")), key=len)


def diagram(database: dict[str, Any] | None) -> list[Plot]:
    """The tables stand in a circle, and each arrow leads to the table that a key refers to."""
    if not database or len(database["tables"]) < 2:
        return []
    tables = database["tables"]
    figure = Figure(figsize=(9, min(3 + 0.4 * len(tables), 9)), layout="constrained")
    axes = figure.add_subplot(xlim=(-1.3, 1.3), ylim=(-1.25, 1.25))
    axes.set_axis_off()
    angles = np.linspace(0, 2 * np.pi, len(tables), endpoint=False)
    places = dict(zip(tables, zip(-np.cos(angles), np.sin(angles), strict=True), strict=True))
    boxes = {}
    for name, own in tables.items():
        text = f"{name[:28]}\n{own['rows']:,} rows\n{own['time'][:28] or 'no time'}"
        colour = "#ffd9a0" if name == database["labelled"] else "#e4ecf5"
        x, y = places[name]
        style = {"boxstyle": "round", "facecolor": colour, "edgecolor": "grey"}
        boxes[name] = axes.text(x, y, literal(text), ha="center", va="center", size=8, bbox=style)
    for name, own in tables.items():
        for number, end in enumerate(own["links"].values()):
            if (parent := _parent(end, tables)) != name:
                arrow = {
                    "arrowstyle": "-|>",
                    "color": "grey",
                    "connectionstyle": f"arc3,rad={0.06 * number}",
                    "patchA": boxes[name].get_bbox_patch(),
                    "patchB": boxes[parent].get_bbox_patch(),
                }
                axes.annotate("", places[parent], places[name], arrowprops=arrow)
    return [
        Plot("An arrow leads to the table that a key refers to. Any labelled one is orange", figure)
    ]
