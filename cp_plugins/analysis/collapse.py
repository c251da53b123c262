"""The one judgement of whether predictions have collapsed, from their class shares."""

from typing import Any

import numpy as np
import torch

from cp_plugins.graph.labels import class_shares, single
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import Method

COLLAPSED = 0.95
"""Predictions have collapsed if one class has this share, and clearly more than it should."""
_VANISHED, _SHIFTED, _RARE = 0.1, 0.15, 0.02


def collapsed(shares: np.ndarray, expected: np.ndarray) -> bool:
    top = shares.argmax()
    return bool(shares[top] >= COLLAPSED and 1 - shares[top] < (1 - expected[top]) / 4)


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
        return [
            "collapse: predictions have collapsed to one class on both graphs, so the model has "
            f"learnt too little. Try more epochs, or a lower {weaker}"
        ]
    stronger = remedy or ("a higher xi" if aligned else "an alignment loss")
    advice = f"Compare the graphs with cpgda data. Unless the target really is so, try {stronger}"
    if collapsed(target, labelled):
        return [f"collapse: predictions have collapsed to one class on the target alone. {advice}"]
    if ((source > _RARE) & (target < _VANISHED * source)).any():
        return [f"collapse: a class of the source has almost vanished on the target. {advice}"]
    if aligned and (gap := np.abs(source - target).sum() / 2) > _SHIFTED:
        return [
            f"the predicted class balance differs by {gap:.0%} between the graphs, although "
            "adaptation pulls it together. If the true balance differs, that pull does harm: "
            "compare with align set to none"
        ]
    return []


@torch.no_grad()
def review(model: Method, step: Step) -> list[str]:
    """The doubts about a trained model, followed by its own."""
    if step.target is None:
        return []
    target = model.eval().logits(step.target, "target")
    labelled, predicted = (
        class_shares(y, target.shape[1]) for y in (single(step.labels), target.argmax(1))
    )
    if not model.scores_source:
        found = doubts(labelled, predicted, labelled, aligned=False) if labelled.any() else []
        return found + model.review(target, target)
    expected, reviews = model.expected_shares(step.target), type(model).review is not Method.review
    source = model.logits(step.source, "source") if expected is None or reviews else target
    if expected is not None:
        found = doubts(expected, predicted, expected, False, "stating its --shares")
        return found + model.review(source, target)
    seen = class_shares(source.argmax(1), source.shape[1])
    aligned = hasattr(model, "align") and any(model.align.weights.values())
    return doubts(seen, predicted, labelled, aligned) + model.review(source, target)
