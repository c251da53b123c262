"""All in which a run's result differs between classes and numbers."""

from typing import Any

import numpy as np

from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.task import Task
from cp_benchmark.runs import scoring
from cp_benchmark.runs.forecasts import NumberForecast, YesOrNoForecast
from cp_benchmark.runs.metadata import class_names
from cp_benchmark.runs.numbers import NumberPrediction
from cp_benchmark.runs.prediction import Prediction
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.explain import Explanation
from cp_plugins.analysis.held_out import MODEL
from cp_plugins.analysis.numbers import COVERAGE
from cp_plugins.errors import ConfigError
from cp_plugins.graph.labels import positions


class OfClasses:
    """For one class a row, or for several labels."""

    averaged: tuple[str, ...] = ("source_validation", "confidence")
    """The keys of ``without_truth`` that a result has the seeds' mean of."""

    def prediction(
        self,
        model: GraphAdapter,
        task: Task,
        probabilities: np.ndarray,
        coverage: float | None,
        per_class: bool,
    ) -> Prediction:
        """It has sets if a coverage, calibration labels or ``per_class`` ask for them."""
        sets = None
        if coverage is not None or task.calibration or per_class:
            labels = {row: model.classes_[k] for row, k in task.calibration.items()}
            coverage = COVERAGE if coverage is None else coverage
            sets = model.predict_sets(task.target, coverage, labels or None, per_class)
        kind = YesOrNoForecast if task.options.forecast else Prediction
        return kind(model, task, probabilities, sets)

    def baseline(self, task: Task) -> dict[str, Any] | None:
        """The scores of a model that looks at nothing."""
        return scoring.majority(task.truth)

    def without_truth(
        self, model: GraphAdapter, task: Task, probabilities: np.ndarray
    ) -> dict[str, Any]:
        """What can be said of a fit without the target's labels."""
        validation = model.history_.source_validation
        in_play = probabilities[task.in_play]
        source = scoring.balance(np.asarray(task.source.y), len(task.classes))
        return {
            "source_validation": None if validation is None else 100 * validation,
            **scoring.diagnose(in_play, model.head_.decode(in_play), source),
        }

    def held_out(self, model: GraphAdapter) -> dict[str, Any]:
        """Scores in percent on held-out source labels: of each candidate, and by class."""
        models = {
            name: {key: 100 * (value or 0) for key, value in own.items()}
            | {"weight": own["weight"]}
            for name, own in model.history_.held_out.items()
        }
        truth, probabilities, labels = None, np.empty(0), np.empty(0)
        if model.recipe().head.exclusive and (reference := model.reference()):
            truth, probabilities = reference.state.labels, reference.state.held
            labels = model.head_.decode(probabilities)
        by_class = scoring.by_class(truth, probabilities, labels, class_names(model))
        return {"models": models, **by_class}

    def shown(self, model: GraphAdapter, labels: np.ndarray) -> list[Any]:
        """From the model's labels to the user's."""
        names = class_names(model)
        return [names[k] for k in positions(labels, model.classes_)]

    def contrast(self, model: GraphAdapter, found: Explanation) -> dict[str, Any]:
        """An explained label, and what it is set against."""
        label, rival = self.shown(model, np.array([found.label, found.rival]))
        return {"label": label, "probability": found.probability, "runner_up": rival}


class OfNumbers(OfClasses):
    averaged = ("held_out_mae",)

    def prediction(
        self,
        model: GraphAdapter,
        task: Task,
        probabilities: np.ndarray,
        coverage: float | None,
        per_class: bool,
    ) -> Prediction:
        """It always has intervals."""
        if per_class:
            raise ConfigError("--per-class needs classes, and the labels are numbers")
        ends = model.predict_interval(task.target, coverage or COVERAGE, task.calibration or None)
        kind: type[NumberPrediction] = NumberForecast if task.options.forecast else NumberPrediction
        return kind(model, task, probabilities, ends)

    def baseline(self, task: Task) -> dict[str, Any] | None:
        return scoring.constant(task.truth, float(np.nanmedian(np.asarray(task.source.y))))

    def without_truth(
        self, model: GraphAdapter, task: Task, probabilities: np.ndarray
    ) -> dict[str, Any]:
        error = model.history_.held_out.get(MODEL, {}).get("mae")
        return {"source_validation": None, "held_out_mae": error}

    def held_out(self, model: GraphAdapter) -> dict[str, Any]:
        return {"models": model.history_.held_out}

    def shown(self, model: GraphAdapter, labels: np.ndarray) -> list[Any]:
        return [float(f"{value:.12g}") for value in labels]

    def contrast(self, model: GraphAdapter, found: Explanation) -> dict[str, Any]:
        label, typical = self.shown(model, np.array([found.label, found.rival]))
        return {"label": label, "typical": typical}


def label_type(options: ReadOptions) -> OfClasses:
    return OfNumbers() if options.numeric else OfClasses()
