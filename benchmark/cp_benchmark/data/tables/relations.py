"""The edges among a database's labelled rows: a relation for each key that two of them share."""

from collections.abc import Iterator

import numpy as np

from cp_benchmark.data.tables.history import History
from cp_benchmark.data.tables.views import FOLDS, View, role
from cp_plugins.graph import Graph
from cp_plugins.graph.relations import Relations, arcs_between

_NEAREST = 3  # rows with the same key that each is joined to, so that a common key costs no more
_MOST = 12  # relations

Ends = tuple[np.ndarray, np.ndarray]


def _sharing(view: View, owners: np.ndarray, rows: np.ndarray, since: np.ndarray | float) -> Ends:
    """The latest earlier rows. Without times they are of the row's own fold, whose features hold
    none of that fold's labels."""
    if view.dated:
        history = History(owners, np.maximum(view.times[rows], since))
        span = history.before(owners, view.cutoffs[rows])
    else:
        owners = np.where(owners < 0, -1, owners * FOLDS + view.folds[rows])
        places = view.order[rows]
        history = History(owners, places)
        span = history.before(owners, places)
    entries = np.concatenate([history.row(span, back) for back in range(1, _NEAREST + 1)])
    return np.tile(rows, _NEAREST)[entries >= 0], rows[entries[entries >= 0]]


def _direct(view: View, rows: np.ndarray, others: np.ndarray) -> Ends:
    if view.dated:
        kept = view.times[others] < view.cutoffs[rows]
    else:
        kept = view.folds[others] == view.folds[rows]
    return rows[kept & (others >= 0)], others[kept & (others >= 0)]


def _named(view: View) -> Iterator[tuple[str, Ends]]:
    every = np.arange(view.main.size)
    for anchor in view.anchors:
        if anchor.depth == 1 and anchor.table == view.main.name:
            yield anchor.name, _direct(view, every, anchor.rows)
        elif anchor.depth == 1:
            yield (
                f"the same {anchor.name.removeprefix('its ')}",
                _sharing(view, anchor.rows, every, -np.inf),
            )
    for events, link, seen in view.bridges():
        name = f"{role(link, view.database)} in {events.name}"
        if link.parent == view.main.name:
            yield f"its {name}", _direct(view, events.owners[seen], link.rows[seen])
        else:
            yield (
                f"the same {name}",
                _sharing(view, link.rows[seen], events.owners[seen], events.times[seen]),
            )


def _existing(view: View, ends: Ends) -> Ends:
    """Without entities that begin after the tables were frozen, though an event names them."""
    if view.dated or view.main.times is None:
        return ends
    is_later = view.main.times >= view.cutoffs.max()
    kept = ~is_later[ends[0]] & ~is_later[ends[1]]
    return ends[0][kept], ends[1][kept]


def graph_of(view: View) -> Graph:
    size = view.main.size
    pairs = zip(range(_MOST), _named(view), strict=False)
    relations = Relations(
        {name: arcs_between(*_existing(view, ends), size) for _, (name, ends) in pairs}, view.dated
    )
    both_ways = None if view.dated else np.array(relations.union(size).nonzero())
    graph = Graph(np.ones((size, 1), np.float32), both_ways)
    graph.forget_direction()
    graph.relations = relations
    return graph
