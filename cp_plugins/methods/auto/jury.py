"""A panel and a pool around any network: a calibrated opinion, and the network's accuracy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cp_plugins.graph import Graph
from cp_plugins.methods.auto.pool import Pool, moved, pull
from cp_plugins.methods.shares.panel import Panel, Trial
from cp_plugins.nn.kept import Kept

_FLOOR, _BASE, _PER_DISTORTION = 0.02, 0.10, 0.12  # the last two are shares of the error rate
_FEW = 150  # held-out labels, with which ATC's threshold earns half of its weight


@dataclass(frozen=True)
class Accuracy:
    """From 0 to 1."""

    estimate: float
    low: float
    high: float
    estimators: dict[str, float]


class Jury(Kept):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, self.pool = panel, Pool()

    def _agreement(
        self, scores: Mapping[str, np.ndarray], labels: np.ndarray, shares: np.ndarray
    ) -> float:
        sharpness = self.pool.kept["sharpness"][1:]
        strength = pull(len(labels))
        votes = [
            (moved(factor * values, shares, strength) + np.log(shares)).argmax(1)
            for factor, values in zip(sharpness, scores.values(), strict=True)
        ]
        return float(np.mean(votes == labels))

    def calibrate(
        self,
        trial: Trial,
        held: np.ndarray,
        pooled: np.ndarray,
        predicted: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        """Note how the ``predicted`` labels of the held-out nodes fared, and what backed them."""
        if not len(held):
            return
        prior, accuracy = self.panel.prior, (predicted == truth).mean()
        support = softmax(pooled[held] + np.log(prior), axis=1)[np.arange(len(held)), predicted]
        scores = {name: values[held] for name, values in trial.scores.items()}
        self.kept = {
            "count": np.array(len(held)),
            "accuracy": np.array(accuracy),
            "threshold": np.array(np.quantile(support, 1 - accuracy)),
            "agreement": np.array(self._agreement(scores, predicted, prior)),
        }

    def accuracy(
        self, graph: Graph, log_p: np.ndarray, labels: np.ndarray, shares: np.ndarray
    ) -> Accuracy | None:
        """Of these labels, given the pool's log probabilities. None if no label was held out.

        Confidence and ATC both trust the pool, which infomax can make too sure. Agreement with
        models that never saw the target cannot be inflated that way, so it caps them.
        """
        if not self.kept:
            return None
        kept, reading = self.kept, self.panel(graph)
        support = np.exp(log_p[np.arange(len(labels)), labels])
        lost = kept["agreement"] - self._agreement(reading.scores, labels, shares)
        found = {
            "support": float(support.mean()),
            "atc": float((support >= kept["threshold"]).mean()),
            "agreement": float(np.clip(kept["accuracy"] - lost, 0, 1)),
        }
        atc = float(kept["count"] / (kept["count"] + _FEW)) / 2
        estimate = min((1 - atc) * found["support"] + atc * found["atc"], found["agreement"])
        estimate = max(estimate, float(shares[labels].mean()))  # what guessing would score
        rough = np.clip(estimate, 0.05, 0.95)
        errors = [
            _FLOOR,
            1.3 * np.sqrt(rough * (1 - rough) * (1 / (kept["count"] + 20) + 1 / len(labels))),
            (1 - estimate) * (_BASE + _PER_DISTORTION * reading.estimate.distortion),
            abs(found["support"] - found["agreement"]) / 4,
            atc * abs(found["support"] - found["atc"]) / 2,
        ]
        half = float(np.linalg.norm(errors))
        return Accuracy(estimate, max(estimate - half, 0), min(estimate + half, 1), found)
