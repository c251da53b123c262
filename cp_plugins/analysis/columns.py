"""Checks of single columns that a model leans on: for a leak, and for broken relations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cp_plugins.encodings.tamed import dense
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.items import behind
from cp_plugins.graph.labels import SHIFTED
from cp_plugins.graph.neighbours import averaging
from cp_plugins.nn.fitted import Fitted

LEAK = "column-leak"
REVERSED = "column-reversed"
UNRELATED = "column-unrelated"
_ROWS = 4000  # plenty for a correlation
_FEWEST = 50  # rows that can show one
_FEATURES = 32  # the most telling are checked, which bounds the cost
_GIVEN_AWAY = 0.98  # balanced accuracy of one threshold, which honest columns seldom reach
_FEWEST_MEMBERS = 10  # of a class, for that to be no chance
_RARER = 3  # a class that is this much rarer, or commoner, than in the source
_FILLED = 0.05  # of the rows; a rarer feature's correlations are noise
_RIDGE = 0.05  # for each row, on standardised features
_RELATED = 0.2  # a weaker correlation in the source is not worth following
_STRONG = 0.4  # and only one this strong is missed when it is merely gone
_REVERSED = -0.5  # of the source's correlation
_GONE = 0.25
_KEPT = 0.6  # a leak that is filled in for only a third of its rows keeps less
_DEVIATIONS = 3  # of a correlation's sampling error, for it to count
_NAMED = 4
_TIED = 0.15  # columns whose reversal would mend the others about equally are named together


def own_features(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The places in its matrix of the rows' own features, and each one's column."""
    whole = behind(graph)
    count = graph.num_features
    if not graph.rows_are_nodes:  # they follow the measurements
        count = 0 if whole.item_features is None else whole.item_features.shape[1]
    names = whole.column_names
    if names is None or len(names) != count:
        names = np.array([f"feature {k}" for k in range(count)])
    return np.arange(graph.num_features - count, graph.num_features), names


def _names(graph: Graph, features: np.ndarray) -> np.ndarray:
    places, names = own_features(graph)
    return names[np.searchsorted(places, features)]


def _sample(graph: Graph, mask: np.ndarray | None) -> np.ndarray:
    rows = np.arange(graph.num_nodes) if mask is None else np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // _ROWS]


def _table(tamed: Graph, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These features, their means over the neighbours, and the log degree."""
    own = dense(tamed.matrix[rows][:, features])
    near = dense((averaging(tamed)[rows] @ tamed.matrix)[:, features])
    return np.column_stack([own, near, np.log1p(np.diff(tamed.links.indptr)[rows])]).astype(float)


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / np.where(x.std(0) > 1e-9, x.std(0), np.inf)


def _correlations(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each feature with what the other columns predict for it."""
    z = _standardised(table)
    return (z[:, : weights.shape[1]] * _standardised(z @ weights)).mean(0)


def _regressions(table: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each feature's weights on everything that does not come from its own column."""
    z = _standardised(table)
    gram = z.T @ z / len(z)
    weights = np.zeros((len(gram), len(names)))
    for k, name in enumerate(names):
        others = np.flatnonzero(np.append(np.tile(names != name, 2), True))
        system = gram[np.ix_(others, others)] + _RIDGE * np.eye(len(others))
        weights[others, k] = np.linalg.solve(system, gram[others, k])
    return weights


def _best_threshold(values: np.ndarray, members: np.ndarray) -> tuple[float, float]:
    """The balanced accuracy of the best cut between a class and the rest, and that cut."""
    order = np.argsort(values, kind="stable")
    values, members = values[order], members[order]
    cuts = np.flatnonzero(np.diff(values) > 0)
    if not len(cuts) or min(members.sum(), (~members).sum()) < _FEWEST_MEMBERS:
        return 0.5, 0.0
    gaps = np.abs(members.cumsum() / members.sum() - (~members).cumsum() / (~members).sum())[cuts]
    best = cuts[gaps.argmax()]
    return (1 + gaps.max()) / 2, (values[best] + values[best + 1]) / 2


def _telling(x: Any, labels: np.ndarray) -> np.ndarray:
    """For each feature, the largest share of its variance that one class explains."""
    members = pd.get_dummies(labels).to_numpy(float)
    mean = x.mean(axis=0)
    covariance = (x.T @ members).T / len(labels) - np.outer(members.mean(0), mean)
    variances = np.outer(members.var(0), (x**2).mean(axis=0) - mean**2)
    return (covariance**2 / (variances + 1e-9)).max(0)


@dataclass(frozen=True)
class SourceColumns:
    """Each array has an entry, or a column, for each of ``features``."""

    features: np.ndarray
    """The most telling first."""
    cuts: np.ndarray
    """A threshold that gives a class away, or NaN."""
    above: np.ndarray
    """The share of the rows above it."""
    weights: np.ndarray
    correlations: np.ndarray
    """On rows that did not set the weights."""


class ColumnChecks(Fitted):
    """``graph`` is always as it was given, and ``tamed`` the same with standardised features.

    ``rows`` is a mask of the source's rows, or of the target's, where the two share a graph.
    """

    state: SourceColumns

    def fit(
        self, graph: Graph, tamed: Graph, labels: np.ndarray, rows: np.ndarray | None = None
    ) -> None:
        places = own_features(graph)[0]
        seen = np.flatnonzero(labels >= 0)
        seen = seen[:: 1 + len(seen) // _ROWS]
        if not len(places) or behind(graph).featureless or len(seen) < 2 * _FEWEST_MEMBERS:
            return
        telling = _telling(tamed.matrix[seen][:, places], labels[seen])
        features = places[np.argsort(-telling, kind="stable")[:_FEATURES]]
        table = _table(tamed, features, _sample(graph, rows))
        own = table[:, : len(features)]

        cuts = np.full(len(features), np.nan)
        commonest = pd.Series(labels[seen]).value_counts().index[:_FEATURES]
        for k, values in enumerate(dense(tamed.matrix[seen][:, features]).T):
            accuracy, cut = max(_best_threshold(values, labels[seen] == c) for c in commonest)
            cuts[k] = cut if accuracy >= _GIVEN_AWAY else np.nan

        names = _names(graph, features)
        if (groups := behind(graph).from_groups) is not None and len(groups) == len(places):
            # Each graph has its own groups, and no export can reverse their sizes.
            table = table * np.append(np.tile(~groups[np.searchsorted(places, features)], 2), True)
        halves = table[::2], table[1::2]
        checked = [_correlations(a, _regressions(b, names)) for a, b in (halves, halves[::-1])]
        usable = ((own != 0).mean(0) >= _FILLED) & (len(table) >= _FEWEST)
        self.state = SourceColumns(
            features=features,
            cuts=cuts,
            above=(own > cuts).mean(0),
            weights=_regressions(table, names),
            correlations=np.mean(checked, axis=0) * usable,
        )

    def telling_columns(self, graph: Graph) -> list[str]:
        return (
            list(dict.fromkeys(_names(graph, self.state.features).tolist())) if self.fitted else []
        )

    def forward(self, graph: Graph, tamed: Graph, rows: np.ndarray | None = None) -> list[Finding]:
        if not self.fitted or len(own_features(graph)[0]) == 0:
            return []
        table = _table(tamed, self.state.features, _sample(graph, rows))
        names = _names(graph, self.state.features)
        broken = self._relations(table, names) if len(table) >= _FEWEST else []
        suspects = {name for finding in broken for name in finding.values["columns"]}
        leaks = self._leaks(table, names, suspects)
        return leaks if any(leak.severity == "warning" for leak in leaks) else leaks + broken

    def _leaks(self, table: np.ndarray, names: np.ndarray, suspects: set[str]) -> list[Finding]:
        source = self.state
        now = (table[:, : len(names)] > source.cuts).mean(0)
        minority = np.minimum(source.above, 1 - source.above)
        here = np.where(source.above <= 0.5, now, 1 - now)
        gap = np.abs(here - minority)
        surely = gap > _DEVIATIONS * np.sqrt(minority * (1 - minority) / len(table))
        moved = surely & ((gap > SHIFTED) | (here < minority / _RARER) | (here > minority * _RARER))
        # If the other columns have moved with it, then it is the class balance that has changed.
        then = source.correlations
        moved &= ~((then >= _RELATED) & (_correlations(table, source.weights) >= _KEPT * then))
        leaking = ~np.isnan(source.cuts)
        columns = list(dict.fromkeys(names[leaking].tolist()))
        changed = [
            name for name in columns if name in suspects or moved[leaking & (names == name)].any()
        ]
        if changed:
            text = (
                f"{_called(changed)} gives the label away in the source, and is constant or "
                "different here. If it is filled in only once the label is known, train again "
                f"without it, as with --ignore {changed[0]}"
            )
            return [Finding(text, LEAK, columns=changed)]
        if columns:
            text = (
                f"{_called(columns)} alone tells a class from the others in the source. Make sure "
                "that it is known before the label is"
            )
            return [Finding(text, "column-decides", "note", columns=columns)]
        return []

    def _relations(self, table: np.ndarray, names: np.ndarray) -> list[Finding]:
        source = self.state
        then = source.correlations
        noise = _DEVIATIONS / np.sqrt(len(table))
        followed = (then >= max(_RELATED, noise)) & (table[:, : len(names)].std(0) > 1e-9)
        now = _correlations(table, source.weights)
        reversed_ = followed & (now <= _REVERSED * then) & (now < -noise)
        # A weak relation, such as that of a column's blanks, may turn while its values' holds.
        partly_kept = np.isin(names, names[followed & (now >= _KEPT * then)])
        reversed_ &= (then >= _STRONG) | ~partly_kept
        if reversed_.any():
            # One reversed column spoils what it predicts too. It is the one that mends the most.
            mended = {}
            for name in dict.fromkeys(names[reversed_].tolist()):
                signs = np.append(np.where(np.tile(names == name, 2), -1, 1), 1)
                again = _correlations(table * signs, source.weights)
                mended[name] = again[followed].sum() / then[followed].sum()
            columns = [
                name for name, share in mended.items() if share >= max(mended.values()) - _TIED
            ]
            text = (
                f"{_called(columns)} relates to the other columns in the opposite way to the "
                "source. Its sign, or its coding, may be reversed: check how it was exported"
            )
            return [Finding(text, REVERSED, columns=columns)]
        gone = followed & (then >= _STRONG) & (now < _GONE * then) & (then - now > noise)
        gone &= ~partly_kept  # since a wrong join spoils all of a column
        if not gone.any():
            return []
        columns = list(dict.fromkeys(names[gone].tolist()))
        text = (
            f"{_called(columns)} no longer relates to the other columns as it did in the source. "
            "Check that it is joined to the right rows, and still means the same"
        )
        return [Finding(text, UNRELATED, columns=columns)]


def _called(columns: list[str]) -> str:
    return "column " + " or ".join(map(repr, columns[:_NAMED]))
