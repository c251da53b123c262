"""Plots of one run whose labels are numbers."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cp_benchmark.report.blocks import Plot

_SIDES = {"held_out": "Held-out labels", "target": "The target's labels"}


def _scale(axes: Any, which: str, drawn: dict[str, Any]) -> None:
    if logarithm := drawn["logarithmic"]:
        getattr(axes, f"set_{which}scale")("asinh", linear_width=logarithm[1])


def against_labels(drawn: dict[str, Any]) -> list[Plot]:
    sides = {title: drawn[key] for key, title in _SIDES.items() if drawn[key] and drawn[key][0]}
    if not sides:
        return []
    figure = Figure(figsize=(4 * len(sides), 3.8), layout="constrained")
    for number, (title, (truth, predicted)) in enumerate(sides.items(), 1):
        axes = figure.add_subplot(1, len(sides), number, xlabel="Predicted", ylabel="Label")
        ends = [min(truth), max(truth)]
        axes.plot(ends, ends, color="grey", linestyle=":")
        axes.scatter(predicted, truth, s=6, alpha=0.6)
        axes.set_title(title)
        for which in "xy":
            _scale(axes, which, drawn)
    return [Plot("Labels against predictions. A point on the line is exact", figure)]


def distributions(drawn: dict[str, Any]) -> list[Plot]:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.add_subplot(ylabel="Share of the rows, %")
    for side, name in (("source", "The source's labels"), ("target", "The predictions")):
        axes.stairs(100 * np.array(drawn["shares"][side]), drawn["edges"], label=name)
    _scale(axes, "x", drawn)
    axes.legend()
    return [Plot("Predictions spread less than labels do, since they leave out chance", figure)]


def over_time(drawn: dict[str, Any]) -> list[Plot]:
    if not (timeline := drawn["timeline"]):
        return []
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.add_subplot(ylabel="Median")
    for key, name in (("labels", "Known labels"), ("predicted", "Predictions")):
        axes.plot(np.array(timeline[key], float), "o-", label=name)
    axes.set_xticks(range(len(timeline["starts"])), timeline["starts"], rotation=45, ha="right")
    axes.legend()
    return [Plot(f"By {timeline['column']!r}", figure)]
