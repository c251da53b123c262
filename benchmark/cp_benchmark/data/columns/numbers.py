"""Numbers: heavy tails are logged, wild cells are held in bounds, and the rest is standardised."""

from typing import Any

import numpy as np

from cp_benchmark.data.columns.base import Cells, Column, Field
from cp_benchmark.data.columns.comparing import filled as filled
from cp_benchmark.data.columns.comparing import given

_FAIR_SIZE = (0.1, 10.0)  # a column whose largest value is within this needs no scaling
_TRIMMED = 0.02  # of the cells at each end, which may be wild and so set no scale
_HEAVY = 10  # a large value over a typical one; 3.4 if normal, and 5.6 if exponential
_WILD = 3  # lengths of the usual range beyond its ends
_APART = 0.9  # of the target's values; no change of class balance moves so many out of range
_MARGIN = 0.1  # of a range, by which a like graph may pass its ends
_FEWEST = 20  # values that can show two ranges to be apart


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The range without its extremes. A value that fills most cells does not crowd others out."""
    middle = float(np.median(values))
    others = values[values != middle]
    if not len(others):
        return middle, middle
    low, high = np.quantile(others, [_TRIMMED, 1 - _TRIMMED], method="nearest")
    return min(float(low), middle), max(float(high), middle)


def apart(source: np.ndarray, target: np.ndarray) -> bool:
    """Whether the target's values lie where the source has next to none.

    A change of class balance cannot do that. Other units, or other codes, can.
    """
    source, target = filled(source), filled(target)
    if min(len(source), len(target)) < _FEWEST:
        return False
    low, high = usual_range(source)
    return bool(((target < low) | (target > high)).mean() > _APART)


def _logarithm(values: np.ndarray) -> list[float] | None:
    """The origin and unit of asinh, which is a logarithm that also takes zero and below."""
    low, high = usual_range(values)
    origin = 0.0 if low >= 0 else float(np.median(values))
    sizes = np.abs(values[values != origin] - origin)
    if len(sizes) < _FEWEST or max(high - origin, origin - low) < _HEAVY * np.median(sizes):
        return None
    return [origin, float(np.quantile(sizes, 0.05 if low >= 0 else 0.5))]


def _bent(values: np.ndarray, scale: Field) -> np.ndarray:
    if "log" not in scale:
        return values
    return np.arcsinh((values - scale["log"][0]) / scale["log"][1])


def fit_scale(source: np.ndarray, target: np.ndarray, robust: bool = True) -> Field:
    """How to bring these numbers to a unit size. Only version 1 of the schema is not ``robust``."""
    values = filled(every := given(np.concatenate([source, target])))
    scale: Field = {"flag": bool(np.isnan(source).any())}
    if robust:
        if logarithm := _logarithm(values):
            scale["log"] = logarithm
        values = _bent(values, scale)
        low, high = usual_range(values)
        span = high - low
        tame = values[(values >= low - _WILD * span) & (values <= high + _WILD * span)]
        ends = _bent(np.array([every.min(), every.max()], float), scale)  # which a sample may lack
        ends = np.append(tame, ends[(ends >= low - _WILD * span) & (ends <= high + _WILD * span)])
        scale["bounds"] = [float(ends.min() - span / 4), float(ends.max() + span / 4)]
        values = tame
    if 2 * np.count_nonzero(values) < len(values):  # mostly zeros, which should stay zeros
        centre, largest = 0.0, np.abs(values).max()
        size = 1.0 if _FAIR_SIZE[0] <= largest <= _FAIR_SIZE[1] else largest
    else:
        centre, size = values.mean(), values.std()
        if robust and abs(centre) < 1e-12 * size:  # such residue differs between machines
            centre = 0.0
    return scale | {"centre": float(centre), "scale": float(size) or 1.0}


def scaled(values: np.ndarray, scale: Field, cells: Cells | None = None) -> np.ndarray:
    """A column of features, and another that marks empty cells if the source had any."""
    values = _bent(np.asarray(values, np.float64), scale)
    low, high = scale.get("bounds", (-np.inf, np.inf))
    if cells and low < high and (wild := np.count_nonzero((values < low) | (values > high))):
        cells.note(f"{wild:,} extreme values of {cells.name!r} were held within its usual range")
    values = values.clip(low, high)
    values -= scale["centre"]
    values /= scale["scale"]
    values[gaps := np.isnan(values)] = 0
    return np.array([values, gaps][: 1 + scale["flag"]], np.float32).T


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """In units of a graph's usual range, so that a change of units cancels."""
    return (values - low) / (high - low or 1)


def range_of(values: np.ndarray) -> dict[str, Any]:
    low, high = usual_range(known) if len(known := filled(values)) else (0.0, 0.0)
    return {"low": low, "high": high}


def leaves_range(values: np.ndarray, low: float, high: float) -> bool:
    """Whether most of the values are clearly outside."""
    known, margin = filled(values), _MARGIN * (high - low)
    return bool(len(known) and ((known < low - margin) | (known > high + margin)).mean() > 0.5)


class Numbers(Column):
    name = "number"

    def recognises(self, source: Cells, target: Cells) -> bool:
        return source.numeric

    def fit(self, source: Cells, target: Cells) -> Field | None:
        a, b = source.column, target.column
        if not apart(a, b):
            return fit_scale(a, b)
        target.note(
            f"{source.name!r} lies outside its range in the source, as if in other units, so each "
            "graph's values are measured against its own range"
        )
        return fit_scale(_within(a, **range_of(a)), _within(b, **range_of(b))) | {"relative": True}

    def measure(self, field: Field, cells: Cells) -> dict[str, Any]:
        return range_of(self.gauge(field, cells)) if field.get("relative") else {}

    def unlike_target(self, field: Field, cells: Cells) -> str | None:
        if not leaves_range(self.gauge(field, cells), **field["frozen"]):
            return None
        return "is mostly outside the target's range, against which it is measured"

    def transform(self, field: Field, cells: Cells) -> np.ndarray:
        values = np.asarray(cells.column, np.float64)
        if field.get("relative"):
            values = _within(values, **self.measured(field, cells))
        return scaled(values, field, cells)

    def names(self, field: Field) -> list[str]:
        return [field["name"], f"{field['name']} is empty"][: 1 + field["flag"]]

    def gauge(self, field: Field, cells: Cells) -> np.ndarray:
        return np.asarray(cells.column, np.float64)
