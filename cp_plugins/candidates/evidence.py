"""Known labels as evidence: their shares around a row, without ever the row's own."""

from collections.abc import Iterator

import numpy as np

from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.large import is_large
from cp_plugins.graph.surroundings import surroundings

ALPHA = 0.1
"""Of label propagation: the usual teleport probability."""
STEPS = 10
ONE_NUMBER = np.ones(1)
_DOUBT = 1.0  # labels in the overall shares that are imagined beside those that a row has near it
_FAINT = 0.01  # the same for propagated labels, whose mass adds up to at most 1
_FADING = 0.1
_FOLDS = 10
_LARGE_FOLDS = 2  # each costs a pass over the graph


def _with_count(domain: Domain, visible: np.ndarray, classes: int) -> np.ndarray:
    """A row of 0 and 1 for each visible label, and a last column that counts it.

    Of one class, the labels are numbers, which then stand in its column.
    """
    rows = np.flatnonzero(visible)
    values = np.zeros((len(visible), classes + 1), np.float32)
    if classes == 1:
        values[rows, 0] = domain.labels[rows]
    else:
        values[rows, domain.labels[rows]] = 1
    values[rows, -1] = 1
    return values


def _shares(sums: np.ndarray, prior: np.ndarray, doubt: float) -> np.ndarray:
    return (sums[:, :-1].clip(0) + doubt * prior) / (sums[:, -1:].clip(0) + doubt)


def _propagated(domain: Domain, values: np.ndarray) -> np.ndarray:
    return surroundings(domain.graph).solve(values, values[:, -1] > 0, ALPHA, STEPS)


def _from_all_labels(domain: Domain, classes: int) -> np.ndarray:
    def build() -> np.ndarray:
        return _propagated(domain, _with_count(domain, domain.labelled, classes))

    return domain.remembered(("propagated labels", classes), build)


def _contrast(sums: np.ndarray, prior: np.ndarray, doubt: float) -> np.ndarray:
    if len(prior) == 1:
        return sums[:, :1] / (sums[:, 1:].clip(0) + doubt)
    ratios = np.log(_shares(sums, prior, doubt) / prior)
    return ratios[:, -1:] - ratios[:, :1] if len(prior) == 2 else ratios


def propagated_shares(domain: Domain, prior: np.ndarray) -> np.ndarray:
    """Label propagation. Far from any label, the shares are the ``prior``'s."""
    return _shares(_from_all_labels(domain, len(prior)), prior, _FAINT)


def propagated_numbers(domain: Domain) -> np.ndarray:
    """The same for numbers. Far from any label, they fade to 0."""
    sums = _propagated(domain, _with_count(domain, domain.labelled, 1))
    return sums[:, 0] / (sums[:, 1].clip(0) + _FADING)


def evidence(
    domain: Domain, visible: np.ndarray, rows: np.ndarray, prior: np.ndarray, directed: bool
) -> np.ndarray:
    """For rows whose labels are not ``visible``, a block of columns for each way of being near.

    A block has the log of each class's share over its ``prior``, and the log count of the labels.
    For numbers it has their mean instead, and the ``prior`` is ``ONE_NUMBER``.
    """
    values = _with_count(domain, visible, len(prior))
    blocks = [(sums, _DOUBT) for sums in surroundings(domain.graph).sums(values, rows, directed)]
    whole = visible is domain.labelled
    spread = _from_all_labels(domain, len(prior)) if whole else _propagated(domain, values)
    blocks.append((spread[rows], _FAINT))
    columns = []
    for sums, doubt in blocks:
        columns += [_contrast(sums, prior, doubt), np.log1p(sums[:, -1:].clip(0) / doubt)]
    return np.hstack(columns, dtype=np.float32)


def _by_time(
    source: Domain, rows: np.ndarray, count: int, horizon: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A row sees the labels up to some time before its own, as far back as a target row's are."""
    assert source.times is not None
    times = np.nan_to_num(source.times, nan=-np.inf)
    ordered = np.sort(times[source.training_rows])
    ranks = np.searchsorted(ordered, times[rows]) / len(ordered)
    earlier = ranks - rng.random(len(rows)) * np.minimum(horizon, ranks / 2)
    starts = np.quantile(earlier, np.arange(count) / count, method="lower")
    folds = np.searchsorted(starts, earlier, "right") - 1
    for fold in np.unique(folds):
        cut = ordered[int(starts[fold] * len(ordered))]
        yield rows[folds == fold], source.labelled & (times < cut)


def training_views(
    source: Domain, target: Domain, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training rows in folds, each with a mask of the labels that it may see."""
    rng = np.random.default_rng(seed)
    rows = source.training_rows
    count = _FOLDS
    if is_large(len(source.labelled)):
        rows = np.sort(rng.choice(rows, min(SAMPLED, len(rows)), replace=False))
        count = _LARGE_FOLDS if source.times is None else _FOLDS // 2
    if source.times is not None:
        horizon = target.in_play.sum() / len(source.training_rows)
        yield from _by_time(source, rows, count, horizon, rng)
        return
    groups = np.arange(len(source.labelled)) if source.groups is None else source.groups
    drawn = rng.permutation(np.unique(groups[rows]))
    # Where the target's rows have fewer labelled neighbours, some folds see fewer labels too.
    near = surroundings(source.graph).share_of(source.labelled)
    ratio = (near[target.in_play].mean() + 1e-6) / (near[rows].mean() + 1e-6)
    kept = np.linspace(max(2 * ratio - 1, ratio / 2), 1, count)
    for fold in range(min(count, len(drawn))):
        hidden = np.isin(groups, drawn[fold::count])
        seen = rng.random(len(groups)) < kept[fold]
        yield rows[hidden[rows]], source.labelled & ~hidden & seen


def training_evidence(
    source: Domain, target: Domain, prior: np.ndarray, directed: bool, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Training rows, and their evidence. Candidates that are fitted on the same labels share it."""

    def build() -> tuple[np.ndarray, np.ndarray]:
        views = list(training_views(source, target, seed))
        tables = [evidence(source, visible, rows, prior, directed) for rows, visible in views]
        return np.concatenate([rows for rows, _ in views]), np.vstack(tables)

    return source.remembered(("training evidence", directed, seed), build)


def open_evidence(domain: Domain, prior: np.ndarray, directed: bool) -> np.ndarray:
    """The evidence of the rows that have no label, in their order."""
    rows = np.flatnonzero(~domain.labelled)
    key = "open evidence", directed, prior.tobytes()
    return domain.remembered(key, lambda: evidence(domain, domain.labelled, rows, prior, directed))
