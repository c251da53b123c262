"""Search spaces, derived from the plugins' own parameter declarations."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from cp_plugins.errors import ConfigError
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import Param, Range, Value

Dimension = Range | Sequence[Value]
Space = dict[str, BaseDistribution]
_GRID_POINTS = 3  # along a range that declares no grid
_MARGIN = 3.0  # between a default and the end of a range that was moved to hold it


def _parse(param: Param, text: str) -> Dimension:
    parts = text.split(":")
    if len(parts) == 1:
        return [part.strip() for part in text.split(",")]
    if parts[2:] not in ([], ["log"]):
        raise ConfigError(f"{param.name}: expected LOW:HIGH, LOW:HIGH:log or A,B,C, not {text!r}")
    return Range(parts[0], parts[1], log=len(parts) == 3)  # type: ignore[arg-type]


def _distribution(param: Param, dimension: Dimension, grid: bool) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(list(dict.fromkeys(map(param.parse, dimension))))
    if isinstance(param.default, bool | str):
        raise ConfigError(f"{param.name} is not a number: list its values as A,B,C")
    low, high = float(param.parse(dimension.low)), float(param.parse(dimension.high))
    if low >= high or (dimension.log and low <= 0):
        raise ConfigError(f"{param.name}: a range needs LOW below HIGH, and above 0 for log")
    whole = isinstance(param.default, int)
    if grid:
        points = (np.geomspace if dimension.log else np.linspace)(low, high, _GRID_POINTS)
        return _distribution(
            param, [round(p) if whole else float(f"{p:.6g}") for p in points], grid
        )
    if whole:
        return IntDistribution(int(low), int(high), log=dimension.log)
    return FloatDistribution(low, high, log=dimension.log)


def _around(dimension: Dimension, param: Param, value: Any) -> Dimension | None:
    """A declared search, moved if it must be to hold the value that a method gives by default."""
    if not isinstance(dimension, Range):
        return dimension if value in dimension else [*dimension, value]
    low, high = dimension.low, dimension.high
    if low <= value <= high:
        return dimension
    if not dimension.log:
        return Range(min(low, value), max(high, value))
    if value <= 0:  # the method does without this term
        return None
    margin = min(_MARGIN, (high / low) ** 0.5)
    factor = value * margin / high if value > high else value / margin / low
    low, high = (type(value)(float(f"{end * factor:.3g}")) for end in (low, high))
    most = math.inf if param.high is None else param.high
    return Range(min(max(low, param.low or 0), value), max(min(high, most), value), log=True)


def make_space(
    recipe: Recipe, pinned: Collection[str], given: Mapping[str, Dimension | str], grid: bool
) -> Space:
    """Each parameter that declares a search and is not pinned, plus or as in ``given``."""
    fixed = {recipe.key(name) for name in pinned} | recipe.unused
    dimensions: dict[str, Any] = {
        key: (param.grid or param.search) if grid else (param.search or param.grid)
        for key, param in recipe.declared.items()
        if key not in fixed and (param.search or param.grid)
    }
    if not grid:
        moved = {k: _around(d, recipe.declared[k], recipe.values[k]) for k, d in dimensions.items()}
        dimensions = {key: dimension for key, dimension in moved.items() if dimension}
    for name, dimension in given.items():
        key = recipe.key(name)
        text = isinstance(dimension, str)
        dimensions[key] = _parse(recipe.declared[key], str(dimension)) if text else dimension
    if not dimensions:
        raise ConfigError("nothing to tune: no parameter is left to search. Add one with --space")
    return {key: _distribution(recipe.declared[key], d, grid) for key, d in dimensions.items()}


def _axes(space: Space) -> list[Sequence[Any]]:
    return [d.choices for d in space.values() if isinstance(d, CategoricalDistribution)]


def grid_size(space: Space) -> int:
    return math.prod(map(len, _axes(space)))


def grid_point(space: Space, number: int) -> dict[str, Any]:
    """The grid in a fixed scattered order, so that its first points already cover it evenly."""
    size, axes = grid_size(space), _axes(space)
    stride = next(s for s in range(int(size * 0.618), 2 * size + 2) if math.gcd(s, size) == 1)
    places = np.unravel_index(number * stride % size, [len(axis) for axis in axes])
    return {key: axis[int(place)] for key, axis, place in zip(space, axes, places, strict=True)}


def within(space: Space, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the values that lie in the space."""

    def holds(d: Any, value: Any) -> bool:
        return value in d.choices if hasattr(d, "choices") else d.low <= value <= d.high

    return {key: values[key] for key, d in space.items() if holds(d, values[key])}


def written(space: Space) -> dict[str, Any]:
    """As ``make_space`` takes it, and as JSON can hold it."""

    def form(d: Any) -> Any:
        if hasattr(d, "choices"):
            return list(d.choices)
        return f"{d.low}:{d.high}:log" if d.log else f"{d.low}:{d.high}"

    return {key: form(distribution) for key, distribution in space.items()}
