"""Arranges a graph as it was read for what a head classifies, and joins several sources."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.readers.matrices import SEVERAL
from cp_plugins.errors import InputError
from cp_plugins.graph.items import distinct_edges, union
from cp_plugins.heads import link
from cp_plugins.heads.edge import AGREEMENT, agreement

LINKS = ("none", "link")
DERIVED = "the edges have no labels, so they are classed by whether their ends share one"


def label_sets(dataset: Dataset) -> tuple[list[str], np.ndarray] | None:
    if dataset.label_sets is not None or dataset.labels is None:
        return dataset.label_sets
    count = len(dataset.classes)
    rows = np.vstack([np.eye(count, dtype=np.int8), np.full(count, -1, np.int8)])
    return dataset.classes, rows[dataset.labels.codes]


def _edges(dataset: Dataset, derive: bool) -> Dataset:
    graph, items, sets = dataset.graph, dataset.items, label_sets(dataset)
    if graph.pairs is None or items is None:
        graph = graph.with_items(pairs=(pairs := distinct_edges(graph)))
        items = table_of(dataset.name, pairs.shape[1])
    assert graph.pairs is not None
    ends = dataset.node_ids.astype(str).astype(object)[graph.pairs]
    items = replace(items, ids=ends[0] + " -> " + ends[1])
    if derive and items.labels is None and sets is not None:
        items.labels = pd.Categorical.from_codes(agreement(sets[1], graph.pairs), list(AGREEMENT))
    return replace(dataset, graph=graph, items=items, label_sets=sets)


def _pairs(dataset: Dataset, share: float) -> Dataset:
    """The edges are hidden before any feature is made from them."""
    hidden = link.hide(dataset.graph, share, dataset.name)
    labels = pd.Categorical.from_codes(hidden.y, list(LINKS))
    return replace(dataset, graph=hidden.graph, items=table_of(dataset.name, len(labels), labels))


def arranged(dataset: Dataset, items: str, derive: bool = False, training: bool = False) -> Dataset:
    """With ``derive``, edges without labels are classed by their ends' labels."""
    if (dataset.graph.members is not None) != (items == "graphs"):
        raise InputError(
            f"{dataset.name} is one graph, and the head needs a set of them"
            if items == "graphs"
            else f"{dataset.name} is a set of graphs: classify them with --head graph"
        )
    if items in ("nodes", "graphs"):
        return dataset
    dataset = replace(dataset, notes=[note for note in dataset.notes if SEVERAL not in note])
    if items == "labels":
        return replace(dataset, label_sets=label_sets(dataset), labels=None)
    if items == "edges":
        return _edges(dataset, derive)
    return _pairs(dataset, link.TO_TRAIN if training else link.TO_SCORE)


def class_names(dataset: Dataset, items: str) -> list[str]:
    return (
        dataset.label_sets[0] if items == "labels" and dataset.label_sets else dataset.rows.classes
    )


def _joined_column(name: str, parts: list[Any]) -> Any:
    if len({isinstance(part, pd.Categorical) for part in parts}) > 1:
        raise InputError(
            f"column {name!r} is numeric in only some sources. Correct it, or pass --categorical "
            f"{name} or --ignore {name}"
        )
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return union_categoricals([p.set_categories(p.categories.astype(object)) for p in parts])


def joined(datasets: Sequence[Dataset], notes: list[str]) -> Dataset:
    """One table of the columns that all have, to fit a schema on."""
    first, name = datasets[0], " + ".join(dataset.name for dataset in datasets)
    if len({dataset.columns is None for dataset in datasets}) > 1:
        raise InputError(f"of {name}, only some have named columns. Give all in one form")
    if len(datasets) == 1 or first.columns is None:
        return first
    each = [dataset.columns or {} for dataset in datasets]
    common = [key for key in each[0] if all(key in own for own in each)]
    if partial := sorted({key for own in each for key in own} - set(common)):
        notes.append(f"ignored features that only some sources have: {', '.join(partial[:8])}")
    labels = [dataset.labels for dataset in datasets]
    return replace(
        first,
        name=name,
        graph=union([dataset.graph for dataset in datasets]),
        labels=None if any(own is None for own in labels) else _joined_column("label", labels),
        ids=np.concatenate([dataset.node_ids for dataset in datasets]),
        columns={key: _joined_column(key, [own[key] for own in each]) for key in common},
    )
