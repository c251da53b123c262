"""Labels of which one class is recorded when it happens, and the others only after a wait.

The latest labels are then nearly all of that class. They are not trained on. A recent row that
still has no label is less likely to be of that class, the longer it has gone without one.
"""

from typing import Any

import numpy as np
from scipy.stats import binom
from sklearn.isotonic import IsotonicRegression

from cp_plugins.graph.labels import labelled

Plan = dict[str, Any]

_EARLIEST = 0.02  # of the target's rows may be old ones that never got a label
_COMPLETE = 0.8  # of the rows before that have labels
_ONE_SIDED = 0.9
_CHANCE = 1e-4
_LEAST_LEFT = 0.02  # of a row's odds
_POINTS = 10


def plan_for(labels: np.ndarray, times: np.ndarray, target: np.ndarray | None) -> Plan | None:
    """None unless the labels among the target's rows are far more one-sided than the earlier."""
    if target is None or labels.ndim > 1 or labels.dtype.kind == "f":
        return None
    if np.isnan(times[target]).all():
        return None
    ages = np.nanmax(times) - times
    wait = float(np.nanquantile(ages[target], 1 - _EARLIEST))
    recent, known = ages <= wait, labelled(labels)
    if not (recent & known).any() or recent.all() or known[~recent].mean() < _COMPLETE:
        return None
    counts = np.bincount(labels[recent & known])
    first = int(counts.argmax())
    usual = float(np.mean(labels[~recent & known] == first))
    if counts[first] < _ONE_SIDED * counts.sum() or not usual:
        return None
    if binom.sf(counts[first] - 1, counts.sum(), usual) > _CHANCE:
        return None
    recorded = IsotonicRegression(out_of_bounds="clip").fit(ages[recent], labels[recent] == first)
    points = np.linspace(0, wait, _POINTS)
    left = (1 - recorded.predict(points) / usual).clip(_LEAST_LEFT, 1)
    return {"class": first, "ages": points.tolist(), "left": left.tolist()}


def unripe(plan: Plan, times: np.ndarray) -> np.ndarray:
    """True for the rows that are too recent for every class to have been recorded."""
    return np.nanmax(times) - times <= plan["ages"][-1]


def offsets(plan: Plan, times: np.ndarray, classes: int) -> np.ndarray:
    """The log odds that go with having no label yet."""
    found = np.zeros((len(times), classes), np.float32)
    left = np.interp(np.nanmax(times) - times, plan["ages"], plan["left"])
    found[:, plan["class"]] = np.where(unripe(plan, times), np.log(left), 0)
    return found
