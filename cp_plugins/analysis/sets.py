"""Conformal prediction: for each node, a set of classes that should hold the true one."""

import math

import numpy as np
from scipy.special import bdtr

from cp_plugins.errors import ConfigError

_RISK = 0.05  # that a lucky draw of held-out source labels puts the threshold too high


class Sets(np.ndarray):
    """True where a node's set has a class."""

    guaranteed = False
    """Whether target labels set the threshold. The guarantee needs them to be drawn at random."""
    note = ""
    """The same in words."""


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise ConfigError(f"coverage must be between 0 and 1, such as 0.9, not {coverage}")


def _threshold(true: np.ndarray, coverage: float, on_target: bool) -> float:
    """From the probabilities that the true classes had. It is 0 if they are too few."""
    count = len(true)
    misses = count - math.ceil(round((count + 1) * coverage, 9))
    if misses < 0:
        return 0.0
    if not on_target:  # a user has this one draw, so being right on average is too little
        unlikely = bdtr(np.arange(misses + 1), count, 1 - coverage) <= _RISK
        misses = max(int(unlikely.sum()) - 1, 0)
    return float(np.sort(true)[misses])


def conformal(
    p: np.ndarray,
    calibration: np.ndarray,
    labels: np.ndarray,
    coverage: float,
    on_target: bool,
    per_class: bool = False,
) -> Sets:
    """Keep each class at least as likely as the true one was in all but 1 - ``coverage`` of cases.

    With ``per_class``, each class has its own threshold. The likeliest class is always kept.
    """
    check_coverage(coverage)
    true = calibration[np.arange(len(labels)), labels]
    groups = [true[labels == k] for k in range(p.shape[1])] if per_class else [true]
    thresholds = np.array([_threshold(group, coverage, on_target) for group in groups])
    sets = (p >= thresholds).view(Sets)
    sets[np.arange(len(p)), p.argmax(1)] = True
    sets.guaranteed = on_target
    covered = f"the sets cover at least {coverage:.0%}" + (" of each class" if per_class else "")
    sets.note = (
        f"{covered} on average, guaranteed if the {len(true):,} calibration labels were drawn at "
        "random from this graph"
        if on_target
        else f"{covered} on the source. That is not guaranteed here: calibrate them on labels "
        "drawn at random from this graph"
    )
    needed = math.ceil(round(coverage / (1 - coverage), 9))
    if short := sum(len(group) < needed for group in groups):
        which = (
            f"{short} of the classes, so each set has those"
            if per_class
            else "that, so each set has every class"
        )
        sets.note += f". There are too few labels for {which}"
    if not per_class:
        sets.note += ". A rare class may be covered far less often, unless you pass --per-class"
    return sets
