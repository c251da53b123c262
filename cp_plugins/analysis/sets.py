"""Conformal prediction: for each node, a set of classes that should hold the true one."""

import math

import numpy as np

from cp_plugins.errors import ConfigError


class Sets(np.ndarray):
    """True where a node's set has a class."""

    guaranteed = False
    """Whether target labels set the threshold. The guarantee needs them to be drawn at random."""
    note = ""
    """The same in words."""


def conformal(
    p: np.ndarray, calibration: np.ndarray, labels: np.ndarray, coverage: float, on_target: bool
) -> Sets:
    """Keep each class at least as likely as the true one was in all but 1 - ``coverage`` of cases.

    A set may be empty: no class is likely enough.
    """
    if not 0 < coverage < 1:
        raise ConfigError(f"coverage must be between 0 and 1, such as 0.9, not {coverage}")
    true = np.sort(calibration[np.arange(len(labels)), labels])[::-1]
    rank = math.ceil(round((len(true) + 1) * coverage, 9))
    sets = (p >= (true[rank - 1] if rank <= len(true) else 0)).view(Sets)
    sets.guaranteed = on_target
    sets.note = (
        f"the sets cover {coverage:.0%} on average, guaranteed if the {len(true):,} calibration "
        "labels were drawn at random from this graph"
        if on_target
        else f"the sets cover {coverage:.0%} on the source. That is not guaranteed here: calibrate "
        "them on labels drawn at random from this graph"
    )
    if rank > len(true):
        sets.note += ". There are too few labels for that coverage, so each set has every class"
    return sets
