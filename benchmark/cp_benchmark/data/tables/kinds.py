"""A table of nodes with a column for their kind, and a table of edges, as a database."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.tables import layout
from cp_benchmark.data.tables.database import Sheet
from cp_benchmark.data.tables.dates import with_dates
from cp_benchmark.data.tables.reading import as_dataset, understood, with_time
from cp_plugins.errors import InputError

_NAMES = ("kind", "type", "node_type", "nodetype", "edge_type", "relation", ":label", ":type")
_MOST = 30  # kinds


def _kinds(columns: dict[str, Any] | None) -> tuple[str, pd.Categorical] | None:
    for name in _NAMES:
        column = (columns or {}).get(name)
        if isinstance(column, pd.Categorical) and 1 < len(column.categories) <= _MOST:
            return name, column.map(tidy, na_action="ignore").astype("category")
    return None


def labelled_kind(dataset: Dataset, options: ReadOptions) -> str | None:
    """The one kind of node that has labels, if the others are only there to be linked to.

    That shows in columns that only some kinds fill, or in edges that join unlike kinds.
    """
    if (
        options.items != "nodes"
        or not options.edge_columns
        or not (found := _kinds(dataset.columns))
    ):
        return None
    name, kinds = found
    if options.kind is not None or options.features:
        return options.kind
    labels = dataset.numbers if dataset.labels is None else dataset.labels
    if labels is None or name in options.dividing:
        return None
    own = pd.unique(np.asarray(kinds)[~pd.isna(labels)])
    first, second = dataset.graph.links.nonzero()
    across = len(first) and np.mean(kinds.codes[first] != kinds.codes[second]) > 1 / 2
    return str(own[0]) if len(own) == 1 and across else None


def _sheet(
    name: str, columns: dict[str, Any], keys: dict[str, Any], rows: np.ndarray, order: Any
) -> Sheet:
    own = {column: values[rows] for column, values in columns.items()}
    own = {
        k: v.remove_unused_categories() if isinstance(v, pd.Categorical) else v
        for k, v in own.items()
        if not pd.isna(v).all()
    }
    texts = {column: pd.Categorical(values[rows]) for column, values in keys.items()}
    return with_dates(Sheet(name, int(rows.sum()), texts | own, texts), order)


def _as_dataset(
    name: str, sheets: dict[str, Sheet], main: str, known: dict[str, Any], options: ReadOptions
) -> Dataset:
    """``known`` has what a schema need not say."""
    given = layout.stated(options.layout, sheets)
    stated = with_time({own: known[own] | entry for own, entry in given.items()}, main, options)
    notes: list[str] = []
    return as_dataset(name, understood(sheets, main, stated, options, notes), options, notes)


def has_dated_edges(dataset: Dataset) -> bool:
    if dataset.edges is None or dataset.items is not None or dataset.database is not None:
        return False
    edges = Sheet("edges", dataset.edges.ends.shape[1], dataset.edges.columns, {})
    return bool(with_dates(edges, dataset.date_order).dates)


def as_tables(dataset: Dataset, options: ReadOptions) -> Dataset:
    """A graph with dated edges as a database, in which each node sees only its own past."""
    if dataset.edges is None:
        raise InputError(f"{dataset.name}'s edges lack the column of times that the model needs")
    ids, ends = dataset.node_ids, dataset.edges.ends
    columns = dict(dataset.edges.columns)
    if ((weights := dataset.graph.links[tuple(ends)]) > 1).any():
        columns["weight"] = weights
    keys = {"source": ids[ends[0]], "target": ids[ends[1]]}
    sheets = {
        "nodes": _sheet(
            "nodes", dataset.columns or {}, {"id": ids}, np.ones(len(ids), bool), options.dates
        ),
        "edges": _sheet("edges", columns, keys, np.ones(ends.shape[1], bool), options.dates),
    }
    known: dict[str, dict[str, Any]] = {
        "nodes": {"key": ["id"], "links": {}, "lasting": True},
        "edges": {"key": [], "links": dict.fromkeys(keys, "nodes.id")},
    }
    tables = _as_dataset(dataset.name, sheets, "nodes", known, options)
    return replace(
        dataset,
        graph=tables.graph,
        database=tables.database,
        edges=None,
        columns=dataset.columns or {},
    )


def by_kind(dataset: Dataset, main: str, options: ReadOptions) -> Dataset:
    """A table for each kind of node, and one for each kind of edge between two kinds."""
    name, kinds = _kinds(dataset.columns) or ("", pd.Categorical([]))
    kind_of = np.asarray(kinds.add_categories("?").fillna("?"), object)
    ids = dataset.node_ids
    columns = {k: v for k, v in (dataset.columns or {}).items() if k != name}
    sheets = {
        kind: _sheet(kind, columns, {"id": ids}, kind_of == kind, options.dates)
        for kind in sorted({*kind_of})
    }
    known: dict[str, dict[str, Any]] = {kind: {"key": ["id"], "links": {}} for kind in sheets}

    ends = dataset.edges.ends if dataset.edges else np.array(dataset.graph.arcs.nonzero())
    columns = dict(dataset.edges.columns) if dataset.edges else {}
    relation, relations = _kinds(columns) or ("", pd.Categorical(np.full(ends.shape[1], "to")))
    columns.pop(relation, None)
    parts = pd.DataFrame({"a": kind_of[ends[0]], "r": np.asarray(relations), "b": kind_of[ends[1]]})
    for (first, how, second), places in parts.fillna("to").groupby(["a", "r", "b"]).indices.items():
        own = f"{first}_{how}_{second}"
        rows = np.isin(np.arange(len(parts)), places)
        keys = {"source": ids[ends[0]], "target": ids[ends[1]]}
        sheets[own] = _sheet(own, columns, keys, rows, options.dates)
        known[own] = {"key": [], "links": {"source": f"{first}.id", "target": f"{second}.id"}}

    result = _as_dataset(dataset.name, sheets, main, known, options)
    labels = dataset.numbers if dataset.labels is None else dataset.labels
    result.set_labels(None if labels is None else labels[kind_of == main])
    note = f"only the nodes whose {name!r} is {main!r} are labelled. The others are linked tables"
    return replace(result, notes=[*dataset.notes, note, *result.notes], kind=main)
