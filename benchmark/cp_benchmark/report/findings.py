"""A result's findings in tables, for the terminal and the report alike."""

from collections.abc import Callable
from typing import Any

from cp_benchmark.names import MODELS, baseline_name, has_numbers, is_table, quantity
from cp_benchmark.report.blocks import Table
from cp_benchmark.report.verdict import verdict as verdict


def _cell(value: float | None, form: str = ".1f") -> str:
    return "–" if value is None else format(value, form)


def sides(found: dict[str, Any]) -> tuple[str, str]:
    """What the source and the target are called. A table's user knows neither word."""
    return ("Labelled rows", "Rows to label") if is_table(found) else ("Source", "Target")


def held_out_name(found: dict[str, Any]) -> str:
    return "held-out labels" if is_table(found) else "held-out source labels"


def shares(found: dict[str, Any]) -> list[Table]:
    estimate = found.get("estimate") or {}
    header = ["Class", sides(found)[0], "Estimated here"]
    rows = [
        [name, f"{found['source_shares'][name]:.0%}", f"{share:.0%}"]
        for name, share in estimate.get("shares", {}).items()
    ]
    if ranges := estimate.get("share_ranges"):
        header.append("Likely")
        rows = [[*row, "{:.0%} to {:.0%}".format(*ranges[row[0]])] for row in rows]
    return [Table("shares", "Class shares", header, rows)] if rows else []


def sources(found: dict[str, Any]) -> list[Table]:
    rows = [[entry["name"], f"{entry['weight']:.0%}"] for entry in found.get("sources", ())]
    return [Table("sources", "Sources", ["Source", "Share of the training"], rows)] if rows else []


def candidates(found: dict[str, Any]) -> list[Table]:
    held = found.get("held_out") or {}
    models, method = held.get("models", {}), found.get("config", {}).get("method")
    titles: dict[str, str] = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
    cell: Callable[[float | None], str] = _cell
    if has_numbers(found):
        titles, cell = {"mae": "MAE", "r2": "R²"}, quantity
    names = MODELS | {"model": method, "majority class": baseline_name(found)}
    header = ["Model", *titles.values()]
    rows = [
        [names.get(name, name), *(cell(s[key]) for key in titles)] for name, s in models.items()
    ]
    weights = [scores["weight"] for scores in models.values()]
    if any(weight is not None for weight in weights):
        header.append("Share of the vote")
        for row, weight in zip(rows, weights, strict=True):
            row.append("" if weight is None else f"{weight:.0%}")
    count = f"{held['scored']:,} " if held.get("scored") else ""
    return [Table("held-out", f"On {count}{held_out_name(found)}", header, rows)] if rows else []


def importance(found: dict[str, Any]) -> list[Table]:
    rows = [[name, f"{share:.0%}"] for name, share in found.get("importance", {}).items()]
    title = "Columns that matter: at 100%, shuffling that one column scrambles the answers"
    return [Table("importance", title, ["Column", "Importance"], rows)] if rows else []


def by_class(scores: dict[str, Any], name: str, what: str) -> list[Table]:
    rows = [
        [label, f"{row['count']:,}", _cell(row["recall"]), _cell(row["auc"])]
        for label, row in scores.get("per_class", {}).items()
    ]
    header = ["Class", "Labels", "Recall", "AUC"]
    return [Table(name, f"By class, on {scores['scored']:,} {what}", header, rows)] if rows else []


def _references(table: dict[str, Any]) -> list[str]:
    links = [f"{column} → {end}" for column, end in table["links"].items()]
    entities = table.get("entities", {}).items()
    return links + [f"{column} → each {name}" for column, name in entities]


def tables(found: dict[str, Any]) -> list[Table]:
    rows = [
        [
            name,
            f"{own['rows']:,}",
            " + ".join(own["key"]),
            (own["time"] or "none") + (" (its beginning)" if own.get("lasting") else ""),
            ", ".join(_references(own)),
        ]
        for name, own in found.get("database", {}).get("tables", {}).items()
    ]
    header = ["Table", "Rows", "Key", "Time", "Refers to"]
    return [Table("tables", "The tables, as they were understood", header, rows)] if rows else []
