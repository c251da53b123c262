"""A forecast's back-test: the same fit at earlier dates, with only the labels known then."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from cp_benchmark.data.forecasts.wording import YES, Forecast
from cp_benchmark.data.task import Task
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


def sought(task: Task, probabilities: np.ndarray) -> np.ndarray:
    """Each row's probability of a yes, or its predicted number."""
    return probabilities[:, 0 if task.options.numeric else task.classes.index(YES)].astype(float)


def outcomes(task: Task, labels: np.ndarray) -> np.ndarray:
    return labels if task.options.numeric else (labels == task.classes.index(YES)).astype(float)


def _auc(truth: np.ndarray, scores: np.ndarray) -> float | None:
    return 100 * float(roc_auc_score(truth, scores)) if np.ptp(truth) else None


def scores(
    task: Task, rows: np.ndarray, truth: np.ndarray, predicted: np.ndarray, usual: float
) -> dict[str, Any]:
    """Ours, beside a constant's and the last window's: ROC-AUC, or the mean absolute error."""
    assert task.as_before is not None
    before = Forecast(**task.options.forecast).outcome.answers(task.as_before[rows])
    before = np.nan_to_num(before, nan=usual)
    rivals = {"ours": predicted, "constant": np.full(len(truth), usual), "as_before": before}
    if task.options.numeric:
        found: dict[str, Any] = {k: float(np.abs(own - truth).mean()) for k, own in rivals.items()}
    else:
        # A count orders the rows better than its yes or no, which would be an unfair rival.
        found = {name: _auc(truth, own) for name, own in rivals.items()}
        what = Forecast(**task.options.forecast).outcome
        if what.sign in (">", ">=", "<", "<="):
            counts = task.as_before[rows] * (1 if ">" in what.sign else -1)
            found["as_before"] = _auc(truth, np.nan_to_num(counts, nan=np.nanmedian([*counts, 0])))
    return {"rows": len(truth), **found, "actual": float(truth.mean())}


def bins(predicted: np.ndarray, truth: np.ndarray) -> list[list[float]]:
    """From the lowest predictions up: their mean, the outcomes' mean, and the number of rows."""
    count = int(np.clip(len(truth) // _BIN_ROWS, 1, _BINS))
    parts = np.array_split(np.argsort(predicted, kind="stable"), count)
    return [[float(predicted[k].mean()), float(truth[k].mean()), len(k)] for k in parts]


def means(predicted: np.ndarray, found: list[list[float]]) -> np.ndarray:
    """What outcomes came to on average, beside such medians. Most are skewed, so it is more."""
    medians, outcomes, _ = np.array(found).T
    outcomes = np.maximum.accumulate(outcomes)
    inside = predicted.clip(medians[0], medians[-1])
    steep = np.clip(outcomes[-1] / medians[-1], 1, 2) if medians[-1] > 0 else 1.0
    beyond = np.where(predicted > inside, steep, 1) * (predicted - inside)
    return np.interp(inside, medians, outcomes) + beyond


def run(task: Task, fit: Callable[[Task], np.ndarray]) -> BackTest:
    """``fit`` trains on a task, and gives its rows' probabilities or numbers."""
    assert task.split is not None and task.calendar is not None
    labels, times = outcomes(task, np.asarray(task.source.y)), np.asarray(task.split.times)
    periods, predictions, truths = [], [], []
    for training, judged in _periods(task):
        then = _as_then(task, training, judged)
        predictions.append(sought(task, fit(then))[then.split.rows])  # type: ignore[union-attr]
        truths.append(labels[judged])
        usual = (np.median if task.options.numeric else np.mean)(labels[training])
        dates = (date_name(own(times[judged]), task.calendar) for own in (np.min, np.max))
        found = scores(task, judged, truths[-1], predictions[-1], float(usual))
        periods.append({"dates": " to ".join(dict.fromkeys(dates)), **found})
    known = labelled(np.asarray(task.source.y))
    usual = (np.median if task.options.numeric else np.mean)(labels[known])
    if not periods:
        return {"periods": [], "bins": [], "usual": float(usual)}
    pooled = bins(np.concatenate(predictions), np.concatenate(truths))
    for period, predicted in zip(periods, predictions, strict=True):
        expected = means(predicted, pooled) if task.options.numeric else predicted
        period["expected"] = float(expected.mean())
    latest = np.unique(times[known])[-4 * _PERIODS :]
    levels = [labels[known & (times == date)].mean() for date in latest]
    return {
        "periods": periods[::-1],
        "bins": pooled,
        "usual": float(usual),
        "spread": float(np.std(np.concatenate(truths))),
        "swing": float(np.std(levels)),
    }
