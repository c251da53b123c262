"""Which labels to hold out: at random, or so that they differ from the rest as the target does."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.nn.regression import logistic_regression

Scheme = Literal["random", "time", "group", "resemblance"]

_PLENTY = 1500  # held-out labels; with fewer, further folds follow
_ENOUGH = 600  # the same for a random draw, which wastes none
_SMALL = 500  # a fold is no larger than the target, unless that has under this many rows
_SPARED = 10  # or unless one label in so many makes a fold that needs no others
_MOST_FOLDS = 4
_CLUMPING = (0, 2, 6, 18)  # smoothings of the random part of a draw
_CLUMP_SIZE = 2.0  # that part's deviation after any, which is near a Gumbel variable's before
_CLOSE = 0.05  # in the share of a row's neighbours that have labels
_COMPARED = 5000  # rows of each side that teach what tells them apart
_COLUMNS = 64  # the fullest features; rarer ones count by how familiar they are
_INVERSE_PENALTY = 0.05
_HEAVIEST = 5.0  # times the mean weight, so that a few rows cannot decide


@dataclass(frozen=True)
class Fold:
    rows: np.ndarray
    """The rows that are judged."""
    hidden: np.ndarray
    """Those, and any others whose labels must be hidden too: later ones, or their groups'."""
    graph: Graph | None = None
    """If some features read labels, the encoded graph with those made without the hidden ones."""

    def view(self, source: Domain) -> Domain:
        """The source as this fold's candidates see it."""
        return source.hiding(self.hidden).on(self.graph.plainest if self.graph else source.graph)


NO_FOLD = Fold(np.zeros(0, int), np.zeros(0, int))


@dataclass(frozen=True)
class Folds:
    scheme: Scheme
    folds: list[Fold]
    weights: np.ndarray
    """For each row of the graph, how far it stands for the target's."""

    @property
    def first(self) -> Fold:
        """A network is trained once, and so has only this one."""
        return self.folds[0] if self.folds else NO_FOLD

    @property
    def rows(self) -> np.ndarray:
        """All that are judged, fold by fold."""
        return np.concatenate([fold.rows for fold in (NO_FOLD, *self.folds)])


def random_folds(strata: np.ndarray, held_out: np.ndarray, seed: int) -> Folds:
    """The held-out rows and then, if they are few, the other labelled rows in parts.

    A stratum's only label is in no fold, so that every model has seen every class.
    """
    parts = [held_out]
    if len(held_out) < _ENOUGH:
        rest = np.setdiff1d(np.flatnonzero(strata >= 0), held_out)
        rest = np.random.default_rng(seed).permutation(rest)
        rest = rest[np.argsort(strata[rest], kind="stable")]
        rest = rest[np.bincount(strata[rest])[strata[rest]] > 1]
        parts += [rest[k :: _MOST_FOLDS - 1] for k in range(_MOST_FOLDS - 1)]
    folds = [Fold(rows, rows) for rows in parts if len(rows) or rows is held_out]
    return Folds("random", folds, np.broadcast_to(1.0, len(strata)))


def _familiarity(source: Domain) -> np.ndarray:
    """For each row, how many of its features the source's labelled rows have, and how often."""
    x = source.graph.matrix
    if not sp.issparse(x):
        return np.zeros((x.shape[0], 0))
    present = sp.csr_array(x != 0, dtype=np.float32)
    labelled = source.labelled.astype(np.float32)
    counts = present.T @ labelled
    # A labelled row must not count itself.
    others = [np.column_stack([counts > own, np.log1p((counts - own).clip(0))]) for own in (0, 1)]
    found = np.where(source.labelled[:, None], present @ others[1], present @ others[0])
    return np.log1p(found)


def resemblance(source: Domain, target: Domain, rng: np.random.Generator) -> np.ndarray:
    """Each row's log odds of being the target's, by its features, its degree and its neighbours."""
    graph = source.graph
    around = surroundings(graph)
    sides = [
        rng.permutation(np.flatnonzero(m))[:_COMPARED] for m in (source.labelled, target.in_play)
    ]
    compared = np.concatenate(sides)
    filled = np.asarray((graph.matrix[compared] != 0).mean(axis=0)).ravel()
    columns = np.argsort(-filled, kind="stable")[:_COLUMNS]
    familiar = _familiarity(source)
    near = around.mean(np.column_stack([source.labelled, familiar]).astype(np.float32))
    degrees = rankdata(around.degrees) / len(around.degrees)
    place = np.column_stack([np.log1p(around.degrees), degrees, familiar, near])

    table = np.hstack([place[compared], dense(graph.matrix[compared][:, columns])])
    scaler = StandardScaler().fit(table)
    model = logistic_regression(_INVERSE_PENALTY, class_weight="balanced", max_iter=50)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(scaler.transform(table), np.repeat([0, 1], list(map(len, sides))))
    of_place, of_columns = np.split(model.coef_[0] / scaler.scale_, [place.shape[1]])
    weights = np.zeros(graph.num_features, np.float32)
    weights[columns] = of_columns
    odds = place @ of_place + graph.matrix @ weights
    return odds - odds[compared].mean()


def _in_turn(order: np.ndarray, keys: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Runs of about this many rows. Rows with one key follow each other, and are never parted."""
    ends = np.append(np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1, len(order))
    start = 0
    while len(later := ends[ends > start]) and size:
        stop = later[np.abs(later - start - size).argmin()]
        yield order[start:stop]
        start = stop


def _sparing(source: Domain, fold: Fold) -> Fold:
    """With one label given back of each class that the fold would take whole."""
    rest = np.setdiff1d(source.training_rows, fold.hidden)
    lost = fold.hidden[~np.isin(source.labels[fold.hidden], source.labels[rest])]
    last = lost[::-1][np.unique(source.labels[lost[::-1]], return_index=True)[1]]
    return Fold(np.setdiff1d(fold.rows, last), np.setdiff1d(fold.hidden, last))


def _weights(odds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The odds' square root: the rows were chosen by them too, and steep weights waste labels."""
    weights = np.exp((odds - odds[rows].max()).clip(max=0) / 2)
    weights = weights.clip(max=_HEAVIEST * np.median(weights[rows]))
    return weights / weights[rows].mean()


def _drawn(
    source: Domain,
    target: Domain,
    odds: np.ndarray,
    keys: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The labelled rows in the order of a draw with chances in proportion to the odds.

    A target that hangs together has few labelled neighbours. So the draw is made in clumps, as
    large as leave its first ``size`` rows with about as few.
    """
    rows = source.training_rows
    around = surroundings(source.graph)
    sizes = np.bincount(keys[rows]).clip(1)
    wanted = around.share_of(source.labelled)[target.in_play].mean()
    noise = rng.gumbel(size=keys.max() + 1).astype(np.float32)[keys, None]
    best, least = rows, np.inf
    for steps in np.diff(_CLUMPING, prepend=0):
        for _ in range(steps):
            noise = (noise + around.mean(noise)) / 2
        own = noise[rows, 0]
        if steps:  # by rank, or rows with few neighbours would keep the extremes
            own = _CLUMP_SIZE * ndtri(rankdata(own) / (len(rows) + 1))
        priority = np.bincount(keys[rows], odds[rows] + own) / sizes
        order = rows[np.lexsort((keys[rows], -priority[keys[rows]]))]
        excess = around.share_of(source.hiding(order[:size]).labelled)[order[:size]].mean() - wanted
        if abs(excess) < least:
            best, least = order, abs(excess)
        if excess < _CLOSE:
            break
    return best


def choose_folds(source: Domain, target: Domain, share: float, seed: int, scheme: Scheme) -> Folds:
    """By time, by group or by resemblance. The first has about this ``share`` of the labels."""
    rng = np.random.default_rng(seed)
    rows = source.training_rows
    enough = max(target.in_play.sum(), _SMALL, min(_PLENTY, len(rows) // _SPARED))
    size = min(round(share * len(rows)), enough, SAMPLED)
    apart = source.in_play.all()
    odds = np.zeros(len(source.labelled)) if apart else resemblance(source, target, rng)
    keys = np.arange(len(odds)) if source.groups is None else source.groups
    if scheme == "time":
        assert source.times is not None
        keys = np.nan_to_num(source.times, nan=-np.inf)
        order = rows[np.argsort(-keys[rows], kind="stable")]
    elif apart:
        order = rows[np.argsort(rng.permutation(keys.max() + 1)[keys[rows]], kind="stable")]
    else:
        order = _drawn(source, target, odds, keys, size, rng)

    folds: list[Fold] = []
    done = rows[:0]
    for part in _in_turn(order, keys, size):
        done = np.append(done, part)
        hidden = done if scheme == "time" else part
        if scheme == "time" and source.delay:
            hidden = rows[keys[rows] > keys[part].min() - source.delay]
        if folds and scheme == "time" and 3 * len(hidden) > 2 * len(rows):
            break  # what is left to train on says little of a model that has it all
        if len(hidden) == len(rows):
            break
        if scheme == "time" and source.groups is not None:
            hidden = rows[np.isin(source.groups[rows], source.groups[hidden])]
        folds.append(_sparing(source, Fold(part, hidden)))
        if len(done) >= _PLENTY or len(folds) == _MOST_FOLDS:
            break
    folds = [fold for fold in folds if len(fold.rows)]
    if not folds:
        return Folds(scheme, [], np.ones(len(odds)))
    return Folds(scheme, folds, _weights(odds, np.concatenate([fold.rows for fold in folds])))
