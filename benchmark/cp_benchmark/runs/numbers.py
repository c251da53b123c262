"""A prediction of numbers: its intervals, its table, and what a result says of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cp_benchmark.data.known import unscored
from cp_benchmark.data.task import Task
from cp_benchmark.runs import scoring
from cp_benchmark.runs.prediction import Prediction, findings_json
from cp_benchmark.runs.timeline import periods
from cp_plugins.analysis.numbers import Intervals
from cp_plugins.graph.labels import labelled

_DIGITS = 7  # of a prediction, which single precision has
_KNOWN_DIGITS = 15
_POINTS = 500  # in a plot
_BINS = 30


def _rounded(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A known label is written as it was given. Digits that all values share do not count."""
    finite = values[np.isfinite(values)]
    offset = np.abs(finite).max(initial=0) / (np.ptp(finite) or np.inf) if len(finite) else 0
    needed = min(_DIGITS + int(np.log10(max(offset, 1))), _KNOWN_DIGITS)
    digits = np.where(known, _KNOWN_DIGITS, needed).tolist()
    return np.array([float(f"{v:.{n}g}") for v, n in zip(values.tolist(), digits, strict=True)])


def covered(intervals: np.ndarray, truth: np.ndarray) -> float:
    """In percent, of the rows that have a label."""
    values = truth[labelled(truth)]
    low, high = np.asarray(intervals)[labelled(truth)].T
    return 100 * float(np.mean((low <= values) & (values <= high)))


@dataclass(frozen=True)
class NumberPrediction(Prediction):
    """``probabilities`` has one column, of predictions, and ``sets`` are their intervals."""

    sets: Intervals  # type: ignore[assignment]

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities[:, 0]

    def table(self) -> dict[str, Any]:
        known = np.isin(np.arange(len(self.labels)), self.known)
        low, high = np.asarray(self.sets).T
        values = {"label": self.labels, "low": low, "high": high}
        columns = {**self.task.keys, **{k: _rounded(v, known) for k, v in values.items()}}
        if self.model.oracle_:
            columns["selection"] = np.full(len(known), "oracle")
        return columns | ({"known": known} if known.any() else {})

    def to_json(self) -> dict[str, Any]:
        model, target = self.model, self.task
        truth = unscored(target.truth, self.known)
        widths = (
            np.diff(np.asarray(self.sets)[self.open_rows], axis=1) if len(self.open_rows) else [0]
        )
        return {
            **self._described(),
            "label_type": "number",
            "scored": 0 if truth is None else int(labelled(truth).sum()),
            **scoring.metrics(model.head_, truth, self.probabilities),
            "majority": scoring.constant(truth, model.reference().state.median),  # type: ignore[union-attr]
            "estimate": self.estimate,
            "intervals": {
                "guaranteed": self.sets.guaranteed,
                "note": self.sets.note,
                "mean_width": float(np.mean(widths)),
                "calibration_labels": len(target.calibration),
                "covered": None if truth is None else covered(self.sets, truth),
            },
            **findings_json(self.assessment["warnings"], target.notes + self.assessment["notes"]),
        }


def _pairs(truth: np.ndarray, predicted: np.ndarray) -> list[list[float]]:
    some = slice(None, None, 1 + len(truth) // _POINTS)
    return [[float(f"{v:.4g}") for v in values[some]] for values in (truth, predicted)]


def _by_period(task: Task, predicted: np.ndarray, rows: np.ndarray) -> dict[str, Any] | None:
    if task.calendar is None or task.split is None:
        return None
    starts, period = periods(task.calendar)
    labels = np.asarray(task.source.y)
    series = {"labels": labels, "predicted": np.where(rows, predicted, np.nan)}
    medians = {
        name: [
            float(np.median(own)) if len(own := values[(period == k) & ~np.isnan(values)]) else None
            for k in range(len(starts))
        ]
        for name, values in series.items()
    }
    return {"column": task.calendar.column, "starts": starts, **medians}


def details(task: Task, prediction: Prediction) -> dict[str, Any]:
    """What the report draws."""
    model = prediction.model
    reference: Any = model.reference()
    outputs, held = model.head_.outputs, reference.state
    predicted = prediction.probabilities[:, 0]
    rows = np.isin(np.arange(len(predicted)), prediction.open_rows)
    truth = unscored(task.truth, prediction.known)
    labels = np.asarray(task.source.y)
    sides = {"source": labels[~np.isnan(labels)], "target": predicted[rows]}
    standard = {side: reference.head.standardised(values) for side, values in sides.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(standard.values())), _BINS)
    return {
        "held_out": _pairs(outputs(held.truth), outputs(held.predicted)),
        "target": None
        if truth is None
        else _pairs(truth[labelled(truth)], predicted[labelled(truth)]),
        "logarithmic": reference.head.state["log"],
        "edges": outputs(edges).tolist(),
        "shares": {
            side: (np.histogram(v, edges)[0] / max(len(v), 1)).tolist()
            for side, v in standard.items()
        },
        "timeline": _by_period(task, predicted, rows),
    }
