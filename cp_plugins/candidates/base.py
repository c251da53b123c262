"""The contract of a candidate: a model that an ensemble can validate, weigh and save."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.heads.base import Head
from cp_plugins.nn.fitted import Fitted

ABSENT = -12.0
"""The logit of a class that had no training label."""


class Candidate(Fitted):
    """It is fitted several times, on folds of the labels, so ``fit`` must start afresh.

    What it learns goes in ``state``, and is then saved without pickle. Its spec says which items
    it supports. The features that it gets are standardised, and may be sparse.
    """

    adapts = False
    """Set if it learns from the target's unlabelled rows. It then gets the target even without
    known labels, and has no say in the estimates of class shares and accuracy."""
    several_labels = False
    """Set if it takes a matrix of labels, and gives each one's log odds. If not, it is copied for
    each label."""

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        """The source comes first. Each domain's ``training_rows`` have one class each.

        For numbers, ``classes`` is 1, and the labels and the one logit are on a standard scale.
        """
        raise NotImplementedError

    def score(self, domain: Domain) -> np.ndarray:
        """Logits: a row for each row of the domain's graph, and a column for each class.

        On one graph, the domain has the labels that may be used. Their own rows' logits are not.
        """
        raise NotImplementedError

    def slopes(self, graph: Graph, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """G and W, where G Wᵀ is the slope of Σ seed ∘ logits in the features.

        Without them, an explanation names the candidate and leaves its part unexplained.
        """
        return None


def for_candidates(domain: Domain, head: Head) -> Domain:
    return replace(domain, labels=head.targets(domain.labels))


def by_class(model: Any, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A scikit-learn linear classifier's weights and biases, with a column for every class."""
    weights = np.zeros((model.coef_.shape[1], classes), np.float32)
    bias = np.full(classes, ABSENT)
    bias[model.classes_] = 0
    scored = model.classes_[-len(model.coef_) :]  # of two classes, only the second is
    weights[:, scored] = model.coef_.T
    bias[scored] = model.intercept_
    return weights, bias


class PerLabel(Candidate):
    """A candidate for each column of a matrix of labels. Its logits are each label's log odds."""

    def __init__(self, candidate: Candidate, labels: int) -> None:
        super().__init__()
        self.adapts = candidate.adapts
        self.each: Any = nn.ModuleList(copy.deepcopy(candidate) for _ in range(labels))

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        for label, candidate in enumerate(self.each):
            candidate.fit([_one_label(domain, label) for domain in domains], 2)

    def score(self, domain: Domain) -> np.ndarray:
        logits = (own.score(_one_label(domain, label)) for label, own in enumerate(self.each))
        return np.hstack([np.diff(pair, axis=1) for pair in logits])


def _one_label(domain: Domain, label: int) -> Domain:
    return replace(domain, labels=domain.labels[:, label]) if domain.labelled.any() else domain
