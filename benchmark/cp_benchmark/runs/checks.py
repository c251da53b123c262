"""Joins the checks of a model's training, of its labels and of a table's columns."""

from typing import Any

from cp_benchmark.data.drift import Drift
from cp_benchmark.runs.metadata import class_names, schema_of, source_shares
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.collapse import COLLAPSE
from cp_plugins.analysis.drift import UNFAMILIAR_ROWS
from cp_plugins.analysis.held_out import skill
from cp_plugins.findings import Finding, codes_of, without_code
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import SHIFTED, share_gap

_UPENDED = 0.5  # a shift so large that most labels hinge on it deserves a warning
_LEAST_SKILL = 0.01


def _balance(model: GraphAdapter, now: dict[str, float]) -> list[Finding]:
    then = source_shares(model)
    if (gap := share_gap([then[name] for name in now], list(now.values()))) <= SHIFTED:
        return []
    name = max(now, key=lambda name: now[name] - then[name])
    text = (
        f"the class balance has shifted: {name!r} has about {now[name]:.0%} of this graph, against "
        f"{then[name]:.0%} of the source. If you know the shares, train with --shares"
    )
    return [Finding(text, "balance-shifted", "warning" if gap > _UPENDED else "note", gap=gap)]


def assess(model: GraphAdapter, graph: Graph, drift: Drift) -> dict[str, Any]:
    """A table's columns are checked by name, so their features are not checked again."""
    found = model.assess(graph, features=schema_of(model)["kind"] == "matrix")
    estimate = found["estimate"]
    estimate["shares"] = dict(zip(class_names(model), estimate["shares"].values(), strict=False))
    doubts = found["warnings"]
    if drift.warnings:  # a column that has drifted makes the rows unfamiliar, and is the cause
        doubts = without_code(doubts, UNFAMILIAR_ROWS)
    findings = [*map(Finding.of, drift.warnings + doubts), *_balance(model, estimate["shares"])]
    return found | {
        "warnings": [finding for finding in findings if finding.severity == "warning"],
        "notes": [finding for finding in findings if finding.severity == "note"],
    }


def no_better_than_majority(model: GraphAdapter) -> list[str]:
    scores = model.history_.held_out
    if skill(scores) > _LEAST_SKILL:
        return []
    advice = (
        "Its columns and edges may say little about the classes: add columns"
        if model.recipe().method.pools
        else "Try cpgda label SOURCE TARGET, which also tries simpler models"
    )
    text = f"on held-out source labels the model does no better than the majority class. {advice}"
    return [Finding(text, "no-skill")]


def all_warnings(model: GraphAdapter, found: dict[str, Any]) -> list[str]:
    """Those of training, which saw the source too, and then those of the assessment."""
    own, others = model.history_.warnings, found["warnings"]
    if COLLAPSE in codes_of(own):
        others = without_code(others, COLLAPSE)
    return own + others + no_better_than_majority(model)
