"""From a graph as it was read to its features. A fit and a prediction take the same road.

A fit first chooses plans and a schema, which the model keeps. ``derived`` and ``encode`` then make
any graph's features by them.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cp_benchmark.data import drift, edge_columns
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.items import joined
from cp_benchmark.data.labelling import Labelling
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.schema import Schema, encode, fields_of, fit_schema, item_schema
from cp_benchmark.data.tables import planning
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import labelled, without


def derived(
    dataset: Dataset, plans: Schema, labels: np.ndarray | None = None, classes: Sequence[str] = ()
) -> Dataset:
    """With the columns that come from its edges' columns, or from its database's other tables.

    ``labels`` are those that such columns may read.
    """
    if tables := plans.get("tables"):
        if dataset.database is None:
            raise InputError(
                f"the model was trained on several tables, and {dataset.name} is a graph"
            )
        dataset = planning.with_features(dataset, tables, labels, classes)
    return edge_columns.with_edge_features(dataset, plans.get("edges"))


def planned(
    datasets: list[Dataset], labelling: Labelling, options: ReadOptions, notes: list[str]
) -> tuple[list[Dataset], Schema]:
    """The datasets with their derived columns, and the plans for those. The target comes last."""
    if len({dataset.database is None for dataset in datasets}) > 1:
        raise InputError("one of the source and the target is a database, and the other a graph")
    labels = None if labelling.target is None else labelling.training[0]
    plans: Schema = {}
    if datasets[0].database is not None:
        plans["tables"] = planning.plan_for(
            datasets[0], options, labels, labelling.classes, labelling.target
        )
    elif edges := edge_columns.plan_for(datasets, options, notes):
        plans["edges"] = edges
    datasets = [derived(dataset, plans, labels, labelling.classes) for dataset in datasets]
    if "tables" in plans and labels is not None:
        datasets[0], plans["tables"] = planning.without_constants(datasets[0], plans["tables"])
    return datasets, plans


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
    again = planning.with_shares(dataset, schema["tables"], labels, labelling.classes)
    return encode(again, schema, [])
