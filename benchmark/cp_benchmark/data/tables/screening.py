"""Where a database offers too many features, keeps the nearest and the most telling."""

import numpy as np
import pandas as pd

from cp_benchmark.data.tables.aggregates import Feature

_ROWS = 20_000
_BINS = 8
_POOL = 2  # times as many as are kept are computed, besides those that cost nothing


def _explained(values: np.ndarray, targets: np.ndarray) -> float:
    """The share of the labels' variance that a few bins explain, beyond what chance would."""
    cuts = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower"))
    bins = pd.DataFrame(targets).groupby(np.searchsorted(cuts, values))
    between = (bins.transform("mean").to_numpy() - targets.mean(0)) ** 2
    return float(between.mean() / max(targets.var(0).mean(), 1e-12) - bins.ngroups / len(values))


def kept(offered: list[Feature], most: int, rows: np.ndarray, targets: np.ndarray) -> list[Feature]:
    """Half by their rank, and half by how much of the labels each tells alone.

    Args:
        offered: With distinct names.
        most: How many to keep.
        rows: The labelled rows.
        targets: Those rows × one or more numbers that stand for the label.
    """
    ranked = sorted(offered, key=lambda feature: feature.rank)
    if len(ranked) <= most:
        return ranked
    some = slice(None, None, 1 + len(rows) // _ROWS)
    scores = {
        feature.name: _explained(np.asarray(feature.compute(), float)[rows[some]], targets[some])
        for place, feature in enumerate(ranked)
        if place >= most // 2 and (place < _POOL * most or feature.is_cheap)
    }
    best = set(sorted(scores, key=lambda name: -scores[name])[: most - most // 2])
    return [own for place, own in enumerate(ranked) if place < most // 2 or own.name in best]
