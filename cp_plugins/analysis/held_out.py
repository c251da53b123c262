"""How a model and its candidates do on held-out source labels, beside the majority class."""

from typing import Any

import numpy as np

from cp_plugins.heads.base import Head
from cp_plugins.methods.base import HeldOutPredictions

MODEL, MAJORITY = "model", "majority class"


def held_out_scores(
    found: HeldOutPredictions, labels: np.ndarray, held: np.ndarray, head: Head
) -> dict[str, dict[str, float | None]]:
    if not len(held):
        return {}
    answers = {
        MODEL: (None, head.labels_from(found.logits)),
        **found.candidates,
        MAJORITY: (None, head.majority(labels)[held]),
    }
    return {
        name: head.validation_scores(labels[held], predicted) | {"weight": weight}
        for name, (weight, predicted) in answers.items()
    }


def skill(scores: dict[str, dict[str, Any]]) -> float:
    """The share of the majority class's errors that the model avoids; a half if unknown."""
    if not scores:
        return 0.5
    if "mae" in scores[MODEL]:
        return 1 - scores[MODEL]["mae"] / (scores[MAJORITY]["mae"] or 1)
    floor = scores[MAJORITY]["accuracy"]
    return (scores[MODEL]["accuracy"] - floor) / (1 - floor) if floor < 1 else 0.5
