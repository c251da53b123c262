"""The reference of a model of one graph, whose held-out rows were chosen to be like the target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from cp_plugins.analysis.reference import Reference, Trained
from cp_plugins.ensemble.estimate import ALL, FLATTERY, Accuracy
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Role
from cp_plugins.methods.base import Method
from cp_plugins.nn.fitted import Fitted

_SHARPNESS = (0.05, 20.0)
_CONFIDENCE_WEIGHT = 0.75  # against the held-out accuracy, which knows nothing of the rows at hand
# Half of the interval is the length of a vector of errors, which these scale.
_LEAST_ERROR = 0.02
_DEVIATIONS = 1.3  # of the sampling error, which leaves out a tenth at each end
_SHIFT_ERROR = 0.2  # a share of the error rate, for what the held-out rows do not show
_CLEAR_SKILL = 0.5
_PRIOR_ROWS = 30  # that the predicted shares are worth, whatever the skill
_NEVER_CERTAIN = (0.05, 0.95)


@dataclass(frozen=True)
class HeldOut:
    count: float
    """The number of equally weighted labels that would say as much."""
    accuracy: float
    sharpness: float
    """The factor that calibrates the logits."""
    confidence: float
    """The mean probability of the predicted labels, after that."""
    shares: np.ndarray | None = None
    """The held-out rows' classes."""
    skill: float = 1.0
    """The share of those labels' variance that the probabilities explain."""


class ValidatedAccuracy(Fitted):
    """The held-out accuracy, moved by how much less sure the model is of the rows at hand."""

    state: HeldOut

    def fit(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        shares = weights / weights.sum()
        rows = np.arange(len(labels))

        def loss(sharpness: float) -> float:
            return -shares @ log_softmax(sharpness * logits, axis=1)[rows, labels]

        sharpness = float(minimize_scalar(loss, bounds=_SHARPNESS, method="bounded").x)
        p, members = softmax(sharpness * logits, axis=1), np.eye(logits.shape[1])[labels]
        errors = [shares @ ((own - members) ** 2).sum(1) for own in (p, shares @ members)]
        self.state = HeldOut(
            count=float(1 / (shares @ shares)),
            accuracy=float(shares @ (logits.argmax(1) == labels)),
            sharpness=sharpness,
            confidence=float(shares @ p.max(1)),
            shares=shares @ members,
            skill=float(1 - errors[0] / max(errors[1], 1e-9)),
        )

    def forward(self, logits: np.ndarray, labels: np.ndarray) -> tuple[Accuracy, np.ndarray]:
        """Also the rows' expected class shares."""
        held = self.state
        p = softmax(held.sharpness * logits.astype(float), axis=1)
        change = float(p[np.arange(len(p)), labels].mean()) - held.confidence
        estimate = float(np.clip(held.accuracy + _CONFIDENCE_WEIGHT * change, 0, 1))
        rough = np.clip(estimate, *_NEVER_CERTAIN)
        variance = rough * (1 - rough) * (1 / held.count + 1 / len(p))
        errors = [
            _LEAST_ERROR,
            _DEVIATIONS * variance**0.5,
            _SHIFT_ERROR * (1 - estimate),
            FLATTERY / held.count,
            change / 2,
        ]
        half = float(np.linalg.norm(errors))
        estimators = {"validation": held.accuracy, "support": held.confidence + change}
        accuracy = Accuracy(estimate, max(estimate - half, 0), min(estimate + half, 1), estimators)
        return accuracy, self._shares(softmax(logits, axis=1).mean(0))

    def _shares(self, predicted: np.ndarray) -> np.ndarray:
        """Those of the held-out rows, moved only as far as the model has shown skill."""
        held = self.state
        if held.shares is None:
            return predicted
        belief = max(held.skill / _CLEAR_SKILL, _PRIOR_ROWS / (held.count + _PRIOR_ROWS))
        return held.shares + min(belief, 1) * (predicted - held.shares)


class OneGraphReference(Reference):
    def __init__(self, model: Method, features: int, seed: int, exclusive: bool) -> None:
        super().__init__(model, features, seed, exclusive=False)  # which asks for no ensemble
        self.exclusive = exclusive
        self.accuracy = ValidatedAccuracy()

    def fit(self, trained: Trained, logits: Callable[[Graph, Role], np.ndarray]) -> None:
        self._keep_labels(trained)
        if self.exclusive and len(held := trained.folds.first.rows):
            weights = trained.folds.weights[held]
            self.accuracy.fit(trained.held_logits, trained.labels[held], weights)

    def estimate(
        self,
        model: Method,
        encoded: Graph,
        tamed: Graph,
        logits: np.ndarray,
        decided: np.ndarray,
        rows: Any = ALL,
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        if not self.accuracy.fitted or not len(logits[rows]):
            return None, None
        return self.accuracy(logits[rows], decided[rows].argmax(1))
