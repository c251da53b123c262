"""Estimates the accuracy of predicted labels, without any true ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cp_plugins.ensemble.offsets import debiasing, reliability
from cp_plugins.nn.fitted import Fitted

ALL = slice(None)
"""For the rows that an estimate is about, if no label is known."""
FEWEST_HELD = 10
"""Held-out labels, without which nothing is estimated."""
FLATTERY = 2
"""Wrong answers that are hidden among the held-out ones, since the model was chosen by them."""
_HALF_ATC = 150  # held-out labels, with which ATC's threshold earns half of its weight
# Half of the interval is the length of a vector of errors, which these scale.
_LEAST_ERROR = 0.02
_DEVIATIONS = 1.3  # of the sampling error, which leaves out a tenth at each end
_EXTRA_LABELS = 20  # so that a handful of held-out labels gives no interval from 0 to 1
_NEVER_CERTAIN = (0.05, 0.95)  # an estimate near 0 or 1 would have no sampling error
_SHIFT_ERROR = 0.10  # a share of the error rate, for the shift that no estimator sees
_DISTORTION_ERROR = 0.12  # and a further share for each unit of the scores' distortion


@dataclass(frozen=True)
class Accuracy:
    """From 0 to 1."""

    estimate: float
    low: float
    high: float
    estimators: dict[str, float]


@dataclass(frozen=True)
class Calibration:
    """How the labels predicted for the held-out source rows fared."""

    count: int
    accuracy: float
    threshold: float
    """ATC's: the share of rows that were at least this sure was the accuracy."""
    agreement: float


def agreement(
    votes: Sequence[np.ndarray], labels: np.ndarray, shares: np.ndarray, rows: Any = ALL
) -> float:
    """How often these calibrated scores, once brought to the shares, give the same labels."""
    if not votes:
        return 1.0
    strength = reliability(len(labels))
    chosen = [(s + debiasing(s, shares, strength) + np.log(shares)).argmax(1) for s in votes]
    return float(np.mean((np.array(chosen) == labels)[:, rows]))


class AccuracyEstimator(Fitted):
    """``support`` is always the ensemble's probability of each predicted label."""

    state: Calibration

    def fit(self, support: np.ndarray, right: np.ndarray, agreed: float) -> None:
        accuracy = right.mean()
        threshold = np.quantile(support, 1 - accuracy)
        self.state = Calibration(len(right), float(accuracy), float(threshold), agreed)

    def forward(
        self, support: np.ndarray, agreed: float, guessing: float, distortion: float
    ) -> Accuracy:
        """Confidence and ATC both trust the ensemble, which infomax can make too sure.

        Agreement with models that never saw the target cannot be inflated that way, so it caps
        them. ``guessing`` is what labels in these shares would score by chance.
        """
        source = self.state
        confidence = float(support.mean())
        atc = float((support >= source.threshold).mean())
        cap = float(np.clip(source.accuracy - (source.agreement - agreed), 0, 1))
        atc_weight = source.count / (source.count + _HALF_ATC) / 2
        estimate = max(min((1 - atc_weight) * confidence + atc_weight * atc, cap), guessing)

        rough = np.clip(estimate, *_NEVER_CERTAIN)
        variance = rough * (1 - rough) * (1 / (source.count + _EXTRA_LABELS) + 1 / len(support))
        errors = [
            _LEAST_ERROR,
            _DEVIATIONS * np.sqrt(variance),
            (1 - estimate) * (_SHIFT_ERROR + _DISTORTION_ERROR * distortion),
            FLATTERY / source.count,
            abs(confidence - cap) / 4,
            atc_weight * abs(confidence - atc) / 2,
        ]
        half = float(np.linalg.norm(errors))
        estimators = {"support": confidence, "atc": atc, "agreement": cap}
        return Accuracy(estimate, max(estimate - half, 0), min(estimate + half, 1), estimators)
