"""Joins the checks of a model's training, of its labels and of a table's columns."""

from typing import Any

from cp_benchmark.data.drift import Drift
from cp_benchmark.data.task import Task
from cp_benchmark.runs import ranking
from cp_benchmark.runs.metadata import class_names, schema_of, source_shares
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.collapse import COLLAPSE
from cp_plugins.analysis.columns import REVERSED, UNRELATED
from cp_plugins.analysis.held_out import skill
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE
from cp_plugins.errors import ConfigError
from cp_plugins.findings import Finding, codes_of, without_code
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import SHIFTED, share_gap
from cp_plugins.registry.items import ITEM_KINDS

_UPENDED = 0.5  # a shift so large that most labels hinge on it deserves a warning
_LEAST_SKILL = 0.01


def _balance(model: GraphAdapter, now: dict[str, float]) -> list[Finding]:
    then = source_shares(model)
    if (gap := share_gap([then[name] for name in now], list(now.values()))) <= SHIFTED:
        return []
    name = max(now, key=lambda name: now[name] - then[name])
    text = (
        f"the class balance has shifted: {name!r} has about {now[name]:.0%} of this graph, against "
        f"{then[name]:.0%} of the source"
    )
    finding = Finding(text, "balance-shifted", "warning" if gap > _UPENDED else "note", gap=gap)
    recipe = model.recipe()
    if "shares" in recipe.declared and recipe.shares in (SOURCE, ESTIMATE):
        finding = finding.advising("If you know the shares, train with --shares", "shares")
    return [finding.within(recipe.head.kind.offered)]


def _is_expected(finding: Finding, shifting: set[str]) -> bool:
    """The column that the target was chosen by differs there, of course."""
    return finding.code in (UNRELATED, REVERSED) and bool(shifting & {*finding.values["columns"]})


def assess(model: GraphAdapter, graph: Graph, drift: Drift, rows: Any = None) -> dict[str, Any]:
    """A table's columns are checked by name, so their features are not checked again."""
    found = model.assess(graph, schema_of(model)["kind"] == "matrix", drift.warnings, rows)
    shifting = {field["name"] for field in schema_of(model).get("fields", []) if "shifts" in field}
    for kind in ("warnings", "notes"):
        found[kind] = [finding for finding in found[kind] if not _is_expected(finding, shifting)]
    estimate = found["estimate"]
    if "shares" not in estimate:
        return found
    for key in estimate.keys() & {"shares", "share_ranges"}:
        estimate[key] = dict(zip(class_names(model), estimate[key].values(), strict=False))
    for finding in _balance(model, estimate["shares"]):
        found[f"{finding.severity}s"].append(finding)
    return found


def no_better_than_majority(model: GraphAdapter) -> list[str]:
    scores = model.history_.held_out
    if skill(scores) > _LEAST_SKILL:
        return []
    advice = (
        "Its columns and edges may say little about the labels: add columns"
        if model.recipe().method.pools
        else "Try cpgda label, which also tries simpler models"
    )
    rival = "a constant" if model.recipe().head.numeric else "the majority class"
    text = f"on held-out source labels the model does no better than {rival}. {advice}"
    return [Finding(text, "no-skill")]


def all_warnings(model: GraphAdapter, found: dict[str, Any]) -> list[str]:
    """Those of training, which saw the source too, and then those of the assessment."""
    own, others = model.history_.warnings, found["warnings"]
    if COLLAPSE in codes_of(own):
        others = without_code(others, COLLAPSE)
    return own + others + no_better_than_majority(model)


def refuse_ranking(task: Task) -> None:
    """Before any training: a ``positive`` class or a ``budget`` that could not be used."""
    options = task.options
    if options.positive is None and not options.budget:
        return
    if options.numeric or not ITEM_KINDS[options.items].takes_classes:
        raise ConfigError("--positive and --budget need one class for each node, edge or graph")
    ranking.sought(task.classes, dict.fromkeys(task.classes, 1.0), options.positive, options.budget)
