"""How a model and its candidates do on held-out source labels, beside the majority class."""

from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from cp_plugins.methods.base import Verdict

MODEL, MAJORITY = "model", "majority class"


def held_out_scores(
    verdict: Verdict, labels: np.ndarray, held: np.ndarray
) -> dict[str, dict[str, float | None]]:
    if not len(held):
        return {}
    majority = np.full(len(held), np.bincount(labels[labels >= 0]).argmax())
    answers = {
        MODEL: (None, verdict.logits.argmax(1)),
        **verdict.candidates,
        MAJORITY: (None, majority),
    }
    return {
        name: {
            "accuracy": float((predicted == labels[held]).mean()),
            "macro_f1": float(f1_score(labels[held], predicted, average="macro")),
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
