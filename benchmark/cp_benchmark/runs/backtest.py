"""A forecast's back-test: the same fit at earlier dates, with only the labels known then."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cp_benchmark.data.task import Task
from cp_benchmark.runs.answers import Bins, answer_of
from cp_benchmark.runs.timeline import date_name
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.labels import labelled, without
from cp_plugins.graph.split import Split

BackTest = dict[str, Any]
"""Plain JSON, which a model keeps: its ``periods``, and ``bins`` of predictions with outcomes."""

_PERIODS = 3
_ROWS = 300  # of a period; dates with fewer are taken together
_FEWEST = 20  # labels to train on
_BINS = 10
_BIN_ROWS = 40


def _periods(task: Task) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that train and those that are judged, from the latest date back."""
    assert task.split is not None
    times, known = np.asarray(task.split.times), labelled(np.asarray(task.source.y))
    dates, counts = np.unique(times[known], return_counts=True)
    size = min(_ROWS, known.sum() // (4 * _PERIODS))
    stop = len(dates)
    for _ in range(_PERIODS):
        start = stop - 1 - int(np.searchsorted(counts[:stop][::-1].cumsum(), size))
        if start < 0:
            return
        training = known & (times <= dates[start] - task.split.delay)
        if training.sum() < _FEWEST or len(np.unique(np.asarray(task.source.y)[training])) < 2:
            return
        yield training, known & (times >= dates[start]) & (times <= dates[stop - 1])
        stop = start


def _as_then(task: Task, training: np.ndarray, judged: np.ndarray) -> Task:
    assert task.split is not None
    rows = np.flatnonzero(training | judged)
    graph = task.target.rows(rows)
    labels = without(np.asarray(task.source.y)[rows], judged[rows])
    split = Split(judged[rows], np.asarray(task.split.times)[rows], None, task.split.delay)
    return replace(task, source=LabelledGraph(graph, labels), target=graph, split=split, truth=None)


def bins(predicted: np.ndarray, truth: np.ndarray) -> Bins:
    count = int(np.clip(len(truth) // _BIN_ROWS, 1, _BINS))
    parts = np.array_split(np.argsort(predicted, kind="stable"), count)
    return [[float(predicted[k].mean()), float(truth[k].mean()), len(k)] for k in parts]


def run(task: Task, fit: Callable[[Task], np.ndarray]) -> BackTest:
    """``fit`` trains on a task, and gives its rows' probabilities or numbers."""
    assert task.split is not None and task.calendar is not None and task.as_before is not None
    answer = answer_of(task)
    labels, times = answer.outcomes(np.asarray(task.source.y)), np.asarray(task.split.times)
    periods, predictions, truths = [], [], []
    for training, judged in _periods(task):
        then = _as_then(task, training, judged)
        predicted = answer.sought(fit(then))[then.in_play]
        usual = answer.usual(labels[training])
        scores = answer.scores(labels[judged], predicted, task.as_before[judged], usual)
        dates = (date_name(own(times[judged]), task.calendar) for own in (np.min, np.max))
        periods.append({"dates": " to ".join(dict.fromkeys(dates)), **scores})
        predictions.append(predicted)
        truths.append(labels[judged])
    known = labelled(np.asarray(task.source.y))
    usual = answer.usual(labels[known])
    if not periods:
        return {"periods": [], "bins": [], "usual": usual}
    pooled = bins(np.concatenate(predictions), np.concatenate(truths))
    for period, predicted in zip(periods, predictions, strict=True):
        period["expected"] = float(answer.expected(predicted, pooled).mean())
    latest = np.unique(times[known])[-4 * _PERIODS :]
    levels = [labels[known & (times == date)].mean() for date in latest]
    return {
        "periods": periods[::-1],
        "bins": pooled,
        "usual": usual,
        "spread": float(np.std(np.concatenate(truths))),
        "swing": float(np.std(levels)),
    }
