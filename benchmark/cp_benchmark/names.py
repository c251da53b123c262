"""What a result's scores and models are called on the screen. Their stored keys never change."""

from typing import Any

MODELS = {"CP model": "graph network"}


def has_several_labels(found: dict[str, Any]) -> bool:
    return found.get("several_labels", found.get("config", {}).get("head") == "multilabel")


def is_table(found: dict[str, Any]) -> bool:
    """Whether a database's rows were labelled."""
    return found.get("items") == "rows"


def has_numbers(found: dict[str, Any]) -> bool:
    return found.get("label_type") == "number"


def quantity(value: float | None) -> str:
    """Of any size, to four digits."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def baseline_name(found: dict[str, Any]) -> str:
    """Of the model that looks at nothing."""
    return "a constant" if has_numbers(found) else "majority class"


def score_names(found: dict[str, Any]) -> dict[str, str]:
    """With one class for each row, Micro-F1 is the accuracy, and goes by that name."""
    if has_numbers(found):
        return {"mae": "MAE", "rmse": "RMSE", "r2": "R²", "held_out_mae": "Held-out MAE"}
    several = has_several_labels(found)
    return {
        "macro_f1": "Macro-F1",
        "micro_f1": "Micro-F1" if several else "Accuracy",
        "average_precision": "Average precision",
        "source_validation": "Held-out F1" if several else "Held-out accuracy",
        "confidence": "Confidence",
    }
