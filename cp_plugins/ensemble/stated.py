"""Reads the parameter ``shares``."""

import json
from collections.abc import Sequence

import numpy as np

from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry.specs import Param

SOURCE = "source"
ESTIMATE = "estimate"
_SHARE = Param("a share", 0.0, low=0, high=1)
_SLACK = 0.02  # for rounding, as in 0.33 three times


def stated_shares(text: str, names: Sequence[str]) -> np.ndarray | None:
    """From ``CLASS=P,...`` or a JSON object, with NaN for classes that it leaves open.

    ``#0`` is the first class.
    """
    if text in (SOURCE, ESTIMATE):
        return None
    try:
        if text.startswith("{"):
            pairs = list(json.loads(text).items())
        else:
            pairs = [(a, b) for a, b in (part.rsplit("=", 1) for part in text.split(","))]
    except ValueError:
        raise ConfigError(
            f"shares must be {SOURCE}, {ESTIMATE} or CLASS=P,..., not {text!r}"
        ) from None
    shares = np.full(len(names), np.nan)
    for name, value in ((a.strip(), str(b).strip()) for a, b in pairs):
        name = name if name in names else {n.lower(): n for n in names}.get(name.lower(), name)
        if name not in names and name in (places := [f"#{k}" for k in range(len(names))]):
            name = names[places.index(name)]
        if name not in names:
            raise ConfigError(f"shares has an {unknown('class', name, names)}")
        if not np.isnan(shares[names.index(name)]):
            raise ConfigError(f"shares lists {name!r} twice")
        shares[names.index(name)] = _SHARE.parse(
            value[:-1] + "e-2" if value.endswith("%") else value
        )
    total = np.nansum(shares)
    if total > 1 + _SLACK or (total < 1 - _SLACK and not np.isnan(shares).any()):
        raise ConfigError(f"shares must add up to 1, not {total:g}")
    return shares


def completed(stated: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Classes left open share the rest as the source's do. No share is exactly 0."""
    left = np.isnan(stated)
    rest = max(1 - np.nansum(stated), 0) * prior / max(prior[left].sum(), 1e-12)
    shares = np.maximum(np.where(left, rest, stated), 1e-4)
    return shares / shares.sum()
