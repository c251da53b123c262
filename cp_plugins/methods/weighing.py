"""How far each of several sources or models is trusted, without a target label."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from cp_plugins.graph import Graph
from cp_plugins.graph.labels import classes_of, hold_out
from cp_plugins.methods.shares.panel import Panel
from cp_plugins.methods.simple.base import Side
from cp_plugins.methods.simple.logistic import Logistic

_USELESS, _FULL = 0.3, 0.9  # shares of the best one's merit
_FAINT = 0.1  # a best merit below this is chance, and tells no two apart
_CONTRARY = -0.1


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
    merit, doubts = _gate(np.array(skills)), []
    sound = np.flatnonzero(merit).tolist()
    centred = np.array([(opinions[k] - opinions[k].mean(0)).ravel() for k in sound])
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    agreement = (centred @ centred.T - 2 * np.eye(len(sound))).max(1)
    if len(sound) > 2:
        merit[sound] *= _gate(agreement)
    elif len(sound) == 2 and agreement[0] < _CONTRARY:
        doubts.append(
            f"sources {sound[0] + 1} and {sound[1] + 1} contradict each other on the target. Check "
            "that their labels mean the same, or leave one out"
        )
    doubts += [
        f"source {k + 1} was left out: "
        + ("it contradicts the others" if k in sound else "its labels can hardly be learnt")
        for k in np.flatnonzero(merit == 0)
    ]
    weights = merit * np.sqrt(sizes)
    return weights / weights.sum(), doubts


def source_weights(
    sides: Sequence[Side], target: Graph, classes: int, seed: int
) -> tuple[np.ndarray, list[str]]:
    """From a logistic regression on each source."""
    skills, opinions = [], []
    for side in sides:
        panel = Panel({"one": Logistic(degree=False)})
        trial = panel.fit([side], classes, hold_out(side.labels, 0.2, seed), seed)
        skills.append(ranking_skill(trial.scores["one"][trial.rows], side.labels[trial.rows]))
        seen = np.isin(np.arange(classes), side.labels)
        opinions.append(panel.scores(target)["one"] * seen)
    return weigh(skills, opinions, [len(side.rows) for side in sides])
