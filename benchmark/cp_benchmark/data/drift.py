"""Checks a table's columns against summaries of the source's, which the schema holds."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from cp_benchmark.data.columns import kind_of
from cp_benchmark.data.columns.base import Cells, Field
from cp_benchmark.data.columns.numbers import filled
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.schema import Schema
from cp_plugins.analysis.drift import FEWEST, LEVELS, in_other_units

_SHOWN, _BARS, _WARNED = 6, 8, 5
_EMPTIED, _COMMON = 0.4, 0.05


@dataclass
class Drift:
    warnings: list[str] = field(default_factory=list)
    moved: list[dict[str, Any]] = field(default_factory=list)
    """The columns that moved most, with both graphs' shares in each of a few bins."""


def _plain(number: float) -> str:
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.4g}"


def _binned(values: np.ndarray, edges: list[float]) -> list[float]:
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    return (counts / max(len(values), 1)).round(4).tolist()


def _value_shares(cells: Cells) -> dict[str, float]:
    total, names = max(cells.counts.sum(), 1), cells.categories.categories
    return {
        names[k]: cells.counts[k] / total for k in np.argsort(-cells.counts, kind="stable")[:200]
    }


def _summary(column: Field, cells: Cells) -> dict[str, Any]:
    kind, summary = kind_of(column), {"blank": float(cells.blank.mean())}
    if (numbers := kind.gauge(column, cells)) is not None:
        values = filled(numbers)
        edges = np.unique(np.quantile(values, np.arange(1, _BARS) / _BARS, method="lower")).tolist()
        return summary | {
            "quantiles": np.quantile(values, LEVELS).tolist(),
            "edges": edges,
            "shares": _binned(values, edges),
        }
    if "words" in column:
        shares = kind.encode(column, cells).mean(axis=0)
        top = np.argsort(-shares, kind="stable")[:_BARS]
        return summary | {
            "top": top.tolist(),
            "shares": shares[top].tolist(),
            "count": float(shares.sum()),
        }
    common = {name: p for name, p in _value_shares(cells).items() if p >= _COMMON / 5}
    few = sum(list(common.values())[:_BARS]) > 0.9
    return summary | ({"values": common} if "levels" in column or few else {})


def summarised(schema: Schema, source: Dataset) -> Schema:
    fields = [
        f | {"summary": _summary(f, Cells(source, f["name"], []))} for f in schema.get("fields", [])
    ]
    return schema | ({"fields": fields} if fields else {})


Finding = tuple[str | None, list[str], list[float], list[float]]
"""A warning, the names of the bins, and the source's and the graph's shares in them."""


def _numbers(column: Field, values: np.ndarray) -> Finding:
    summary, warning = column["summary"], None
    then, edges = np.array(summary["quantiles"]), summary["edges"]
    if in_other_units(then, values):
        low, high = np.quantile(values, LEVELS[[0, -1]])
        sizes = (
            f"runs from {_plain(low)} to {_plain(high)}, against {_plain(then[0])} to "
            f"{_plain(then[-1])} in the source"
        )
        if column["kind"] == "date":
            advice = (
                "Train again with this graph as the target, which counts dates back from the latest"
            )
            warning = None if column["relative"] else f"{sizes}. {advice}"
        else:
            scaled = "It was scaled to its own range; check that. " * column.get("relative", False)
            warning = (
                f"{sizes}, as if in other units. {scaled}Convert it to the source's units, and run "
                "again"
            )
    names = [f"≤ {_plain(edges[0])}", *(f"to {_plain(b)}" for _, b in pairwise(edges)), "above"]
    return warning, names, summary["shares"], _binned(values, edges)


def _words(column: Field, cells: Cells) -> Finding:
    summary, shares = column["summary"], kind_of(column).encode(column, cells).mean(axis=0)
    warning = (
        f"has {shares.sum():.1f} familiar words for each node, against {summary['count']:.1f} in "
        "the source. Check its language and spelling, or train again with this graph as the target"
    )
    names = [column["words"][k] for k in summary["top"]]
    return (
        warning if shares.sum() < summary["count"] / 3 else None,
        names,
        summary["shares"],
        shares[summary["top"]].tolist(),
    )


def _values(column: Field, cells: Cells) -> Finding:
    then, now, warning = column["summary"]["values"], _value_shares(cells), None
    seen = {*then, *column.get("levels", ())}
    gone = [name for name, p in then.items() if p >= _COMMON and name not in now]
    new = [name for name, p in now.items() if p >= _COMMON and name not in seen]
    if gone and new:
        warning = (
            f"seems to be respelt: it has {new[0]!r}, which the source lacks, and lacks the "
            f"source's {gone[0]!r}. Spell its values as in the source, and run again"
        )
    names = list(then)[:_BARS]
    shares = [[side.get(name, 0.0) for name in names] for side in (then, now)]
    return warning, [*names, "other"], *([*p, max(1 - sum(p), 0.0)] for p in shares)  # type: ignore[return-value]


def emptied(name: str, share: float, before: float) -> str:
    return (
        f"column {name!r} is blank in {share:.0%} of the rows, against {before:.0%} in the source. "
        f"Fill it in, or train again with --ignore {name}"
    )


def check(dataset: Dataset, schema: Schema) -> Drift:
    drift = Drift()
    if schema["kind"] == "degree":
        drift.warnings.append(
            "the graphs have no features, so the labels and their estimated accuracy assume that a "
            "degree means the same in both. Add columns, or check a few labels with cpgda ask"
        )
    for column in schema.get("fields", []):
        if (summary := column.get("summary")) is None or dataset.graph.num_nodes < FEWEST:
            continue
        name, cells = column["name"], Cells(dataset, column["name"], [])
        if cells.blank.all() or cells.blank.mean() - summary["blank"] > _EMPTIED:
            drift.warnings.append(emptied(name, cells.blank.mean(), summary["blank"]))
            continue
        if (numbers := kind_of(column).gauge(column, cells)) is not None:
            warning, bins, then, now = _numbers(column, filled(numbers))
        elif "shares" in summary or "values" in summary:
            warning, bins, then, now = (_words if "words" in column else _values)(column, cells)
        else:
            continue
        drift.warnings += [f"column {name!r} {warning}"] if warning else []
        size = np.abs(np.subtract(then, now)).sum() / (sum(then) + sum(now))
        drift.moved.append(
            {"column": name, "size": float(size), "bins": bins, "source": then, "target": now}
        )
    drift.moved = sorted(drift.moved, key=lambda entry: -entry["size"])[:_SHOWN]
    if more := len(drift.warnings[_WARNED:]):
        drift.warnings[_WARNED:] = [f"{more:,} more columns have drifted in such ways"]
    return drift
