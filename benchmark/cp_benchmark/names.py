"""What a result's scores and models are called on the screen. Their stored keys never change."""

from typing import Any

MODELS = {"CP model": "graph network"}


def has_several_labels(found: dict[str, Any]) -> bool:
    return found.get("several_labels", found.get("config", {}).get("head") == "multilabel")


def score_names(found: dict[str, Any]) -> dict[str, str]:
    """With one class for each row, Micro-F1 is the accuracy, and goes by that name."""
    several = has_several_labels(found)
    return {
        "macro_f1": "Macro-F1",
        "micro_f1": "Micro-F1" if several else "Accuracy",
        "average_precision": "Average precision",
        "source_validation": "Held-out F1" if several else "Held-out accuracy",
        "confidence": "Confidence",
    }
