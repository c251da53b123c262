"""On one graph with times: accuracy and class shares, period by period."""

from typing import Any

import numpy as np

from cp_benchmark.data.splits import Calendar
from cp_benchmark.data.task import Task
from cp_plugins.adapter import GraphAdapter
from cp_plugins.graph.labels import class_shares

_PERIODS = 12
_FEWEST = 10  # rows that a period's figure needs


def date_name(value: float, calendar: Calendar) -> str:
    return str(np.datetime64(int(np.floor(value)), "D")) if calendar.are_days else f"{value:g}"


def periods(calendar: Calendar) -> tuple[list[str], np.ndarray]:
    """The starts of periods with about equally many rows, and each row's period."""
    times = np.nan_to_num(calendar.values, nan=np.nanmin(calendar.values))
    starts = np.unique(np.quantile(times, np.arange(_PERIODS) / _PERIODS, method="lower"))
    return [date_name(start, calendar) for start in starts], np.searchsorted(
        starts, times, "right"
    ) - 1


def _percent(values: np.ndarray) -> float | None:
    return round(100 * float(values.mean()), 2) if len(values) >= _FEWEST else None


def timeline(task: Task, model: GraphAdapter, p: np.ndarray) -> dict[str, Any] | None:
    """Class shares count a row's known label, or else its predicted one."""
    labels = np.asarray(task.source.y)
    if task.calendar is None or task.split is None or not model.recipe().head.exclusive:
        return None
    starts, period = periods(task.calendar)
    chosen = model.head_.decode(p)
    held, logits = model.validated_ or (np.zeros(0, int), p[:0])
    held_right = logits.argmax(1) == labels[held]
    truth = np.full(len(p), -1) if task.truth is None else task.truth
    entries = []
    for number, start in enumerate(starts):
        rows = period == number
        predicted = rows & task.split.rows
        entries.append(
            {
                "start": start,
                "labelled": int((rows & (labels >= 0)).sum()),
                "predicted": int(predicted.sum()),
                "shares": class_shares(
                    chosen[predicted | rows & (labels >= 0)], p.shape[1]
                ).tolist(),
                "held_out": _percent(held_right[rows[held]]),
                "confidence": _percent(p[predicted].max(1)),
                "measured": _percent((chosen == truth)[rows & (truth >= 0)]),
            }
        )
    return {"column": task.calendar.column, "periods": entries}
