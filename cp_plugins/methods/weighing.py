"""How far each of several sources or models is trusted, without a target label."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from cp_plugins.candidates.logistic import Logistic
from cp_plugins.ensemble.ensemble import Ensemble
from cp_plugins.ensemble.folds import random_folds
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import classes_of, hold_out

_USELESS = 0.3  # a source with this share of the best one's merit is left out
_FULL = 0.9  # and one with this share has its full weight
_FAINT = 0.1  # a best merit below this is chance, and tells no two apart
_CONTRARY = -0.1  # a correlation of two sources' scores that chance does not give
_HELD_OUT = 0.2


def ranking_skill(scores: np.ndarray, labels: np.ndarray) -> float:
    """2 AUC - 1 on held-out labels, with each class weighted by its size."""
    if len(classes := classes_of(labels)) < 2:
        return 0.0
    return float(
        sum(
            (labels == k).mean() * (2 * roc_auc_score(labels == k, scores[:, k]) - 1)
            for k in classes
        )
    )


def _gate(merits: np.ndarray) -> np.ndarray:
    if merits.max() < _FAINT:
        return np.ones(len(merits))
    return ((merits / merits.max() - _USELESS) / (_FULL - _USELESS)).clip(0, 1)


def weigh(
    skills: Sequence[float], opinions: Sequence[np.ndarray], sizes: Sequence[float]
) -> tuple[np.ndarray, list[str]]:
    """Weights that add up to 1, and warnings. ``opinions`` are each one's scores on one graph.

    One whose labels cannot be learnt has no skill. One whose classes mean something else has, but
    agrees with no other, which takes three to tell.
    """
    merit = _gate(np.array(skills))
    doubts: list[str] = []
    sound = np.flatnonzero(merit).tolist()
    centred = np.array([(opinions[k] - opinions[k].mean(0)).ravel() for k in sound])
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    agreement = (centred @ centred.T - 2 * np.eye(len(sound))).max(1)
    if len(sound) > 2:
        merit[sound] *= _gate(agreement)
    elif len(sound) == 2 and agreement[0] < _CONTRARY:
        first, second = sound[0] + 1, sound[1] + 1
        text = (
            f"sources {first} and {second} contradict each other on the target. Check that their "
            "labels mean the same, or leave one out"
        )
        doubts.append(Finding(text, "sources-contradict", sources=[first, second]))
    for k in np.flatnonzero(merit == 0).tolist():
        cause = "it contradicts the others" if k in sound else "its labels can hardly be learnt"
        text = f"source {k + 1} was left out: {cause}"
        doubts.append(Finding(text, "source-left-out", source=k + 1))
    weights = merit * np.sqrt(sizes)
    return weights / weights.sum(), doubts


def source_weights(
    sides: Sequence[Domain], target: Graph, classes: int, seed: int
) -> tuple[np.ndarray, list[str]]:
    """From a logistic regression on each source."""
    skills, opinions, sizes = [], [], []
    for side in sides:
        source = Domain.of(side.graph, side.codes, weight=side.weight)
        folds = random_folds(source.labels, hold_out(source.labels, _HELD_OUT, seed), seed)
        ensemble = Ensemble({"logistic": Logistic(degree=False)})
        unseen = ensemble.validate([source], classes, folds, seed).unseen["logistic"]
        skills.append(ranking_skill(unseen, source.labels[folds.rows]))
        seen = np.isin(np.arange(classes), source.labels)
        opinions.append(ensemble.of_candidates(Domain.of(target))["logistic"] * seen)
        sizes.append(len(source.training_rows))
    return weigh(skills, opinions, sizes)
