"""Summaries of a source's column, and comparisons with them, that several kinds share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cp_plugins.analysis.drift import LEVELS, in_other_units
from cp_plugins.findings import Finding
from cp_plugins.graph.large import some
from cp_plugins.privacy import blurred

BARS = 8
"""The bins that the report draws for a column."""
_COMMON = 0.05  # of the cells, for a value's absence to be no chance
_COVERED = 0.9  # by as many values as there are bars
_MINUTES_A_YEAR = 365.2425 * 24 * 60


class Comparison(NamedTuple):
    warning: str | None
    bins: list[str]
    source: list[float]
    """The share of the source's rows in each bin."""
    here: list[float]


def given(values: np.ndarray) -> np.ndarray:
    return values[~gaps] if (gaps := np.isnan(values)).any() else values


def filled(values: np.ndarray) -> np.ndarray:
    """Of a large graph's, a sample."""
    return np.asarray(some(given(values)), np.float64)


def about(field: Mapping[str, Any], text: str, code: str, **values: Any) -> Finding:
    return Finding(f"column {field['name']!r} {text}", code, column=field["name"], **values)


def _plain(number: float) -> str:
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.4g}"


def _distinctly(edges: list[float]) -> list[str]:
    """With as many digits as tell them apart."""
    names = list(map(_plain, edges))
    for digits in range(5, 17):
        if len(set(names)) < len(names):
            names = [f"{edge:.{digits}g}" for edge in edges]
    return names


def _as_dates(years: list[float]) -> list[str]:
    moments = ((np.array(years) - 1970) * _MINUTES_A_YEAR).astype("datetime64[m]")
    days = moments.astype("datetime64[D]")
    return [str(own).replace("T", " ") for own in (days if len({*days}) == len(days) else moments)]


def _binned(values: np.ndarray, edges: list[float]) -> list[float]:
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    return (counts / max(len(values), 1)).round(4).tolist()


def of_numbers(gauge: np.ndarray) -> dict[str, Any]:
    values = filled(gauge)
    eighths = np.quantile(values, np.arange(1, BARS) / BARS, method="lower")
    edges = np.unique(blurred(eighths, values)).tolist()
    return {
        "quantiles": blurred(np.quantile(values, LEVELS), values).tolist(),
        "edges": edges,
        "shares": _binned(values, edges),
    }


def numbers(field: Mapping[str, Any], gauge: np.ndarray, advice: str | None) -> Comparison:
    summary = field["summary"]
    values = filled(gauge)
    then = np.array(summary["quantiles"])
    warning = None
    if advice and in_other_units(then, values):
        low, high = blurred(np.quantile(values, LEVELS), values)[[0, -1]].tolist()
        text = (
            f"runs from {_plain(low)} to {_plain(high)}, against {_plain(then[0])} to "
            f"{_plain(then[-1])} in the source{advice}"
        )
        warning = about(field, text, "column-range", low=low, high=high)
    edges = summary["edges"]
    first, *others = _as_dates(edges) if field.get("kind") == "date" else _distinctly(edges)
    bins = [f"≤ {first}", *(f"to {name}" for name in others), "above"]
    return Comparison(warning, bins, summary["shares"], _binned(values, edges))


def are_few(common: Mapping[str, float]) -> bool:
    return sum(list(common.values())[:BARS]) > _COVERED


def values(
    field: Mapping[str, Any], now: Mapping[str, float], common: Mapping[str, float]
) -> Comparison:
    """``common`` has those of the values ``now`` that a warning may name."""
    then = field["summary"]["values"]
    seen = {*then, *field.get("levels", ())}
    gone = [name for name, share in then.items() if share >= _COMMON and name not in now]
    new = [name for name, share in common.items() if share >= _COMMON and name not in seen]
    warning = None
    if gone and new:
        text = (
            f"seems to be respelt: it has {new[0]!r}, which the source lacks, and lacks the "
            f"source's {gone[0]!r}. Spell its values as in the source, and run again"
        )
        warning = about(field, text, "column-respelt", new=new[0], gone=gone[0])
    names = list(then)[:BARS]

    def with_other(side: Mapping[str, float]) -> list[float]:
        shares = [side.get(name, 0.0) for name in names]
        return [*shares, max(1 - sum(shares), 0.0)]

    return Comparison(warning, [*names, "other"], with_other(then), with_other(now))
