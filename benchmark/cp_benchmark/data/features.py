"""From a graph as it was read to its features. A fit and a prediction take the same road.

A fit first chooses plans and a schema, which the model keeps. ``derived`` and ``encode`` then make
any graph's features by them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cp_benchmark.data import drift, edge_columns, leaks, maturity, splits
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.items import joined
from cp_benchmark.data.labelling import Labelling
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.schema import Schema, encode, fields_of, fit_schema, item_schema
from cp_benchmark.data.splits import Order
from cp_benchmark.data.tables import kinds, moments, planning
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import labelled, without

_DEGREE = "its degree"

Reasons = dict[str, str]
"""By column, why it is left out."""


def derived(dataset: Dataset, plans: Schema, trained: np.ndarray) -> Dataset:
    """With the columns that come from its edges' columns, or from its database's other tables.

    ``trained`` is True for the rows that have a label.
    """
    if tables := plans.get("tables"):
        if dataset.database is None:
            raise InputError(
                f"the model was trained on several tables, and {dataset.name} is a graph"
            )
        dataset = planning.with_features(dataset, tables, trained)
    return edge_columns.with_edge_features(dataset, plans.get("edges"))


def with_labels(
    dataset: Dataset, plans: Schema, labels: np.ndarray, classes: Sequence[str]
) -> Dataset:
    """After ``derived``: with the columns that read these labels."""
    if not plans.get("tables", {}).get("usual"):
        return dataset
    if waiting := plans.get("maturity"):
        labels = without(
            labels, maturity.unripe(waiting, splits.times_of(dataset, waiting["column"]))
        )
    return planning.with_shares(dataset, plans["tables"], labels, classes)


def encoded(dataset: Dataset, schema: Schema, classes: int, notes: list[str]) -> Graph:
    """The last step, for a target."""
    graph = encode(dataset, schema, notes)
    if waiting := schema.get("maturity"):
        graph.offsets = maturity.offsets(
            waiting, splits.times_of(dataset, waiting["column"]), classes
        )
    return graph


def planned(
    datasets: list[Dataset],
    labelling: Labelling,
    order: Order,
    options: ReadOptions,
    notes: list[str],
) -> tuple[list[Dataset], Schema]:
    """The datasets with their derived columns, and the plans for those. The target comes last."""
    if len({dataset.database is None for dataset in datasets}) > 1:
        raise InputError("one of the source and the target is a database, and the other a graph")
    plans: Schema = {}
    grows = labelling.target is not None and order.times is not None and options.edge_columns
    if (grows or options.as_of or options.layout) and all(map(kinds.has_dated_edges, datasets)):
        datasets = [kinds.as_tables(dataset, options) for dataset in datasets]
        plans["dated"] = datasets[0].database.layout  # type: ignore[union-attr]
    if database := datasets[0].database:
        plans["tables"] = planning.plan_for(datasets, labelling, options, order.delay)
        plans["moment"] = moments.in_words(database, plans["tables"])
    elif edges := edge_columns.plan_for(datasets, options, notes):
        plans["edges"] = edges

    trained = [labelled(labels) for labels in labelling.training]
    trained += [np.zeros(datasets[-1].rows.graph.num_nodes, bool)]
    datasets = [derived(own, plans, rows) for own, rows in zip(datasets, trained, strict=False)]
    if labelling.target is None:
        return datasets, plans
    dataset = with_labels(datasets[0], plans, labelling.training[0], labelling.classes)
    if tables := plans.get("tables"):
        made = {name: (dataset.columns or {})[name] for name in tables["features"]}
        idle = {
            name for name, own in made.items() if isinstance(own, np.ndarray) and not np.ptp(own)
        }
        dataset, plans["tables"] = dataset.without(idle), planning.without_features(tables, idle)
    return [dataset], plans


def _leaks_in_graph(datasets: list[Dataset], labelling: Labelling, rows: np.ndarray) -> Reasons:
    ends = datasets[0], datasets[-1]
    source, target = (dict(own.rows.columns or {}) for own in ends)
    if datasets[0].items is None:  # the degree is only a witness
        for columns, own in zip((source, target), ends, strict=True):
            columns[_DEGREE] = rankdata(np.diff(own.graph.links.indptr)) / own.graph.num_nodes
    found = leaks.find(source, labelling.training[0], target, rows, {})
    return {name: reason for name, reason in found.items() if name != _DEGREE}


def _leaks_in_database(
    datasets: list[Dataset], labelling: Labelling, rows: np.ndarray, origins: Mapping[str, str]
) -> Reasons:
    database: Any = datasets[0].database
    source, target = (own.columns or {} for own in (datasets[0], datasets[-1]))
    if database.is_forecast:  # whose own columns come from earlier events
        source = {name: source[name] for name in origins if name in source}
    earlier = datasets[0].view.earlier_tables
    found = leaks.find(source, labelling.training[0], target, rows, origins)
    return {
        k: why for k, why in found.items() if origins.get(k, "").partition(".")[0] not in earlier
    }


def without_leaks(
    datasets: list[Dataset], plans: Schema, labelling: Labelling, options: ReadOptions
) -> tuple[list[Dataset], Schema]:
    """The plans gain ``left_out``: each leaking column or table, with the reason."""
    source, target = datasets[0].rows, datasets[-1].rows
    rows = np.ones(target.graph.num_nodes, bool) if labelling.target is None else labelling.target
    origins = plans.get("tables", {}).get("origins", {})
    prefix, of_parents = "", {}
    if database := source.database:
        prefix = "" if "dated" in plans else f"{database.main}."
        found = _leaks_in_database(datasets, labelling, rows, origins)
        of_parents = leaks.running_totals(database, labelling.training[0])
        of_parents |= leaks.snapshots(database)
    else:
        found = _leaks_in_graph(datasets, labelling, rows)
    found = {name: reason for name, reason in found.items() if name not in options.dividing}
    left_out = {origins.get(name) or prefix + name: why for name, why in found.items()} | of_parents

    columns = source.columns or {}
    kept = set(map(tidy, options.keep))
    names = {*columns, *origins.values(), *(prefix + name for name in columns)}
    if wrong := sorted(kept - names - {name.partition(".")[2] for name in names}):
        raise InputError(f"--keep: {source.name} has an {unknown('column', wrong[0], names)}")
    left_out = {k: why for k, why in left_out.items() if not {k, k.partition(".")[2]} & kept}
    left_out = {
        k: why for k, why in left_out.items() if "." not in k or k.partition(".")[0] not in left_out
    }
    dropped = {name for name in columns if prefix + name in left_out}
    dropped |= {n for n, own in origins.items() if {own, own.partition(".")[0]} & left_out.keys()}
    if "tables" in plans:
        plans = plans | {"tables": planning.without_features(plans["tables"], dropped)}
    if left_out:
        plans = plans | {"left_out": left_out}
    return [dataset.without(dropped) for dataset in datasets], plans


def _without_unlearnable(dataset: Dataset, trained: np.ndarray, notes: list[str]) -> Dataset:
    columns = dataset.rows.columns or {}
    empty = [k for k, own in columns.items() if pd.isna(own[trained]).all() and pd.notna(own).any()]
    if empty:
        notes.append(f"ignored columns that are empty in every labelled row: {listed(empty)}")
    return dataset.without(empty)


def fitted_schema(
    datasets: list[Dataset],
    labelling: Labelling,
    shifting: set[str],
    options: ReadOptions,
    notes: list[str],
) -> Schema:
    """On one graph a value means the same in every row, so all rows set the scales and the words.

    ``shifting`` has the columns by which such a graph's target was chosen.
    """
    if labelling.target is not None:
        datasets = [_without_unlearnable(datasets[0], labelled(labelling.training[0]), notes)]
    target = datasets[-1]
    sources = datasets[:-1] or datasets
    table = joined(sources, notes)
    own_table = joined([source.rows for source in sources], notes) if target.items else table
    schema = fit_schema(table, target, notes, options)
    if target.items is not None:
        schema |= item_schema(own_table, target.items, notes, options)
    if labelling.target is not None:
        for field in fields_of(schema):
            if field["name"] in shifting or field.get("kind") == "date":
                field["shifts"] = True
        table = target.part(labelled(labelling.training[0]))
        own_table = table.rows
        schema["one_graph"] = True
    schema = drift.summarised(schema, table)
    if "items" in schema:
        schema["items"] = drift.summarised(schema["items"], own_table)
    return schema


def rebuilder(
    dataset: Dataset, schema: Schema, labelling: Labelling
) -> Callable[[np.ndarray], Graph] | None:
    """If some features read labels: what makes the graph again, from a mask of those labels."""
    if not schema.get("tables", {}).get("usual"):
        return None
    return partial(_rebuilt, dataset, schema, labelling)


def _rebuilt(dataset: Dataset, schema: Schema, labelling: Labelling, visible: np.ndarray) -> Graph:
    labels = without(labelling.training[0], ~visible)
    return encode(with_labels(dataset, schema, labels, labelling.classes), schema, [])
