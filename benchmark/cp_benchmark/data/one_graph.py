"""A task from one graph: its labelled rows are the source, and the others the target."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data import drift, known, splits
from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.edge_columns import plan_for, with_edge_features
from cp_benchmark.data.freezing import frozen
from cp_benchmark.data.items import DERIVED, arranged, class_names
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.nodes import MASKS
from cp_benchmark.data.readers.options import Condition
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.schema import Schema, encode, fit_schema, item_schema
from cp_benchmark.data.tables import planning
from cp_benchmark.data.task import (
    Calendar,
    Task,
    class_numbers,
    classes_of,
    resolved,
    several_sources,
)
from cp_plugins.errors import ConfigError, InputError, listed
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.labels import UNLABELLED, labelled
from cp_plugins.graph.split import Split
from cp_plugins.heads.labels.numbers import VALUE
from cp_plugins.registry import Registry
from cp_plugins.registry.items import ITEM_KINDS

OPEN_ROWS = "its unlabelled rows"
"""What the target is called without a split."""


def without_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows, UNLABELLED, labels.T).T


def _labels(
    dataset: Dataset,
    hidden: np.ndarray,
    answers: known.Answers,
    options: ReadOptions,
    notes: list[str],
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The classes, the labels to train on, and all that the graph has.

    A class that only hidden rows have must leave no trace in the model.
    """
    items = options.items
    classes = (
        class_names(dataset, items) if answers else classes_of([dataset], dataset, items, notes)
    )
    classes = [VALUE] if options.numeric else classes
    given = class_numbers(dataset, classes, items)
    numeric = known.are_numbers(classes)
    if given is not None and given.ndim == 1 and not numeric:
        classes = [classes[k] for k in np.unique(given[~hidden & (given >= 0)])]
    if new := known.new_classes(answers, classes):
        notes += [f"the known labels add the classes {listed(new)}"] if classes else []
        classes = [*classes, *new]
    if len(classes) < 2 and not numeric:
        found = f"only the class {classes[0]!r}" if classes else "no label"
        raise InputError(f"the rows to train on have {found}: they need two classes")
    given = class_numbers(dataset, classes, items)
    given = np.full(len(hidden), UNLABELLED) if given is None else given
    training = without_rows(given, hidden)
    for row, number in known.numbered(answers, classes, "known").items():
        training[row] = number
    return classes, training, given


def _calendar(
    dataset: Dataset, options: ReadOptions, source: np.ndarray, target: np.ndarray, notes: list[str]
) -> Calendar | None:
    if (database := dataset.database) and (main := database.labelled).times is not None:
        return Calendar(
            str(main.time), main.times, are_days=any(s.dates for s in database.sheets.values())
        )
    name = options.time
    if (
        name is None
        and options.group is None
        and (name := splits.evident_time(dataset, source, target))
    ):
        notes.append(
            f"the rows to label are the latest by {name!r}, which is taken as their --time"
        )
    if name is None:
        return None
    cells = splits.column(dataset, name, "--time")
    days = splits.as_days(cells)
    if (times := splits.times_in(cells) if days is None else days) is None or cells.blank.all():
        raise InputError(f"--time: column {cells.name!r} has neither dates nor numbers")
    if blank := int(np.isnan(times).sum()):
        notes.append(f"{blank:,} rows have no {cells.name!r}, and count as the earliest")
    return Calendar(cells.name, times, are_days=days is not None)


def _without_dividers(
    dataset: Dataset, options: ReadOptions, source: np.ndarray, target: np.ndarray, notes: list[str]
) -> Dataset:
    """A column that names the target, or its groups, has no value that training could learn."""
    columns = dict(dataset.rows.columns or {})
    condition = options.split and Condition.parse(options.split)
    naming = [condition.column] if condition and condition.sign in ("=", "!=") else []
    naming += [tidy(options.group)] if options.group else []
    for name in options.dividing & columns.keys():
        values = pd.Series(columns[name])
        unseen = name in naming and not values[target].dropna().isin(values[source]).any()
        if unseen:
            notes.append(
                f"column {name!r} is no feature: the source has none of the target's values"
            )
        if unseen or name in (*MASKS, *map(tidy, options.ignore)):
            del columns[name]
    rows = dataset.rows if dataset.rows.columns is None else replace(dataset.rows, columns=columns)
    return rows if dataset.items is None else replace(dataset, items=rows)


def _schema(
    dataset: Dataset, source: np.ndarray, shifting: set[str], options: ReadOptions, notes: list[str]
) -> Schema:
    """A value means the same in every row, so all rows set the scales and the words."""

    def summarised(schema: Schema, table: Dataset) -> Schema:
        for field in schema.get("fields", []):
            if field["name"] in shifting or field.get("kind") == "date":
                field["shifts"] = True
        return drift.summarised(schema, table)

    trained_on = dataset.part(source)
    schema = summarised(fit_schema(dataset, dataset, notes, options), trained_on)
    if dataset.items is not None:
        own = item_schema(dataset.items, dataset.items, notes, options)
        schema |= {"items": summarised(own["items"], trained_on.rows)} if own else {}
    return frozen(schema, dataset) | {"one_graph": True}


def make_split_task(
    whole: Dataset, options: ReadOptions, handed: Any = None, calibration: Any = None
) -> Task:
    options = resolved(options, whole)
    items = options.items
    if not ITEM_KINDS[items].on_one_graph:
        raise ConfigError(f"to classify {items}, give a source and a separate target")
    derive = ARRANGEMENTS[items].derives([whole])
    dataset = arranged(whole, items, derive)
    notes = [] if dataset.quiet else [f"{dataset.name}: {note}" for note in dataset.notes]
    notes += [DERIVED] * derive
    remarks = [] if dataset.quiet else notes
    ids = dataset.rows.node_ids
    keys = dataset.keys
    answers, drawn = (
        known.read_answers(
            table, ids, class_names(dataset, items), options, notes, dataset.rows.aliases
        )
        for table in (handed, calibration)
    )

    hidden = np.zeros(len(ids), bool)
    if options.split:
        hidden = splits.matching_rows(dataset, options.split, notes)
    classes, training, given = _labels(dataset, hidden, answers, options, notes)
    source = labelled(training)
    target = ~source & hidden if options.split else ~source
    if not source.any():
        raise InputError("the rows to train on have no label")
    if not target.any():
        raise InputError(
            f"every row of {dataset.name} has a label, so none is left to predict. To score the "
            "model on some, name them with --split, or give a second graph"
        )
    if source[list(drawn)].any():
        raise InputError("calibration labels must not be among the known ones")
    if not options.numeric and (given[target] >= len(classes)).any():
        foreign = [name for name in class_names(dataset, items) if name not in classes]
        notes.append(f"the source lacks the target's classes {listed(foreign)}")

    calendar = _calendar(dataset, options, source, target, notes)
    groups = options.group and np.asarray(splits.column(dataset, options.group, "--group").column)
    dataset = _without_dividers(dataset, options, source, target, notes)
    tables = None
    if dataset.database is not None:
        tables = planning.plan_for(dataset, options, training, classes, target)
        dataset = planning.with_shares(
            planning.with_aggregates(dataset, tables), tables, training, classes
        )
        dataset, tables = planning.without_constants(dataset, tables)
    plan = plan_for([dataset], replace(options, time=calendar and calendar.column), remarks)
    dataset = with_edge_features(dataset, plan)
    shifting = options.dividing | ({calendar.column} if calendar else set())
    schema = _schema(dataset, source, shifting, options, remarks)
    schema |= {"edges": plan} if plan else {}
    schema |= {"tables": tables} if tables else {}
    schema |= {} if dataset.items is None else {"derived": derive}
    graph = encode(dataset, schema, remarks)
    found = drift.check(dataset.part(target), schema)
    found.warnings += known.misspelt(
        [name for name in classes if name not in (*class_names(dataset, items), VALUE)],
        class_names(dataset, items),
    )
    return Task(
        names=(dataset.name, options.split or OPEN_ROWS),
        source=LabelledGraph(
            graph, training, dataset.train_mask if dataset.items is None else None
        ),
        target=graph,
        target_ids=ids,
        keys=keys,
        classes=classes,
        truth=known.unscored(without_rows(given, ~target), list(drawn)),
        truth_sets=ARRANGEMENTS[items].every_label(dataset, classes),
        calibration=known.numbered(drawn, classes, "calibration"),
        schema=schema,
        options=options,
        notes=list(dict.fromkeys(notes)),
        drift=found,
        published=dataset.quiet,
        split=Split(target, calendar and calendar.values, groups),
        calendar=calendar,
        database=whole.database.described() if whole.database else None,
    )


def load_split_task(
    graph: Any,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    *,
    known: Any = None,
    calibration: Any = None,
) -> Task:
    """From a dataset's name, a path, data frames or another graph."""
    options = options or ReadOptions()
    if len(graphs := several_sources(graph, options.items)) > 1:
        raise ConfigError("several sources need a target")
    task = make_split_task(load(graphs[0], options, registry), options, known, calibration)
    pa.default_memory_pool().release_unused()  # the table's columns were Arrow's
    return task
