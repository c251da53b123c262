"""Plots of one run: precision against recall, and accuracy and class shares over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cp_benchmark.report.blocks import Plot, literal

_CLASSES = 10  # the largest, which have a colour each
_SERIES = {
    "held_out": "Accuracy on held-out labels",
    "confidence": "Mean confidence in the new labels",
    "measured": "Accuracy on the target's own labels",
}


def precision_recall(ranking: dict[str, Any] | None) -> list[Plot]:
    names = {"target": "The target's labels", "held_out": "Held-out labels"}
    curves = {name: ranking[key] for key, name in names.items() if ranking and ranking[key]}
    if not ranking or not curves:
        return []
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Recall, %", ylabel="Precision, %", xlim=(0, 100), ylim=(0, 102)
    )
    for name, own in curves.items():
        (line,) = axes.plot(*own["curve"], label=name)
        axes.plot(own["recall"], own["precision"], "o", color=line.get_color())
        axes.axhline(own["chance"], color=line.get_color(), linestyle=":")
    axes.legend()
    title = f"Ranking by {ranking['positive']!r}. A dot is the budget, and a dotted line is chance"
    return [Plot(title, figure)]


def over_time(timeline: dict[str, Any] | None, classes: list[str]) -> list[Plot]:
    if not timeline:
        return []
    periods = timeline["periods"]
    places = np.arange(len(periods))
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    upper, lower = figure.subplots(2, 1, sharex=True)
    for key, name in _SERIES.items():
        values = np.array([period[key] for period in periods], float)
        if not np.isnan(values).all():
            upper.plot(places, values, "o-", label=name)
    shares = 100 * np.array([period["shares"] for period in periods])
    for k in np.sort(np.argsort(-shares.sum(0))[:_CLASSES]):
        lower.plot(places, shares[:, k], "o-", label=literal(classes[k][:24]))
    for axes, name in ((upper, "%"), (lower, "Class share, %")):
        axes.set_ylabel(name)
        if axes.lines:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for place, period in zip(places, periods, strict=True):
            if period["predicted"] > period["labelled"]:
                axes.axvspan(place - 0.5, place + 0.5, color="0.92", linewidth=0, zorder=0)
    lower.set_xticks(places, [period["start"] for period in periods], rotation=45, ha="right")
    title = f"By {timeline['column']!r}. In a shaded period, most labels are predicted"
    return [Plot(title, figure)]


def lift_and_calibration(
    bins: list[list[float]], outcome: str, are_shares: bool = True
) -> list[Plot]:
    """``bins`` has, from the lowest up, the predictions' mean, the outcomes', and their number."""
    if len(bins) < 2:
        return []
    predicted, actual, counts = np.array(bins)[::-1].T
    plots = []
    if (actual >= 0).all() and actual.any():
        figure = Figure(figsize=(6, 3.4), layout="constrained")
        axes = figure.add_subplot(
            xlabel="The top of the list, % of it", xlim=(0, 100), ylim=(0, 101)
        )
        axes.set_ylabel(literal(f"% of all {outcome}"[:60]))
        reached = (
            100 * np.append(0, own.cumsum()) / own.sum() for own in (counts, counts * actual)
        )
        axes.plot(*reached, "o-", label="This list")
        axes.plot([0, 100], [0, 100], color="grey", linestyle=":", label="In any order")
        axes.legend()
        plots.append(Plot("Lift: how much the top of the list holds", figure))
    scale, unit = (100, ", %") if are_shares else (1, "")
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel=f"Predicted{unit}", ylabel=f"What happened, on average{unit}")
    ends = [scale * own([*predicted, *actual]) for own in (min, max)]
    axes.plot(ends, ends, color="grey", linestyle=":")
    axes.plot(scale * predicted, scale * actual, "o-")
    return [
        *plots,
        Plot("Calibration: on the dotted line, a prediction means what it says", figure),
    ]
