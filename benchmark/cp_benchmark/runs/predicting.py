"""Applies a fitted model to a task, and gives the kind of prediction that suits it."""

import numpy as np

from cp_benchmark.data.task import Task
from cp_benchmark.runs.forecasts import Forecasted, NumberForecast
from cp_benchmark.runs.numbers import NumberPrediction
from cp_benchmark.runs.prediction import Prediction, sets_of
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.numbers import COVERAGE
from cp_plugins.errors import ConfigError


def prediction_of(
    model: GraphAdapter,
    task: Task,
    coverage: float | None = None,
    probabilities: np.ndarray | None = None,
    per_class: bool = False,
) -> Prediction:
    """``probabilities`` may be given, if the model has computed them already."""
    graph, drawn = task.target, task.calibration
    is_forecast = task.options.forecast is not None
    if probabilities is None:
        probabilities = model.predict_proba(graph)
    if not model.recipe().head.numeric:
        sets = sets_of(model, graph, coverage, drawn, per_class)
        return (Forecasted if is_forecast else Prediction)(model, task, probabilities, sets)
    if per_class:
        raise ConfigError("--per-class needs classes, and the labels are numbers")
    intervals = model.predict_interval(graph, coverage or COVERAGE, drawn or None)
    kind: type[NumberPrediction] = NumberForecast if is_forecast else NumberPrediction
    return kind(model, task, probabilities, intervals)
