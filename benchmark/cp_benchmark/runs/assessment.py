"""What can be said of a model's labels for a graph, in the form that every output has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cp_benchmark.data.drift import Drift
from cp_benchmark.runs import scoring
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.drift import STRANGERS
from cp_plugins.analysis.held_out import skill
from cp_plugins.analysis.sets import Sets
from cp_plugins.graph import Graph
from cp_plugins.methods.auto.pool import SHIFTED

_UPENDED = 0.5  # a shift so large that most labels hinge on it deserves a warning


def class_names(model: GraphAdapter) -> list[str]:
    return model.metadata_.get("classes") or [str(c) for c in model.classes_]


def schema_of(model: GraphAdapter) -> dict[str, Any]:
    return model.metadata_.get("schema", {"kind": "matrix"})


def assess(model: GraphAdapter, graph: Graph, drift: Drift) -> dict[str, Any]:
    """A table's columns are checked by name, so their features are not checked again."""
    found = model.assess(graph, features=schema_of(model)["kind"] == "matrix")
    estimate = found["estimate"]
    estimate["shares"] = dict(zip(class_names(model), estimate["shares"].values(), strict=False))
    # A column that has drifted makes the nodes strange, and is the cause to name.
    doubts = [w for w in found["warnings"] if not (drift.warnings and STRANGERS in w)]
    size, shift = _shift(model, estimate["shares"])
    notes, doubts = ([], doubts + shift) if size > _UPENDED else (shift, doubts)
    return found | {"warnings": drift.warnings + doubts, "notes": notes}


def source_shares(model: GraphAdapter) -> dict[str, float]:
    elder = model.elder
    while elder.elder is not elder:
        elder = elder.elder
    reference = elder.reference()
    shares = reference.kept["shares"].tolist() if reference else []
    return dict(zip(class_names(model), shares, strict=False))


def _shift(model: GraphAdapter, now: dict[str, float]) -> tuple[float, list[str]]:
    then = source_shares(model)
    if (size := sum(abs(now[name] - then[name]) for name in now) / 2) <= SHIFTED:
        return size, []
    name = max(now, key=lambda name: now[name] - then[name])
    return size, [
        f"the class balance has shifted: {name!r} has about {now[name]:.0%} of this graph, against "
        f"{then[name]:.0%} of the source. If you know the shares, train with --shares"
    ]


def held_out(model: GraphAdapter) -> dict[str, Any]:
    """Scores in percent on held-out source labels: of each candidate, and by class."""
    reference = model.reference() if model.recipe().head.exclusive else None
    kept = reference.kept if reference else {}
    models = {
        name: {
            key: value if key == "weight" else 100 * (value or 0) for key, value in scores.items()
        }
        for name, scores in model.history_.held_out.items()
    }
    details = scoring.by_class(
        kept.get("labels"), kept.get("held", np.empty(0)), class_names(model)
    )
    return {"models": models, **details}


def no_better_than_majority(model: GraphAdapter) -> list[str]:
    scores = model.history_.held_out
    if skill(scores) > 0.01:
        return []
    pooled = any(entry["weight"] is not None for entry in scores.values())
    advice = (
        "Its columns and edges may say little about the classes: add columns"
        if pooled
        else "Try cpgda label SOURCE TARGET, which also tries simpler models"
    )
    return [f"on held-out source labels the model does no better than the majority class. {advice}"]


def sets_of(
    model: GraphAdapter, graph: Graph, coverage: float | None, calibration: dict[int, int]
) -> Sets | None:
    """None unless a coverage or calibration labels were given."""
    if coverage is None and not calibration:
        return None
    labels = {node: model.classes_[number] for node, number in calibration.items()}
    return model.predict_sets(graph, 0.9 if coverage is None else coverage, labels or None)


def describe_sets(sets: Sets | None, calibration: Sequence[int] | dict[int, int]) -> dict[str, Any]:
    if sets is None:
        return {}
    size = float(np.asarray(sets).sum(1).mean())
    return {
        "sets": {
            "guaranteed": sets.guaranteed,
            "note": sets.note,
            "mean_size": size,
            "calibration_labels": len(calibration),
        }
    }


def all_warnings(model: GraphAdapter, found: dict[str, Any]) -> list[str]:
    """Those of training, which saw the source too, and then those of the assessment."""
    own = model.history_.warnings
    collapse = any(warning.startswith("collapse") for warning in own)
    others = [w for w in found["warnings"] if not (collapse and w.startswith("collapse"))]
    return own + others + no_better_than_majority(model)
