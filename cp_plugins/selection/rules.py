"""Selection rules, for the epoch and for the trial. A higher score is better.

Only ``oracle`` is given target labels. None holds more than a few columns per node.
"""

import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy.special import rel_entr
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from torch import Tensor

from cp_plugins.graph.homophily import mixing
from cp_plugins.graph.labels import FOREIGN, labelled, single
from cp_plugins.nn.information import information
from cp_plugins.nn.regression import logistic_regression
from cp_plugins.selection import Evidence

_ROWS = 3000  # rows that k-means and the domain classifier are fitted on
_GUARD, _CEILING = 8, 0.8


def _subset(count: int) -> np.ndarray:
    """The same random rows at every epoch and in every trial."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_ROWS])


def _rows(h: Tensor, rows: np.ndarray) -> np.ndarray:
    return np.nan_to_num(h[torch.as_tensor(rows, device=h.device)].cpu().numpy())


def source_validation(evidence: Evidence) -> Tensor:
    return evidence.correct().mean()


def last_epoch(evidence: Evidence) -> float:
    return evidence.epoch


def infomax(evidence: Evidence) -> Tensor:
    return information(evidence.of_target(evidence.logits("target")))


def nuclear_norm(evidence: Evidence) -> Tensor:
    """‖P‖_* / √(nodes · classes), which is 1 for certain and evenly spread predictions."""
    p = evidence.of_target(evidence.logits("target")).double().softmax(1).nan_to_num()
    return torch.linalg.eigvalsh(p.T @ p).clamp(min=0).sqrt().sum() / p.numel() ** 0.5


def cluster_agreement(evidence: Evidence) -> float:
    """Adjusted mutual information of predictions and k-means clusters of unit-length embeddings."""
    embedding = evidence.of_target(evidence.embedding("target"))
    rows = _subset(len(embedding))
    points = normalize(_rows(embedding, rows))
    logits = _rows(evidence.of_target(evidence.logits("target")), rows)
    predicted = logits.argmax(1)
    if len(np.unique(predicted)) == 1:  # a collapse can agree perfectly with a single cluster
        return 0.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        k_means = KMeans(min(logits.shape), n_init=2, max_iter=30, random_state=0)
        return float(adjusted_mutual_info_score(predicted, k_means.fit_predict(points)))


def neighbour_information(evidence: Evidence) -> float:
    """The mutual information of the classes predicted for the two ends of a target edge."""
    predicted = evidence.logits("target").argmax(1).cpu().numpy()
    links = evidence.graph("target").links
    if evidence.target_rows is not None:  # the edges that start in the target
        links = links * evidence.target_rows.mask[:, None]
    joint = mixing(links, predicted)
    if not joint.any():
        return 0.0
    joint = joint / joint.sum()
    return float(rel_entr(joint, np.outer(joint.sum(1), joint.sum(0))).sum())


def guarded_agreement(evidence: Evidence) -> float:
    """√``ami``, with three guards against an alignment or a weight decay that is too strong.

    That draws the embeddings into one tight cluster for each class, right or wrong, so ``ami``
    counts only up to a ceiling. It also shows in two things that the model cannot rearrange: the
    target's edges, and the held-out labels, where a point is worth about a tenth of the score.
    """
    clusters = min(max(cluster_agreement(evidence), 0), _CEILING) ** 0.5
    edges = math.exp(neighbour_information(evidence))  # 1 where edges say nothing about classes
    return clusters * edges * float(source_validation(evidence)) ** _GUARD


def weighted_validation(evidence: Evidence) -> float:
    """Validation accuracy, each node weighted by its odds of being a target node.

    A logistic regression on the embeddings gives the odds, which are kept within 1/20 and 20.
    """
    source = evidence.embedding("source")
    target = evidence.of_target(evidence.embedding("target"))
    sides = [_rows(h, _subset(len(h))) for h in (source, target)]
    domains = np.repeat([0, 1], [len(side) for side in sides])
    regression = logistic_regression(0.01, class_weight="balanced", max_iter=30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = make_pipeline(StandardScaler(), regression).fit(np.vstack(sides), domains)
    log_odds = model.decision_function(_rows(source, evidence.held_out.cpu().numpy()))
    weights = np.exp(log_odds.clip(-np.log(20), np.log(20)))
    return float(np.average(evidence.correct().cpu().numpy(), weights=weights))


def ensemble_agreement(probabilities: Iterable[np.ndarray]) -> list[float]:
    """For each trial, the share of target nodes where it predicts as the mean of all trials does.

    ``probabilities`` is gone through twice, so only one trial's need be in memory.
    """
    return _agreement(probabilities, voters=probabilities)


def consensus(probabilities: Sequence[np.ndarray]) -> list[float]:
    """``ensemble_agreement`` where only the better half votes. The best trial comes first."""
    return _agreement(probabilities, voters=probabilities[: math.ceil(len(probabilities) / 2)])


def _agreement(probabilities: Iterable[np.ndarray], voters: Iterable[np.ndarray]) -> list[float]:
    vote = np.argmax(sum(p.astype(np.float64) for p in voters), axis=1)
    return [float((p.argmax(1) == vote).mean()) for p in probabilities]


def oracle(evidence: Evidence, target_labels: Tensor) -> Tensor:
    """Accuracy on the labelled target nodes. A bound for comparison, not a result."""
    scored = labelled(target_labels) | (single(target_labels) == FOREIGN)
    correct = evidence.head.correct(evidence.logits("target"), target_labels)
    return (correct * scored).sum() / scored.sum()
