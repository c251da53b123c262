"""Asks each column's kind how a table differs from the source's, whose summaries the schema has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.columns import kind_of
from cp_benchmark.data.columns.base import Cells
from cp_benchmark.data.columns.comparing import about
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.schema import Schema, is_derived
from cp_plugins.analysis.drift import FEWEST
from cp_plugins.findings import UNLIKE_TARGET, Finding

_SHOWN = 6  # columns that the report draws
_WARNED = 5  # columns that get a warning each, so that the others can still be read
_EMPTIED = 0.4  # a rise in the share of blank cells that no ordinary shift gives


@dataclass
class Drift:
    warnings: list[str] = field(default_factory=list)
    moved: list[dict[str, Any]] = field(default_factory=list)
    """The columns that moved most, with both graphs' shares in each of a few bins."""


def summarised(schema: Schema, source: Dataset) -> Schema:
    fields = []
    for column in schema.get("fields", []):
        cells = Cells(source, column["name"], [])
        summary = kind_of(column, source.kinds).summarise(column, cells)
        fields.append(column | {"summary": {"blank": float(cells.blank.mean()), **summary}})
    return schema | ({"fields": fields} if fields else {})


def emptied(name: str, share: float, before: float) -> str:
    text = (
        f"column {name!r} is blank in {share:.0%} of the rows, against {before:.0%} in the source. "
        f"Fill it in, or train again with --ignore {name}"
    )
    return Finding(text, "column-blank", column=name, source=float(before), here=float(share))


def _unlike_target(dataset: Dataset, schema: Schema) -> list[str]:
    found: list[str] = []
    for column in schema.get("fields", []):
        cells = Cells(dataset, column["name"], [])
        if "frozen" in column and (
            how := kind_of(column, dataset.kinds).unlike_target(column, cells)
        ):
            text = f"{how}. To measure it on this graph instead, pass --adapt"
            found.append(about(column, text, UNLIKE_TARGET))
    return found


def check(dataset: Dataset, schema: Schema) -> Drift:
    """The columns of edges, or of whole graphs, are checked as the nodes' are."""
    drift = _check_table(dataset, schema)
    if "items" in schema:
        own = _check_table(dataset.rows, {"kind": "table", **schema["items"]})
        drift = Drift(drift.warnings + own.warnings, drift.moved + own.moved)
    drift.moved = sorted(drift.moved, key=lambda entry: -entry["size"])[:_SHOWN]
    if more := len(drift.warnings[_WARNED:]):
        text = f"{more:,} more columns have drifted in such ways"
        drift.warnings[_WARNED:] = [Finding(text, "more-columns", count=more)]
    return drift


def against(sources: Sequence[Dataset], target: Dataset, schema: Schema) -> Drift:
    """``check``, and the columns that are left out since the target has no value in them."""
    drift = check(target, schema)
    for name, column in (target.columns or {}).items():
        before = np.mean([pd.isna((own.columns or {}).get(name, column)).mean() for own in sources])
        if pd.isna(column).all() and before < 1 and not is_derived({"name": name}):
            drift.warnings.append(emptied(name, 1, float(before)))
    return drift


def _check_table(dataset: Dataset, schema: Schema) -> Drift:
    drift = Drift(_unlike_target(dataset, schema))
    if schema["kind"] == "degree" and not schema.get("one_graph"):
        text = (
            "the graphs have no features, so the labels and their estimated accuracy assume that a "
            "degree means the same in both. Add columns if you can"
        )
        advice = "Check a few labels with cpgda ask"
        drift.warnings.append(Finding(text, "no-features").advising(advice, "known"))
    for column in schema.get("fields", []):
        if (summary := column.get("summary")) is None or dataset.graph.num_nodes < FEWEST:
            continue
        name = column["name"]
        cells = Cells(dataset, name, [])
        expected = column.get("shifts") or is_derived(column)
        if expected and cells.blank.all():
            continue
        if not expected and (cells.blank.all() or cells.blank.mean() - summary["blank"] > _EMPTIED):
            drift.warnings.append(emptied(name, cells.blank.mean(), summary["blank"]))
        elif comparison := kind_of(column, dataset.kinds).compare(column, cells):
            warning, bins, then, now = comparison
            if warning and not expected:
                drift.warnings.append(Finding.of(warning))
            size = np.abs(np.subtract(then, now)).sum() / (sum(then) + sum(now) or 1)
            drift.moved.append(
                {"column": name, "size": float(size), "bins": bins, "source": then, "target": now}
            )
    return drift
