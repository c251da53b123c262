"""A forecast as a prediction: the entities that were asked about, the likeliest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cp_benchmark.data.forecasts.wording import NO, YES, Forecast
from cp_benchmark.runs import backtest
from cp_benchmark.runs.numbers import NumberPrediction
from cp_benchmark.runs.prediction import Prediction
from cp_benchmark.runs.timeline import date_name
from cp_plugins.graph.labels import labelled

_DEVIATIONS = 2  # of each error that the range of a rate or a total allows for
_UNSEEN = 0.05  # of a score, or of a row's spread: what a few past dates cannot show


@dataclass(frozen=True)
class Forecasted(Prediction):
    @property
    def tested(self) -> backtest.BackTest:
        return self.model.metadata_["backtest"]

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's probability of a yes, or its mean."""
        values = backtest.sought(self.task, self.probabilities)
        if not self.task.options.numeric or not self.tested["bins"]:
            return values
        means = backtest.means(values, self.tested["bins"])
        least = self.model.head_.state["least"]
        return means if least is None else means.clip(least)

    @cached_property
    def order(self) -> np.ndarray:
        return self.open_rows[np.argsort(-self.expected[self.open_rows], kind="stable")]

    @cached_property
    def positive(self) -> int | None:
        return None if self.task.options.numeric else self.task.classes.index(YES)

    def names_of(self, entries: Sequence[Sequence[Any]]) -> dict[int, str]:
        keys = self.task.keys.values()
        return {k: " ".join(str(ids[self.order[k]]) for ids in keys) for k, *_ in entries}

    def table(self) -> dict[str, Any]:
        columns = super().table()
        columns.pop("known", None)
        if self.task.options.numeric:
            columns["mean"] = np.array([float(f"{value:.7g}") for value in self.expected])
        else:
            columns[f"p_{NO}"] = columns.pop(f"p_{NO}")
        return {name: cells[self.order] for name, cells in columns.items()}

    def _level(self) -> dict[str, Any]:
        """The rate of yes or the mean, with a range from how far off the back-test's were."""
        mean, tested = float(self.expected[self.open_rows].mean()), self.tested
        if not tested["periods"]:
            return {"mean": mean, "low": None, "high": None}
        misses = [own["actual"] - own["expected"] for own in tested["periods"]]
        errors = [
            np.sqrt(np.mean(np.square(misses))),
            tested["swing"] / 2,
            tested["spread"] * (1 / len(self.open_rows) + _UNSEEN**2 / 4) ** 0.5,
        ]
        half = _DEVIATIONS * float(np.linalg.norm(errors))
        ends = np.array([mean - half, mean + half])
        if not self.task.options.numeric:
            ends = ends.clip(0, 1)
        elif (least := self.model.head_.state["least"]) is not None:
            ends = ends.clip(least)
        return {"mean": mean, "low": float(ends[0]), "high": float(ends[1])}

    def _skill(self) -> dict[str, Any]:
        """The ROC-AUC or the error to expect."""
        past = [own["ours"] for own in self.tested["periods"] if own["ours"] is not None]
        if not past:
            return dict.fromkeys(("score", "low", "high"))
        score = float(np.mean(past))
        half = float(np.hypot(_DEVIATIONS * np.std(past), _UNSEEN * score))
        if not self.task.options.numeric:
            return {"score": score, "low": score - half, "high": min(score + half, 100)}
        return {"score": score, "low": max(score - half, 0), "high": score + 2 * half}

    def _happened(self) -> dict[str, Any] | None:
        if (truth := self.task.truth) is None:
            return None
        rows = labelled(truth)
        predicted = backtest.sought(self.task, self.probabilities)[rows]
        outcomes = backtest.outcomes(self.task, truth[rows])
        found = backtest.scores(self.task, rows, outcomes, predicted, self.tested["usual"])
        return found | {"expected": float(self.expected[rows].mean())}

    def to_json(self) -> dict[str, Any]:
        task, found = self.task, super().to_json()
        assert task.calendar is not None
        question = Forecast(**task.options.forecast)
        at = date_name(task.calendar.values[self.open_rows[0]], task.calendar)
        count, level, skill = len(self.open_rows), self._level(), self._skill()
        adds_up = question.outcome.sign is not None or question.outcome.function in ("count", "sum")
        totals = {"total" if k == "mean" else k: v and v * count for k, v in level.items()}
        estimate = found["estimate"]
        if task.options.numeric:
            estimate = estimate | {
                "mae": skill["score"],
                "low": skill["low"],
                "high": skill["high"],
            }
        else:
            estimate = estimate | {"shares": {NO: 1 - level["mean"], YES: level["mean"]}}
            estimate.pop("share_ranges", None)
            if level["low"] is not None:
                ends = [level["low"], level["high"]]
                estimate["share_ranges"] = {NO: [1 - end for end in ends[::-1]], YES: ends}
        forecast = {
            "question": question.in_words(at),
            "at": at,
            "key": next(iter(task.keys)),
            "entities": count,
            "measure": "mae" if task.options.numeric else "roc_auc",
            "skill": skill,
            "level": level,
            "total": totals if adds_up else None,
            "backtest": self.tested["periods"],
            "bins": self.tested["bins"],
            "happened": self._happened(),
        }
        return found | {"rows": count, "nodes": count, "estimate": estimate, "forecast": forecast}


@dataclass(frozen=True)
class NumberForecast(Forecasted, NumberPrediction):
    pass
