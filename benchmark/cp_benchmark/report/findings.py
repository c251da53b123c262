"""A result's findings in words and tables, for the terminal and the report alike."""

from typing import Any

from cp_benchmark.report.blocks import Table
from cp_plugins.graph.labels import SHIFTED, share_gap


def _cell(value: float | None, form: str = ".1f") -> str:
    return "–" if value is None else format(value, form)


def verdict(found: dict[str, Any]) -> list[str]:
    lines, estimate = [], found.get("estimate") or {}
    if estimate.get("accuracy") is not None:
        lines.append(
            f"Estimated accuracy: {estimate['accuracy']:.0f}%, likely between "
            f"{estimate['low']:.0f}% and {estimate['high']:.0f}%."
        )
    elif estimate.get("shares"):
        lines.append("Accuracy cannot be estimated, since no source label was held out.")
    then, now = found.get("source_shares", {}), estimate.get("shares", {})
    if share_gap([then[name] for name in now], list(now.values())) > SHIFTED:
        lines.append("The class balance seems to have shifted from the source's.")
    if found.get("scored"):
        own = "pairs" if found.get("items") == "pairs" else "of the graph's own labels"
        lines.append(
            f"Scored on {found['scored']:,} {own}: Macro-F1 "
            f"{found['macro_f1']:.2f}, Micro-F1 {found['micro_f1']:.2f}."
        )
    if found.get("average_precision") is not None:
        hidden = " hidden edges against as many random pairs" * (found["items"] == "pairs")
        lines.append(
            f"Ranking{hidden}: ROC-AUC {found['roc_auc']:.2f}, average precision "
            f"{found['average_precision']:.2f}."
        )
    if before := found.get("unadapted"):
        lines.append(
            f"Before adaptation: Macro-F1 {before['macro_f1']:.2f}, "
            f"Micro-F1 {before['micro_f1']:.2f}."
        )
    if found.get("known"):
        lines.append(
            f"KNOWN LABELS: {found['known']:,} were used, and are left out of every score."
        )
    if sets := found.get("sets"):
        lines.append(f"With {sets['mean_size']:.2f} classes on average, {sets['note']}.")
    return lines


def shares(found: dict[str, Any]) -> list[Table]:
    estimated = (found.get("estimate") or {}).get("shares", {})
    rows = [
        [name, f"{found['source_shares'][name]:.0%}", f"{p:.0%}"] for name, p in estimated.items()
    ]
    return (
        [Table("shares", "Class shares", ["Class", "Source", "Estimated here"], rows)]
        if rows
        else []
    )


def sources(found: dict[str, Any]) -> list[Table]:
    rows = [[entry["name"], f"{entry['weight']:.0%}"] for entry in found.get("sources", ())]
    return [Table("sources", "Sources", ["Source", "Weight"], rows)] if rows else []


def candidates(found: dict[str, Any]) -> list[Table]:
    held = found.get("held_out") or {}
    models, method = held.get("models", {}), found.get("config", {}).get("method")
    weighted = any(scores["weight"] is not None for scores in models.values())
    rows = [
        [
            method if name == "model" else name,
            _cell(s["accuracy"]),
            _cell(s["macro_f1"]),
            *["" if s["weight"] is None else f"{s['weight']:.0%}"] * weighted,
        ]
        for name, s in models.items()
    ]
    header = ["Model", "Accuracy", "Macro-F1", *["Weight"] * weighted]
    count = f"{held['scored']:,} " if held.get("scored") else ""
    return [Table("held-out", f"On {count}held-out source labels", header, rows)] if rows else []


def by_class(scores: dict[str, Any], name: str, what: str) -> list[Table]:
    rows = [
        [label, f"{row['count']:,}", _cell(row["recall"]), _cell(row["auc"])]
        for label, row in scores.get("per_class", {}).items()
    ]
    header = ["Class", "Labels", "Recall", "AUC"]
    return [Table(name, f"By class, on {scores['scored']:,} {what}", header, rows)] if rows else []
