"""Finds the columns that are known only once the label is, so that the model is fitted without.

Such a column tells a class in the source, while the rows to label all look like the other classes.
That alone is no proof, since a class may really vanish. So the other columns must disagree.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from cp_benchmark.data.dataset import Values
from cp_benchmark.data.tables.database import Database
from cp_plugins.graph.labels import labelled

_ROWS = 20_000  # of each side
_FEWEST = 30  # rows of each side
_EXPECTED = 8  # rows of a class that the target should have, for their absence to mean anything
_BINS = 10
_LEVELS = 20
_CLASSES = 8
_TELLING = 0.15  # of the label's variance
_DECISIVE = 0.5
_STARTING = 0.2  # of the rows to label have the value that a row starts with
_WIDE = 100  # columns
_FAINT = 0.02
_VANISHED = 0.3  # of a class's share
_GONE = 0.1
_STILL_THERE = 0.5
_ALIKE = 0.15  # the share of the target's rows that would have to move to look like the others
_WITNESSES = 20
_EMPTY, _FILLED = 0.99, 0.05
_SNAPSHOT = 0.7  # of a column's variance, which the events' last state explains
_TOTAL = 0.9  # the correlation of a parent's column with the labels below it


@dataclass(frozen=True)
class Reading:
    """What some scores say of a class's share in the target, as a multiple of the source's."""

    skill: float
    """The share of the label's variance that they explain."""
    share: float
    error: float

    @classmethod
    def of(cls, then: np.ndarray, members: np.ndarray, now: np.ndarray) -> "Reading":
        others = then[~members].mean()
        skill = max(then[members].mean() - others, 1e-9)
        unit = skill * members.mean()
        return cls(skill, (now.mean() - others) / unit, now.std() / len(now) ** 0.5 / unit)


def _bins(then: Values, now: Values) -> tuple[np.ndarray, np.ndarray]:
    """Each side's cells as a few bins, of which 0 is for empty ones."""
    if isinstance(then, np.ndarray) and isinstance(now, np.ndarray):
        filled = then[~np.isnan(then)]
        levels = np.arange(1, _BINS) / _BINS
        cuts = np.unique(np.quantile(filled, levels, method="lower")) if len(filled) else filled
        first, second = (
            np.where(np.isnan(v), 0, 1 + np.searchsorted(cuts, v)) for v in (then, now)
        )
        return first, second
    common = pd.Series(then).value_counts().index[:_LEVELS].astype(object)
    first, second = (
        np.where(pd.isna(v), 0, 2 + common.get_indexer(np.asarray(v, object))) for v in (then, now)
    )
    return first, second


def _memberships(labels: np.ndarray) -> Iterator[np.ndarray]:
    """For each of the larger classes, its rows. Numbers have a high third and a low one."""
    if labels.dtype.kind == "f":
        low, high = np.quantile(labels, [1 / 3, 2 / 3])
        yield from (labels < low, labels > high)
        return
    members = labels > 0 if labels.ndim > 1 else labels[:, None] == np.arange(labels.max() + 1)
    yield from members.T[np.argsort(-members.sum(0), kind="stable")[:_CLASSES]]


def _leaking(
    bins: Mapping[str, tuple[np.ndarray, np.ndarray]],
    members: np.ndarray,
    origins: Mapping[str, str],
    measured: Collection[str],
) -> set[str]:
    """A ``measured`` column has no value that rows start with, and mere growth can move it."""
    size = _LEVELS + 2
    # Among hundreds of columns, such as words, any shift makes a few telling ones vanish.
    least = _DECISIVE if len(bins.keys() - origins.keys()) > _WIDE else _TELLING
    scores, readings, suspects = {}, {}, set()
    for name, (then, now) in bins.items():
        counts = np.bincount(then, minlength=size)
        p = (np.bincount(then, members, size) + 2 * members.mean()) / (counts + 2)
        scores[name] = p[then], p[now]
        readings[name] = reading = Reading.of(p[then], members, p[now])
        others = np.bincount(then[~members], minlength=size) / (~members).sum()
        gap = np.abs(np.bincount(now, minlength=size) / len(now) - others).sum() / 2
        chance = np.sqrt(others / len(now)).sum() / 2
        bar = _DECISIVE if name in measured else least
        telling = reading.skill > bar + (counts > 0).sum() / len(then)
        if telling and reading.share + reading.error < _VANISHED and gap < _ALIKE + chance:
            suspects.add(name)
    if not suspects:
        return suspects

    doubted = {origins.get(name, name).partition(".")[0] for name in suspects if name in origins}
    free = [
        n for n in bins if n not in suspects and origins.get(n, "").partition(".")[0] not in doubted
    ]
    witnesses = sorted(free, key=lambda name: -readings[name].skill)[:_WITNESSES]
    if witnesses:
        then, now = (np.column_stack([logit(scores[n][k]) for n in witnesses]) for k in (0, 1))
        model = LogisticRegression().fit(then, members)
        rest = Reading.of(model.predict_proba(then)[:, 1], members, model.predict_proba(now)[:, 1])
        if rest.skill > _FAINT + _BINS * len(witnesses) / len(then):
            return suspects if rest.share - rest.error > _STILL_THERE else set()
    # With nothing else to ask, only a column that all but decides the label is left out.
    return {n for n in suspects if readings[n].skill > _DECISIVE and readings[n].share < _GONE}


def find(
    source: Mapping[str, Values],
    labels: np.ndarray,
    target: Mapping[str, Values],
    rows: np.ndarray,
    origins: Mapping[str, str],
) -> dict[str, str]:
    """The leaking columns, each with the reason.

    Args:
        source: The source's columns.
        labels: Its labels to train on.
        target: The target's columns.
        rows: True for the rows to label, among the target's.
        origins: For derived columns, the table or TABLE.COLUMN that each is made from.
    """
    then, now = (np.flatnonzero(mask) for mask in (labelled(labels), rows))
    then, now = (own[:: 1 + len(own) // _ROWS] for own in (then, now))
    if min(len(then), len(now)) < _FEWEST:
        return {}
    found, bins, measured = {}, {}, set()
    for name in (name for name in source if name in target):
        first, second = source[name][then], target[name][now]
        if pd.isna(second).mean() >= _EMPTY and pd.notna(first).mean() >= _FILLED:
            found[name] = "it is empty in the rows to label"
        elif isinstance(first, np.ndarray) == isinstance(second, np.ndarray):
            bins[name] = _bins(first, second)
            if pd.Series(second).value_counts(normalize=True, dropna=False).max() < _STARTING:
                measured.add(name)
    for members in _memberships(labels[then]):
        if members.mean() * len(now) >= _EXPECTED and not members.all():
            reason = "it gives the label away, and only where the label is known"
            found |= dict.fromkeys(sorted(_leaking(bins, members, origins, measured)), reason)
    return found


def running_totals(database: Database, labels: np.ndarray) -> dict[str, str]:
    """The TABLE.COLUMN of parents that add up the labels below them, each with the reason.

    An honest column cannot follow a sum more closely than the sum's two halves follow each other.
    """
    rows = np.flatnonzero(labelled(labels))
    values = [labels[rows]] if labels.dtype.kind == "f" else list(_memberships(labels[rows]))
    found = {}
    for link in database.up(database.labelled.name):
        parent, owners = database.sheets[link.parent], link.rows[rows]
        for y in values:
            table = pd.DataFrame({"y": y - y.mean(), "owner": owners})[owners >= 0]
            grouped = table.groupby("owner")["y"]
            halves = table.groupby(["owner", grouped.cumcount() % 2])["y"].sum().unstack().dropna()
            if len(halves) < _FEWEST or halves.shape[1] < 2:
                continue
            agreement = max(halves[0].corr(halves[1]), 0)
            limit = max(_TOTAL, (2 * agreement / (1 + agreement)) ** 0.5 + 0.03)
            sums = grouped.agg(["sum", "mean", "size"]).loc[halves.index]
            for name, cells in parent.columns.items():
                if isinstance(cells, np.ndarray) and _follows(cells[sums.index], sums) > limit:
                    found[f"{parent.name}.{name}"] = "it adds up the labels themselves"
    return found


def _follows(cells: np.ndarray, sums: pd.DataFrame) -> float:
    """How closely the cells follow the labels' sum or mean, beyond following their number."""
    table = sums.assign(cells=cells.astype(float)).dropna()
    if len(table) < _FEWEST or not table["cells"].std():
        return 0.0
    sizes = np.column_stack([table["size"], np.ones(len(table))])
    left = table - sizes @ np.linalg.lstsq(sizes, table.to_numpy(), rcond=None)[0]
    if left["cells"].std() < 1e-6 * table["cells"].std():
        return 0.0
    return float(left[["sum", "mean"]].corrwith(left["cells"]).abs().max())


def snapshots(database: Database) -> dict[str, str]:
    """For a forecast: the entities' columns that sum up their events as of the export.

    At a past date, such a total or status knows the future. The events tell the same anyway.
    """
    found = {}
    for link in database.up(database.labelled.name) if database.is_forecast else ():
        entity = database.sheets[link.parent]
        skipped = {*entity.key, entity.time, *entity.dates}
        for below in database.down(entity.name):
            child = database.sheets[below.child]
            if child.implicit or child.times is None or entity.size < _FEWEST:
                continue
            numbers = {k: own for k, own in child.columns.items() if child.is_number(k)}
            events = pd.DataFrame({**numbers, " count": 1}).drop(
                columns=below.columns, errors="ignore"
            )
            state = events.groupby(below.rows).sum().reindex(range(entity.size), fill_value=0)
            state[" last"] = pd.Series(child.times).groupby(below.rows).max()
            ranks = state.rank(na_option="top")
            for name in entity.columns.keys() - skipped:
                if _explained(entity.columns[name], ranks) > _SNAPSHOT:
                    found[f"{entity.name}.{name}"] = f"it sums up {child.name} as of the export"
    return dict(sorted(found.items()))


def _explained(cells: Values, ranks: pd.DataFrame) -> float:
    """The most of the cells' variance that one of these columns' bins explains."""
    if isinstance(cells, np.ndarray):
        own = pd.Series(cells).rank(na_option="top")
    else:
        own = pd.Series(cells == pd.Series(cells).mode().get(0), dtype=float)
    bins = (ranks * _BINS / (len(ranks) + 1)).astype(int)
    between = (own.groupby(bins[name]).transform("mean").var() for name in bins)
    return float(max(between) / (own.var() or np.inf) - _BINS / len(own))
