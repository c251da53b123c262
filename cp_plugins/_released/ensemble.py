"""``Panel``, ``Pool`` and ``Jury``, which are now the parts of ``Ensemble``."""

# mypy: disable-error-code="override, arg-type"

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from cp_plugins._released.formats import CANDIDATE_NAMES
from cp_plugins._released.learners import Logistic, Side, Trees
from cp_plugins.ensemble.decision import inverse_temperature, tilted, tilts
from cp_plugins.ensemble.ensemble import Ensemble, SharePolicy
from cp_plugins.ensemble.estimate import Accuracy, AccuracyEstimator
from cp_plugins.ensemble.offsets import debiasing, reliability
from cp_plugins.ensemble.stack import ClassStack
from cp_plugins.ensemble.validation import ClassCandidates, Opinions, Tick, Validation
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.nn.latest import Latest


def pull(nodes: int) -> float:
    return reliability(nodes)


def moved(scores: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    return scores + debiasing(scores, shares, strength)


def decide(log_p: np.ndarray) -> np.ndarray:
    return tilted(log_p, tilts(log_p))


def tempered(log_p: np.ndarray, accuracy: float) -> np.ndarray:
    return log_softmax(inverse_temperature(log_p, accuracy) * log_p, axis=1)


def learners(seed: int, trees: bool = True) -> dict[str, Any]:
    linear = {
        "no edges": Logistic(neighbours=False, degree=False),
        "logistic": Logistic(degree=False),
    }
    return linear | ({"trees": Trees(seed=seed)} if trees else {})


def renamed(models: Mapping[str, Any]) -> dict[str, Any]:
    return {CANDIDATE_NAMES.get(name, name): model for name, model in models.items()}


class Panel(ClassCandidates):
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            state | {"every_label": True, "_latest": Latest(), "_scores": Latest()}
        )

    def fit(
        self,
        sides: Sequence[Side],
        classes: int,
        held_out: np.ndarray,
        seed: int,
        tick: Tick = lambda done, total: None,
    ) -> Validation:
        return super().fit(sides, classes, held_out, seed, tick)

    def scores(self, graph: Any) -> dict[str, np.ndarray]:
        return super().scores(Domain.of(graph.plainest) if isinstance(graph, Graph) else graph)

    def forward(self, graph: Graph) -> Opinions:
        return self.opinions(Domain.of(graph.plainest))


class Pool(ClassStack):
    without: frozenset[str] = frozenset()

    def fit(
        self,
        trial: Validation,
        network: np.ndarray,
        graph: Graph,
        labels: np.ndarray,
        held_out: np.ndarray,
        prior: np.ndarray,
        trust: float,
    ) -> np.ndarray:
        return super().fit(trial, network, Domain.of(graph, labels), held_out, prior, trust)

    def forward(
        self,
        network: np.ndarray,
        panel: Mapping[str, np.ndarray],
        graph: Graph,
        shares: np.ndarray,
        move: float,
    ) -> np.ndarray:
        strength = move * reliability(graph.num_nodes)
        return self.posterior(network, panel, graph, shares, strength=strength)[0]


class Jury(AccuracyEstimator):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel = panel
        self.pool = Pool()

    def upgraded(self, policy: SharePolicy | None = None) -> Ensemble:
        """An ensemble with the same candidates and state."""
        ensemble = Ensemble(renamed(self.panel.models), policy=policy)
        ensemble.candidates.restore(self.panel.arrays())
        ensemble.stack.restore(self.pool.arrays())
        ensemble.accuracy.restore(self.arrays())
        return ensemble

    def calibrate(
        self,
        trial: Validation,
        held: np.ndarray,
        pooled: np.ndarray,
        predicted: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        ensemble = self.upgraded()
        scores = renamed({name: values[held] for name, values in trial.scores.items()})
        ensemble.calibrate(scores, pooled[held] + np.log(self.panel.prior), predicted, truth)
        self.restore(ensemble.accuracy.arrays())

    def accuracy(
        self, graph: Graph, log_p: np.ndarray, labels: np.ndarray, shares: np.ndarray
    ) -> Accuracy | None:
        return self.upgraded().estimate(Domain.of(graph.plainest), log_p, labels, shares)
