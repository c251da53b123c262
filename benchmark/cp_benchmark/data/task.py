"""Makes a task from what a user names: one graph or two, or a database."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data import drift, features, known, labelling, maturity, splits
from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.forecasts.rows import LAST_WINDOW
from cp_benchmark.data.freezing import frozen
from cp_benchmark.data.items import DERIVED, arranged
from cp_benchmark.data.problem import Task as Task
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.folder import TABLES
from cp_benchmark.data.schema import encode, fields_of, is_sentence, whole_for_links
from cp_benchmark.data.tables.database import Database
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.items import union
from cp_plugins.graph.labels import labelled, without
from cp_plugins.graph.split import Split
from cp_plugins.registry import Registry
from cp_plugins.registry.items import ITEM_KINDS
from cp_plugins.training.problem import check_width

OPEN_ROWS = "its unlabelled rows"
"""What the target within a graph is called without a split."""


def several_sources(source: Any, items: str) -> list[Any]:
    """A list has several sources, unless it is a pair of tables or a set of graphs."""
    if not isinstance(source, list | tuple) or not source:
        return [source]
    files = (isinstance(p, str | Path) and Path(p).suffix.lower() in TABLES for p in source)
    if any(isinstance(part, pd.DataFrame) for part in source) or all(files):
        return [source]
    one_set = (
        ARRANGEMENTS[items].of_sets
        and hasattr(source[0], "edge_index")
        and not hasattr(source[0], "to_data_list")
    )
    return [source] if one_set else list(source)


def unjoined_error(table: str, lines: str) -> InputError:
    return InputError(
        f"no key joins {table} to another table. Say which does, in a file for --schema:\n{lines}\n"
        f"To use that table alone, pass --tables {table}"
    )


def _of_database(options: ReadOptions, source: Dataset, database: Database) -> ReadOptions:
    if database.main is None:
        raise InputError(f"{source.name} has several tables: pass --label-column TABLE.COLUMN")
    if lines := database.unjoined:
        raise unjoined_error(database.labelled.name, lines)
    label = [source.label_name] if source.label_name else options.label_column
    options = replace(options, layout=database.layout, label_column=label, kind=source.kind)
    if source.kind is None:
        options = replace(options, tables=list(database.tables))
    if source.asked is not None:
        since = float(database.labelled.times[-1])  # type: ignore[index]
        options = replace(options, forecast=options.forecast | {"since": since})
    return options


def as_found(options: ReadOptions, source: Dataset) -> ReadOptions:
    """With the label type that the source turned out to have, and any database's layout."""
    if source.database is not None:
        options = _of_database(options, source, source.database)
    if source.rows.numbers is not None:
        return replace(options, label_type="number")
    return replace(options, label_type="class") if options.label_type == "auto" else options


def following(options: ReadOptions, source: Dataset) -> ReadOptions:
    """Options that make a second graph's columns mean what the first one's do."""
    columns = (source.columns or {}) | (source.rows.columns or {})
    features = list(columns)
    texts = [name for name, column in columns.items() if isinstance(column, pd.Categorical)]
    options = as_found(options, source)
    if source.database is not None:
        features = features or ["id"]
        if source.kind is None:
            texts = [f"{source.database.main}.{name}" for name in texts]
    return replace(options, features=features, categorical=[*options.categorical, *texts])


def load_task(
    source: Any,
    target: Any = None,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    *,
    known: Any = None,
    calibration: Any = None,
) -> Task:
    """Read the graphs, and match their features and classes.

    Args:
        source: A dataset's name, a path, data frames or a graph object; or a list of those.
        target: The same. Without it, the target is the source's unlabelled rows, or its split.
        options: How to read them.
        registry: Has any plugins' datasets and kinds of column.
        known: Target labels to train on: a file, a data frame or a mapping from id.
        calibration: Target labels that only set the width of sets and intervals.
    """
    options = options or ReadOptions()
    given = several_sources(source, options.items)
    if target is None and given[1:]:
        raise ConfigError("several sources need a target")
    roles = [f"source {k + 1}" for k in range(len(given))] if given[1:] else ["source"]
    read = [load(given[0], options, registry, "graph" if target is None else roles[0])]
    others = [*zip(given[1:], roles[1:], strict=True), (target, "target")]
    for graph, role in others if target is not None else ():
        read.append(load(graph, following(options, read[0]), registry, role))

    task = _assembled(read, as_found(options, read[0]), (known, calibration))
    if options.text_model and not any(map(is_sentence, fields_of(task.schema))):
        raise InputError(f"--text-model: {task.names[0]} has no column of text to encode")
    if rules := _earlier_rules(options, task):
        task = replace(task, earlier=partial(load_task, source, target, rules, registry))
    del read  # its columns are Arrow's, which would keep that memory
    pa.default_memory_pool().release_unused()
    return task


def _earlier_rules(options: ReadOptions, task: Task) -> ReadOptions | None:
    """Those under which a study of these files may have begun, if they would make a difference."""
    if task.one_graph:
        return None
    fields = task.schema.get("fields", [])
    if "edges" in task.schema or any(field.get("kind") == "characters" for field in fields):
        return replace(options, edge_columns=False, revised=False)
    if fields and options.schema > 1 and not task.sources:
        return replace(options, edge_columns=False, revised=False, schema=1)
    return None


def _as_sources(
    sources: Sequence[Dataset], graphs: Sequence[Graph], labels: Sequence[np.ndarray], items: str
) -> dict[str, LabelledGraph]:
    names = list(dict.fromkeys(n for s in sources if s.label_sets for n in s.label_sets[0]))
    each = {}
    for source, graph, y in zip(sources, graphs, labels, strict=True):
        check_width(graph, graphs[0].num_features, source.name, f"{sources[0].name} has")
        mask = source.train_mask if source.items is None else None
        each[source.name] = LabelledGraph(
            graph, y, mask, ARRANGEMENTS[items].node_labels(source, names)
        )
    if len(each) < len(sources):
        raise InputError("a source is given twice")
    return each


def _without_unripe(
    labels: labelling.Labelling, order: splits.Order, notes: list[str]
) -> tuple[labelling.Labelling, splits.Order, maturity.Plan | None]:
    """Without the latest labels, if one class is recorded sooner; and the plan for that."""
    given, calendar = labels.training[0], order.calendar
    if calendar is None or not (plan := maturity.plan_for(given, calendar.values, labels.target)):
        return labels, order, None
    notes.append(
        f"the latest labels are nearly all {labels.classes[plan['class']]!r}, as if that is "
        "recorded sooner. They are kept, but not trained on"
    )
    ripe = without(given, maturity.unripe(plan, calendar.values))
    plan["column"] = calendar.column
    return replace(labels, training=[ripe]), replace(order, times=calendar.values), plan


def _assembled(read: list[Dataset], options: ReadOptions, handed: Sequence[Any]) -> Task:
    """``read`` has the sources and then the target, or else the one graph that has both."""
    arrangement = ARRANGEMENTS[options.items]
    read = arrangement.sides(read)
    one_graph = len(read) == 1
    if options.split and not one_graph:
        raise ConfigError("--split is for one graph's nodes, edges or graphs: leave out the target")
    if (options.group or options.time) and len(read) > 2:
        raise ConfigError("--time and --group need one source, whose labels they divide")
    derive = arrangement.derives(read[:-1] or read)
    datasets = [arranged(own, options.items, derive, training=own is not read[-1]) for own in read]
    notes = [f"{own.name}: {note}" for own in datasets if not own.quiet for note in own.notes]
    notes += [DERIVED] if derive else []
    published = all(own.quiet for own in datasets)
    remarks = [] if published else notes

    if one_graph:
        labels = labelling.of_one_graph(datasets[0], options, handed, notes)
    else:
        labels = labelling.of_two_graphs(datasets[:-1], datasets[-1], options, handed, notes)
    trained_on = labelled(labels.training[0])
    order = splits.order_of(datasets[0], options, trained_on, labels.target, notes)
    datasets = splits.without_dividers(datasets, options, trained_on, labels.target, notes)

    given = labels.training[0]
    labels, order, waiting = _without_unripe(labels, order, notes)

    timed = replace(options, time=order.calendar and order.calendar.column)
    datasets, plans = features.planned(datasets, labels, order, timed, remarks)
    datasets, plans = features.without_leaks(datasets, plans, labels, timed)
    plans |= {"maturity": waiting} if waiting else {}
    target = datasets[-1]
    schema = features.fitted_schema(datasets, labels, timed.dividing, options, remarks) | plans
    schema |= {} if target.items is None else {"derived": derive}
    graphs = [encode(source, schema, remarks) for source in datasets[:-1]]
    schema = frozen(schema, target)
    graphs.append(features.encoded(target, schema, len(labels.classes), remarks))

    count = len(labels.training)
    sources = _as_sources(datasets[:count], graphs[:count], labels.training, options.items)
    source = next(iter(sources.values()))
    split = None
    if labels.target is not None:
        split = Split(labels.target, order.times, order.groups, order.delay)
        source = replace(source, node_y=None, rebuilt=features.rebuilder(target, schema, labels))
        found = drift.check(target.part(labels.target), schema)
    else:
        source = replace(source, times=order.times, groups=order.groups)
        if count > 1:
            source = LabelledGraph(union(graphs[:count]), np.concatenate(labels.training))
        trained: Any = []
        if ITEM_KINDS[options.items].rows_are_given:
            trained = known.shared_with_sources(list(sources.values()), graphs[-1], remarks)
        if not labels.known:
            notes += known.hint(target.name, known.unscored(labels.truth, trained), options.items)
        found = drift.against(datasets[:count], target, schema)
    found.warnings += labels.warnings
    return Task(
        names=(" + ".join(sources), (options.split or OPEN_ROWS) if one_graph else target.name),
        source=source,
        sources=sources if count > 1 else {},
        target=graphs[-1],
        target_ids=target.rows.node_ids,
        keys=target.keys,
        whole=whole_for_links(read[-1], schema) if arrangement.hides_edges else None,
        classes=labels.classes,
        truth=labels.truth,
        truth_sets=arrangement.every_label(target, labels.classes),
        known=labels.known,
        calibration=labels.calibration,
        schema=schema,
        options=options,
        notes=list(dict.fromkeys(notes)),
        drift=found,
        published=published,
        split=split,
        calendar=order.calendar,
        group=order.group,
        handed=labels.handed,
        as_before=(target.columns or {}).get(LAST_WINDOW),
        unripe=given if waiting else None,
        database=datasets[0].database.described() if datasets[0].database else None,
    )
