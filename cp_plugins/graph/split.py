"""One graph as both source and target: some of its rows have labels, and others need them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cp_plugins.errors import InputError
from cp_plugins.graph.inputs import on_host


def _for_each_row(values: Any, count: int, what: str) -> np.ndarray:
    array = on_host(values)
    if array.shape != (count,):
        raise InputError(f"the split's {what} have shape {array.shape}, but there are {count} rows")
    return array


@dataclass(frozen=True, eq=False)
class Split:
    """Takes the target's place in ``fit``, where the target is a part of the source's graph."""

    rows: Any = None
    """The target's rows, as a mask or as positions. Their labels are hidden from training. Without
    this, the target is the rows that have no label."""
    times: Any = None
    """A number or a date for each row. Validation then takes the latest labels."""
    groups: Any = None
    """A value for each row. Validation then takes whole groups."""
    delay: float = 0.0
    """How long a label takes to become known, in the units of ``times``, or days. Labels that
    would not have been known yet are hidden with a fold's."""

    def target(self, labelled: np.ndarray) -> np.ndarray:
        """True for the target's rows."""
        if self.rows is None:
            return ~labelled
        rows = on_host(self.rows)
        if rows.dtype == bool:
            return _for_each_row(rows, len(labelled), "rows")
        if rows.dtype.kind not in "iu" or not np.isin(rows, np.arange(len(labelled))).all():
            raise InputError(
                f"the split's rows must be a mask, or positions from 0 to {len(labelled) - 1}"
            )
        return np.isin(np.arange(len(labelled)), rows)

    def time_numbers(self, count: int) -> np.ndarray | None:
        if self.times is None:
            return None
        times = _for_each_row(self.times, count, "times")
        if times.dtype.kind == "M":
            return (times - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        if times.dtype.kind not in "iuf":
            raise InputError(f"the split's times must be numbers or dates, not {times.dtype}")
        return times.astype(float)

    def group_numbers(self, count: int) -> np.ndarray | None:
        """A row without a group is one of its own."""
        if self.groups is None:
            return None
        codes = pd.factorize(_for_each_row(self.groups, count, "groups"))[0]
        return np.where(codes < 0, codes.max() + 1 + np.arange(count), codes)


@dataclass(frozen=True, eq=False)
class InPlay:
    """Picks a domain's rows out of a tensor that has all of its graph's."""

    mask: np.ndarray
    _places: dict[torch.device, Tensor] = field(default_factory=dict, repr=False)

    def __call__(self, values: Tensor) -> Tensor:
        if values.device not in self._places:
            places = np.flatnonzero(self.mask)
            self._places[values.device] = torch.as_tensor(places, device=values.device)
        return values.index_select(0, self._places[values.device])


def in_play(rows: InPlay | None, values: Tensor) -> Tensor:
    return values if rows is None else rows(values)
