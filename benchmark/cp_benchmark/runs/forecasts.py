"""A forecast as a prediction: the entities that were asked about, the likeliest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cp_benchmark.data.forecasts.wording import NO, YES, Forecast
from cp_benchmark.runs.answers import Amount, answer_of
from cp_benchmark.runs.backtest import BackTest
from cp_benchmark.runs.numbers import NumberPrediction
from cp_benchmark.runs.prediction import Prediction
from cp_benchmark.runs.timeline import date_name
from cp_plugins.graph.labels import labelled

_DEVIATIONS = 2  # of each error that the range of a rate or a total allows for
_UNSEEN = 0.05  # of a score, or of a row's spread: what a few past dates cannot show

Ranged = dict[str, Any]
"""A figure with its ``low`` and ``high``, which are None without a back-test."""


@dataclass(frozen=True)
class Forecasted(Prediction):
    """The two classes below say what differs between a yes or no and an amount."""

    @property
    def bounds(self) -> tuple[float, float]:
        """Of what can be expected of a row."""
        raise NotImplementedError

    def _score_range(self, score: float, error: float) -> tuple[float, float]:
        raise NotImplementedError

    def _revised(self, estimate: dict[str, Any], level: Ranged, skill: Ranged) -> dict[str, Any]:
        """The estimate, with the back-test's figures in the place of the validation's."""
        raise NotImplementedError

    @property
    def tested(self) -> BackTest:
        return self.model.metadata_["backtest"]

    @cached_property
    def answer(self) -> Amount:
        return answer_of(self.task)

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's probability of a yes, or its mean."""
        values = self.answer.sought(self.probabilities)
        if not (bins := self.tested["bins"]):
            return values
        return self.answer.expected(values, bins).clip(*self.bounds)

    @cached_property
    def order(self) -> np.ndarray:
        return self.open_rows[np.argsort(-self.expected[self.open_rows], kind="stable")]

    def names_of(self, entries: Sequence[Sequence[Any]]) -> dict[int, str]:
        keys = self.task.keys.values()
        return {k: " ".join(str(ids[self.order[k]]) for ids in keys) for k, *_ in entries}

    def table(self) -> dict[str, Any]:
        columns = super().table()
        return {name: cells[self.order] for name, cells in columns.items() if name != "known"}

    def _level(self) -> Ranged:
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
        low, high = np.clip([mean - half, mean + half], *self.bounds).tolist()
        return {"mean": mean, "low": low, "high": high}

    def _skill(self) -> Ranged:
        """The ROC-AUC or the error to expect."""
        past = [own["ours"] for own in self.tested["periods"] if own["ours"] is not None]
        if not past:
            return dict.fromkeys(("score", "low", "high"))
        score = float(np.mean(past))
        error = float(np.hypot(_DEVIATIONS * np.std(past), _UNSEEN * score))
        low, high = self._score_range(score, error)
        return {"score": score, "low": low, "high": high}

    def _happened(self) -> dict[str, Any] | None:
        if (truth := self.task.truth) is None:
            return None
        assert self.task.as_before is not None
        rows, answer = labelled(truth), self.answer
        found = answer.scores(
            answer.outcomes(truth[rows]),
            answer.sought(self.probabilities)[rows],
            self.task.as_before[rows],
            self.tested["usual"],
        )
        return found | {"expected": float(self.expected[rows].mean())}

    def to_json(self) -> dict[str, Any]:
        task, found, what = self.task, super().to_json(), self.answer.what
        assert task.calendar is not None
        at = date_name(task.calendar.values[self.open_rows[0]], task.calendar)
        count, level, skill = len(self.open_rows), self._level(), self._skill()
        adds_up = what.sign is not None or what.function in ("count", "sum")
        totals = {"total" if k == "mean" else k: v and v * count for k, v in level.items()}
        forecast = {
            "question": Forecast(**task.options.forecast).in_words(at),
            "at": at,
            "key": next(iter(task.keys)),
            "entities": count,
            "measure": self.answer.measure,
            "skill": skill,
            "level": level,
            "total": totals if adds_up else None,
            "backtest": self.tested["periods"],
            "bins": self.tested["bins"],
            "happened": self._happened(),
        }
        estimate = self._revised(found["estimate"], level, skill)
        return found | {"rows": count, "nodes": count, "estimate": estimate, "forecast": forecast}


@dataclass(frozen=True)
class YesOrNoForecast(Forecasted):
    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    @cached_property
    def positive(self) -> int | None:
        return self.task.classes.index(YES)

    def table(self) -> dict[str, Any]:
        columns = super().table()
        columns[f"p_{NO}"] = columns.pop(f"p_{NO}")  # after the chance of a yes
        return columns

    def _score_range(self, score: float, error: float) -> tuple[float, float]:
        return score - error, min(score + error, 100)

    def _revised(self, estimate: dict[str, Any], level: Ranged, skill: Ranged) -> dict[str, Any]:
        estimate = estimate | {"shares": {NO: 1 - level["mean"], YES: level["mean"]}}
        estimate.pop("share_ranges", None)
        if level["low"] is not None:
            low, high = level["low"], level["high"]
            estimate["share_ranges"] = {NO: [1 - high, 1 - low], YES: [low, high]}
        return estimate


@dataclass(frozen=True)
class NumberForecast(Forecasted, NumberPrediction):
    @property
    def bounds(self) -> tuple[float, float]:
        least = self.model.head_.state["least"]
        return -np.inf if least is None else least, np.inf

    def table(self) -> dict[str, Any]:
        means = [float(f"{value:.7g}") for value in self.expected[self.order]]
        return super().table() | {"mean": np.array(means)}

    def _score_range(self, score: float, error: float) -> tuple[float, float]:
        return max(score - error, 0), score + 2 * error

    def _revised(self, estimate: dict[str, Any], level: Ranged, skill: Ranged) -> dict[str, Any]:
        return estimate | {"mae": skill["score"], "low": skill["low"], "high": skill["high"]}
