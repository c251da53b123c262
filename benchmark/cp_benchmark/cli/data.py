"""``cpgda data``."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.cli.choices import read_options
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.describe import describe, shift
from cp_benchmark.data.readers import load
from cp_benchmark.data.tables.layout import as_toml
from cp_benchmark.data.tables.links import AMBIGUOUS
from cp_benchmark.data.task import following, unjoined_error
from cp_benchmark.report import findings
from cp_benchmark.runs import outputs
from cp_plugins import storage
from cp_plugins.errors import ConfigError, listed
from cp_plugins.findings import Finding
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD

_OF_ROWS = ("classes", "class_counts", "numeric_label", "unlabelled", "empty_cells")
"""The facts that hold for a database's labelled table, which has no edges of its own."""
_NOTES = 5
_SHIFTS = {
    "features": "gap between the means, over the spread",
    "degrees": "Kolmogorov-Smirnov statistic, 0 to 1",
    "class_balance": "total variation, 0 to 1",
}


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_cell(entry)}" for name, entry in value.items()) or "–"
    if isinstance(value, list):
        return listed(value) or "–"
    return display.number(value, 0 if isinstance(value, int) else 4)


def _show_notes(notes: list[str]) -> None:
    """The doubts first, and no more than fit on a screen."""
    doubts = [note for note in notes if Finding.of(note).code == AMBIGUOUS]
    others = [note for note in notes if note not in doubts]
    display.notices("doubt", doubts[:_NOTES])
    display.notices("note", others[:_NOTES])
    if more := len(doubts[_NOTES:] + others[_NOTES:]):
        display.notices("note", [f"--json has {more:,} more"])


def _show_tables(args: Namespace, dataset: Dataset) -> dict[str, Any]:
    database = dataset.database
    assert database is not None
    found = database.described()
    for table in findings.tables({"database": found}):
        display.table(table.title, table.header, table.rows)
    _show_notes(dataset.notes)
    if args.write_schema:
        outputs.check_writable([args.write_schema], args.overwrite)
        storage.write_text(args.write_schema, as_toml(database.layout))
        display.say(f"Wrote {args.write_schema}. Correct it, and pass it with --schema")
    elif database.unjoined:
        raise unjoined_error(database.labelled.name, database.unjoined)
    return {"name": dataset.name, "database": found, "notes": dataset.notes}


def main(args: Namespace) -> dict[str, Any]:
    options, registry = read_options(args), make_registry(args.plugin)
    options = replace(options, items=registry.get("head", args.head or DEFAULT_HEAD).items)
    options = replace(options, label_type=args.label_type or "auto")
    datasets = [load(args.graph, options, registry)]
    if database := datasets[0].database:
        found = _show_tables(args, datasets[0])
        if database.main is None:
            return found
    elif args.write_schema:
        raise ConfigError(f"--write-schema is for several tables, and {args.graph} is a graph")
    if args.other:
        datasets.append(load(args.other, following(options, datasets[0]), registry))
    facts = [describe(dataset) for dataset in datasets]
    keys = [key for key in facts[0] if key not in ("name", "notes", "database")]
    if database:
        keys = [key for key in keys if key in _OF_ROWS]
    rows = [[key.replace("_", " "), *(_cell(fact.get(key)) for fact in facts)] for key in keys]
    display.table("What was read", ["", *(fact["name"] for fact in facts)], rows)
    unsaid = facts[1:] if database else facts
    display.notices("note", (f"{own['name']}: {note}" for own in unsaid for note in own["notes"]))
    if not args.other:
        return facts[0]
    gaps = shift(*datasets)
    rows = [[key.replace("_", " "), _cell(gaps[key]), how] for key, how in _SHIFTS.items()]
    display.table("Shift", ["In", "Size", "Measure"], rows)
    display.notices("note", gaps["notes"])
    return {"graphs": facts, "shift": gaps}
