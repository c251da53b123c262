"""The one judgement of whether predictions have collapsed, from their class shares."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.findings import Finding
from cp_plugins.graph.labels import SHIFTED, class_shares, share_gap, single
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import Method

COLLAPSED = 0.95
"""Predictions have collapsed if one class has this share, and clearly more than it should."""
COLLAPSE = "collapse"
"""The code of such a finding."""
_VANISHED = 0.1  # of its share in the source
_LEARNT = 0.5  # of the way from chance to all training labels right
_RARE = 0.02  # a smaller class can vanish by chance


def collapsed(shares: np.ndarray, expected: np.ndarray) -> bool:
    top = shares.argmax()
    return bool(shares[top] >= COLLAPSED and 1 - shares[top] < (1 - expected[top]) / 4)


def _collapse(text: str, predicted: np.ndarray) -> list[str]:
    return [Finding(f"collapse: {text}", COLLAPSE, predicted=predicted.tolist())]


def doubts(
    source: Any, target: Any, labelled: Any = None, aligned: bool = True, remedy: str = ""
) -> list[str]:
    """Warnings from each class's share of the predictions on the two graphs.

    ``labelled`` has the shares of the source's labels; without it, the predictions stand in. The
    advice follows the cause. A model that is blind on the source too has learnt too little, and
    one that fails on the target alone has met a shift.
    """
    source, target = np.asarray(source), np.asarray(target)
    if labelled is None:
        labelled = source if source.max() < 1 else np.full(len(source), 1 / len(source))
    if collapsed(source, labelled) and collapsed(target, labelled):
        weaker = "xi or weight_decay" if aligned else "weight_decay"
        return _collapse(
            "predictions have collapsed to one class on both graphs, so the model has learnt too "
            f"little. Try more epochs, or a lower {weaker}",
            target,
        )
    stronger = remedy or ("a higher xi" if aligned else "an alignment loss")
    advice = f"Compare the graphs with cpgda data. Unless the target really is so, try {stronger}"
    if collapsed(target, labelled):
        cause = "predictions have collapsed to one class on the target alone"
        return _collapse(f"{cause}. {advice}", target)
    if ((source > _RARE) & (target < _VANISHED * source)).any():
        cause = "a class of the source has almost vanished on the target"
        return _collapse(f"{cause}. {advice}", target)
    if aligned and (gap := share_gap(source, target)) > SHIFTED:
        text = (
            f"the predicted class balance differs by {gap:.0%} between the graphs, although "
            "adaptation pulls it together. If the true balance differs, that pull does harm: "
            "compare with align set to none"
        )
        return [Finding(text, "balance-pulled", gap=gap)]
    return []


def _unlearnt(logits: Tensor, labels: Tensor, aligned: bool) -> list[str]:
    """A model that misses its own training labels says nothing about the target."""
    truth = labels[labels >= 0].cpu().numpy()
    right = logits.argmax(1)[labels >= 0].cpu().numpy() == truth
    classes = np.unique(truth)
    recall = np.mean([right[truth == label].mean() for label in classes])
    if (recall - 1 / len(classes)) >= _LEARNT * (1 - 1 / len(classes)):
        return []
    weaker = "xi or weight_decay" if aligned else "weight_decay"
    text = (
        f"collapse: the model has not learnt its own source: it finds {recall:.0%} of a class's "
        f"training labels, on average. Try more epochs, fewer steps, or a lower {weaker}"
    )
    return [Finding(text, COLLAPSE, recall=float(recall))]


@torch.no_grad()
def review(model: Method, step: Step, shares: bool = True) -> list[str]:
    """The doubts about a trained model, followed by its own. Advice may name ``shares``."""
    if step.target is None:
        return []
    target = model.eval().logits(step.target, "target")
    labelled = class_shares(single(step.labels), target.shape[1])
    predicted = class_shares(target.argmax(1), target.shape[1])
    if not model.scores_source:
        found = doubts(labelled, predicted, labelled, aligned=False) if labelled.any() else []
        return found + model.review(target, target)
    expected = model.expected_shares(step.target)
    source = model.logits(step.source, "source") if expected is None or model.reviews else target
    if expected is not None:
        found = doubts(
            expected,
            predicted,
            expected,
            False,
            "stating its --shares" if shares else "more columns",
        )
        return found + model.review(source, target)
    seen = class_shares(source.argmax(1), source.shape[1])
    aligned = hasattr(model, "align") and any(model.align.weights.values())
    found = doubts(seen, predicted, labelled, aligned)
    if found and not collapsed(seen, labelled):
        found = _unlearnt(source, single(step.labels), aligned) or found
    return found + model.review(source, target)
