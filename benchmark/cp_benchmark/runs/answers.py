"""A forecast's two kinds of answer, a yes or no and an amount, and how each is scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import roc_auc_score

from cp_benchmark.data.forecasts.wording import YES, Forecast, What
from cp_benchmark.data.task import Task

Bins = list[list[float]]
"""From the lowest predictions up: their mean, the outcomes' mean, and the number of rows."""


@dataclass(frozen=True)
class Amount:
    """It is predicted by its median, and scored by the mean absolute error."""

    what: What
    measure = "mae"

    def sought(self, probabilities: np.ndarray) -> np.ndarray:
        """One number for each row, from a model's output."""
        return probabilities[:, 0].astype(float)

    def outcomes(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def usual(self, outcomes: np.ndarray) -> float:
        """The best constant."""
        return float(np.median(outcomes))

    def score(self, truth: np.ndarray, predicted: np.ndarray) -> float | None:
        return float(np.abs(predicted - truth).mean())

    def as_before(self, quantities: np.ndarray, usual: float) -> np.ndarray:
        """The prediction that repeats the last window."""
        return np.nan_to_num(self.what.answers(quantities), nan=usual)

    def expected(self, predicted: np.ndarray, bins: Bins) -> np.ndarray:
        """What outcomes came to on average, beside such medians. Most are skewed, so it is more."""
        medians, outcomes, sizes = np.array(bins).T
        outcomes = isotonic_regression(outcomes, sample_weight=sizes)  # which keeps their total
        inside = predicted.clip(medians[0], medians[-1])
        steep = np.clip(outcomes[-1] / medians[-1], 1, 2) if medians[-1] > 0 else 1.0
        beyond = np.where(predicted > inside, steep, 1) * (predicted - inside)
        return np.interp(inside, medians, outcomes) + beyond

    def scores(
        self, truth: np.ndarray, predicted: np.ndarray, before: np.ndarray, usual: float
    ) -> dict[str, Any]:
        """Ours, beside a constant's and the last window's, whose quantities ``before`` has."""
        rivals = {
            "ours": predicted,
            "constant": np.full(len(truth), usual),
            "as_before": self.as_before(before, usual),
        }
        found = {name: self.score(truth, own) for name, own in rivals.items()}
        return {"rows": len(truth), **found, "actual": float(truth.mean())}


@dataclass(frozen=True)
class YesOrNo(Amount):
    """An amount of 0 or 1, which is predicted by its mean, and scored by ROC-AUC."""

    yes: int
    """That class's position."""
    measure = "roc_auc"

    def sought(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, self.yes].astype(float)

    def outcomes(self, labels: np.ndarray) -> np.ndarray:
        return (labels == self.yes).astype(float)

    def usual(self, outcomes: np.ndarray) -> float:
        return float(outcomes.mean())

    def score(self, truth: np.ndarray, predicted: np.ndarray) -> float | None:
        return 100 * float(roc_auc_score(truth, predicted)) if np.ptp(truth) else None

    def as_before(self, quantities: np.ndarray, usual: float) -> np.ndarray:
        """A count orders the rows better than its yes or no, which would be an unfair rival."""
        if self.what.sign not in (">", ">=", "<", "<="):
            return super().as_before(quantities, usual)
        counts = quantities if ">" in self.what.sign else -quantities
        return np.nan_to_num(counts, nan=np.nanmedian([*counts, 0]))

    def expected(self, predicted: np.ndarray, bins: Bins) -> np.ndarray:
        return predicted


def answer_of(task: Task) -> Amount:
    what = Forecast(**task.options.forecast).outcome
    return Amount(what) if what.sign is None else YesOrNo(what, task.classes.index(YES))
