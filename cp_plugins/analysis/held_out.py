"""How a model and its candidates do on held-out source labels, beside the majority class."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

from cp_plugins.heads.base import Head
from cp_plugins.methods.base import HeldOutPredictions

MODEL, MAJORITY = "model", "majority class"


def held_out_scores(
    verdict: HeldOutPredictions, labels: np.ndarray, held: np.ndarray, head: Head
) -> dict[str, dict[str, float | None]]:
    """With several labels, the accuracy is the share of nodes that get all of them right."""
    if not len(held):
        return {}
    answers = {
        MODEL: (None, head.labels_from(verdict.logits)),
        **verdict.candidates,
        MAJORITY: (None, head.majority(labels)[held]),
    }
    return {
        name: {
            "accuracy": float(accuracy_score(labels[held], predicted)),
            "macro_f1": float(f1_score(labels[held], predicted, average="macro", zero_division=0)),
            "weight": weight,
        }
        for name, (weight, predicted) in answers.items()
    }


def skill(scores: dict[str, dict[str, Any]]) -> float:
    """The share of the majority class's errors that the model avoids; a half if unknown."""
    if not scores:
        return 0.5
    floor = scores[MAJORITY]["accuracy"]
    return (scores[MODEL]["accuracy"] - floor) / (1 - floor) if floor < 1 else 0.5
