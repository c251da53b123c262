"""Final scores. Apart from the oracle rule, this is the only use of target labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from cp_benchmark.data.task import Task
from cp_plugins.analysis.collapse import collapsed
from cp_plugins.graph.labels import class_shares, labelled, single
from cp_plugins.graph.large import in_threads
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.base import f1_scores
from cp_plugins.heads.labels.numbers import errors
from cp_plugins.registry.specs import MetricSpec

METRICS = ("macro_f1", "micro_f1")


def f1(truth: np.ndarray | None, predicted: np.ndarray) -> dict[str, Any]:
    """Macro- and Micro-F1 in percent over the labelled nodes; None without labels."""
    if truth is None:
        return dict.fromkeys(METRICS)
    return f1_scores(truth[labelled(truth)], predicted[labelled(truth)])


def metrics(head: Head, truth: np.ndarray | None, probabilities: np.ndarray) -> dict[str, Any]:
    """The head's own, in the same way."""
    if truth is None:
        return dict.fromkeys(head.reported)
    return head.metrics(truth[labelled(truth)], probabilities[labelled(truth)])


def measured(spec: MetricSpec, task: Task, probabilities: np.ndarray) -> float | None:
    """A registered metric, in the same way."""
    if task.truth is None:
        return None
    rows = labelled(task.truth)
    sets = {"label_sets": None if task.truth_sets is None else task.truth_sets[rows]}
    value = spec.build(task.truth[rows], probabilities[rows], offered=sets)
    return None if value is None else float(value)


def majority(truth: np.ndarray | None) -> dict[str, Any] | None:
    """The scores of always predicting the target's largest class."""
    if truth is None:
        return None
    if truth.ndim > 1:
        commonest = np.arange(truth.shape[1]) == (truth > 0).sum(0).argmax()
        return f1(truth, np.tile(commonest.astype(int), (len(truth), 1)))
    return f1(truth, Head().majority(truth))


def constant(truth: np.ndarray | None, value: float) -> dict[str, Any] | None:
    """The errors of always predicting this number."""
    return None if truth is None else errors(truth[labelled(truth)], np.array(value))


def confusion(truth: np.ndarray | None, predicted: np.ndarray, classes: int) -> list | None:
    if truth is None or truth.ndim > 1:
        return None
    labels = np.arange(max(classes, truth.max() + 1))
    return confusion_matrix(truth[truth >= 0], predicted[truth >= 0], labels=labels).tolist()


def balance(y: np.ndarray, classes: int) -> np.ndarray:
    return class_shares(single(y), classes)


def diagnose(
    probabilities: np.ndarray, labels: np.ndarray, source_balance: np.ndarray
) -> dict[str, Any]:
    """What can be said about predictions without labels."""
    shares = balance(labels, len(source_balance))
    return {
        "class_balance": shares.round(4).tolist(),
        "confidence": float(probabilities.max(1).mean()),
        "collapsed": collapsed(shares, source_balance),
    }


def summarise(values: Sequence[float | None]) -> tuple[Any, Any]:
    """The mean and the sample standard deviation, which is 0 for one value."""
    known = [value for value in values if value is not None]
    if not known:
        return None, None
    return float(np.mean(known)), float(np.std(known, ddof=1)) if len(known) > 1 else 0.0


def by_class(
    truth: np.ndarray | None, probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """The number of scored labels; each class's count, recall and AUC; and the mean AUC."""
    if truth is None or not len(truth):
        return {"scored": 0, "roc_auc": None, "per_class": {}}
    truth, p, labels = (own[labelled(truth)] for own in (truth, probabilities, labels))
    found = labels > 0 if truth.ndim > 1 else labels[:, None] == np.arange(p.shape[1])

    def of_class(number: int) -> dict[str, Any]:
        members = truth[:, number] > 0 if truth.ndim > 1 else truth == number
        mixed = members.any() and not members.all()
        return {
            "count": int(members.sum()),
            "recall": 100 * float(found[members, number].mean()) if members.any() else None,
            "auc": 100 * float(roc_auc_score(members, p[:, number])) if mixed else None,
        }

    rows = dict(zip(classes, in_threads(of_class, range(len(classes))), strict=True))
    return {
        "scored": len(truth),
        "roc_auc": summarise([row["auc"] for row in rows.values()])[0],
        "per_class": rows,
    }


def calibration_error(truth: np.ndarray, probabilities: np.ndarray, bins: int = 10) -> float:
    """The gap between confidence and accuracy in equal bins of confidence, weighted by size."""
    truth, p = truth[truth >= 0], probabilities[truth >= 0]
    places = np.minimum(p.max(1) * bins, bins - 1).astype(int)
    return 100 * float(
        np.abs(np.bincount(places, p.max(1) - (p.argmax(1) == truth))).sum() / len(p)
    )
