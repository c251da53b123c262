"""A source and a target with matched features and one numbering of their classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import WHY_UNLABELLED, Dataset, labels_hash
from cp_benchmark.data.drift import Drift, check, emptied, summarised
from cp_benchmark.data.edge_columns import plan_for, with_edge_features
from cp_benchmark.data.freezing import frozen
from cp_benchmark.data.items import DERIVED, arranged, class_names, joined
from cp_benchmark.data.known import (
    hint,
    misspelt,
    new_classes,
    numbered,
    read_answers,
    shared_with_sources,
    unscored,
)
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.folder import TABLES
from cp_benchmark.data.schema import (
    Schema,
    encode,
    fit_schema,
    is_derived,
    item_schema,
    whole_for_links,
)
from cp_benchmark.data.tables import planning
from cp_benchmark.data.target import Target
from cp_plugins.errors import ConfigError, InputError, listed
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, LabelledGraph, identity
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.inputs import on_host
from cp_plugins.graph.items import union
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.split import Split
from cp_plugins.heads.labels.numbers import to_values
from cp_plugins.registry import Registry
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.items import ITEM_KINDS
from cp_plugins.training.preparing import check_width


class Calendar(NamedTuple):
    column: str
    values: np.ndarray
    are_days: bool
    """Whether the values are days since 1970."""


def _split_hash(split: Split) -> list[str | None]:
    """Only the order of the times matters."""
    count = len(split.rows)
    times = split.time_numbers(count)
    ranks = None if times is None else np.unique(times, return_inverse=True)[1]
    return [labels_hash(values) for values in (split.rows, ranks, split.group_numbers(count))]


@dataclass(frozen=True)
class Task:
    names: tuple[str, str]
    source: LabelledGraph
    target: Graph
    truth: np.ndarray | None
    """The target's labels, for scoring. Classes that the source lacks are numbered last."""
    target_ids: np.ndarray
    classes: list[str]
    schema: Schema
    options: ReadOptions
    notes: list[str]
    drift: Drift = field(default_factory=Drift)
    known: dict[int, int] = field(default_factory=dict)
    """Target labels to train on. They, and those in ``calibration``, are not in ``truth``."""
    calibration: dict[int, int] = field(default_factory=dict)
    """Target labels that only set the threshold of prediction sets."""
    earlier: Callable[[], "Task"] | None = None
    """Gives the same task under an earlier release's column rules, for its studies to resume."""
    sources: dict[str, LabelledGraph] = field(default_factory=dict)
    """By name, if there are several. ``source`` is then their union."""
    keys: dict[str, np.ndarray] | None = None
    """The columns that name the target's rows in an output, if not ``target_ids`` alone."""
    whole: tuple[Graph, np.ndarray] | None = None
    """For missing links, the target with none of its edges hidden, and its nodes' ids."""
    truth_sets: np.ndarray | None = None
    """All the labels of the target's nodes, if ``truth`` has only one of each node's."""
    published: bool = False
    """Whether all its graphs are published ones, which are pinned by their checksums."""
    split: Split | None = None
    """Set if the source and the target share a graph. Its ``rows`` are always a mask."""
    calendar: Calendar | None = None
    """Then, the rows' times for a report."""
    database: dict[str, Any] | None = None
    """If the rows are a table's, what was understood of the source's tables."""

    def as_target(self) -> Target:
        domain = Domain.knowing(self.target, self.known, ids=self.target_ids)
        return Target(
            domain=replace(domain, in_play=self.split.rows) if self.split else domain,
            keys=self.keys or {"id": self.target_ids},
            classes=self.classes,
            truth=self.truth,
            calibration=self.calibration,
            drift=self.drift,
            notes=self.notes,
            whole=self.whole,
            positive=self.options.positive,
            budget=self.options.budget,
        )

    def without(self, rows: np.ndarray) -> "Task":
        """With these rows' labels, which a model was trained on, out of every score."""
        return replace(self, truth=unscored(self.truth, rows)) if len(rows) else self

    @property
    def one_graph(self) -> bool:
        return self.split is not None

    def as_given(self, labels: Any) -> Any:
        """Labels in the form that ``fit`` takes: a class's position, or a number itself."""
        return to_values(labels) if self.options.numeric and labels is not None else labels

    @property
    def training_source(self) -> LabelledGraph | list[LabelledGraph]:
        each = [replace(s, y=self.as_given(s.y)) for s in self.sources.values() or [self.source]]
        return each if self.sources else each[0]

    @property
    def training_known(self) -> dict[int, Any] | None:
        labels = self.as_given(list(self.known.values()))
        return dict(zip(self.known, labels, strict=True)) or None

    def training_target(self, oracle: bool) -> LabelledGraph:
        """The target as a fit may see it."""
        return LabelledGraph(self.target, self.as_given(self.truth) if oracle else None)

    def for_fit(self, oracle: bool) -> tuple[Any, Any]:
        """The first two arguments of ``fit``."""
        if self.split is None:
            return self.training_source, self.training_target(oracle)
        if not oracle or self.truth is None:
            return self.training_source, self.split
        both = np.where(labelled(self.truth), self.truth.T, np.asarray(self.source.y).T).T
        return replace(self.source, y=self.as_given(both)), self.split

    @property
    def hashes(self) -> dict[str, Any]:
        return {
            "source": self.source.graph.fingerprint,
            "source_labels": labels_hash(self.source.y),
            "target": self.target.fingerprint,
            "target_labels": labels_hash(self.truth),
            **({"known": labels_hash(np.array(sorted(self.known.items())))} if self.known else {}),
            **(
                {"sources": [s.graph.num_nodes for s in self.sources.values()]}
                if self.sources
                else {}
            ),
            **({} if self.source.node_y is None else {"nodes": labels_hash(self.source.node_y)}),
            **({} if self.split is None else {"split": _split_hash(self.split)}),
        }

    def further_hashes(self, recipe: Recipe) -> dict[str, Any]:
        """Of what ``hashes`` leaves out, and this recipe reads."""
        sources = list(self.sources.values()) or [self.source]
        read: dict[str, list[Any]] = {}
        if recipe.reads_direction and not self.published:
            read["direction"] = [*(source.graph.flow for source in sources), self.target.flow]
        if recipe.head.numeric and recipe.method.pools and not self.one_graph:  # earlier labels
            read["ids"] = [identity.row_keys(g) for g in (*(s.graph for s in sources), self.target)]
        if recipe.values["train_mask"]:
            read["train_mask"] = [source.train_mask for source in sources]
        return {
            name: [None if array is None else labels_hash(on_host(array)) for array in arrays]
            for name, arrays in read.items()
            if any(array is not None for array in arrays)
        }


def class_numbers(
    dataset: Dataset, classes: Sequence[str], items: str = "nodes"
) -> np.ndarray | None:
    return ARRANGEMENTS[items].labels(dataset, classes)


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


def _source_classes(source: Dataset, target: Dataset, items: str) -> list[str]:
    if not (classes := class_names(source, items)):
        raise InputError(
            f"the source {source.name} has no labels. If they are in a column with an unusual "
            "name, pass --label-column; if they are those of edges or of whole graphs, --head"
            + "".join(f". {n}" for n in source.notes if Finding.of(n).code == WHY_UNLABELLED)
        )
    alone = [name for name in source.columns or {} if name not in (target.columns or {})]
    if alone and source.guessed_label and source.guessed_label == target.guessed_label:
        raise InputError(
            f"both graphs have {source.guessed_label!r}, and only the source has "
            f"{', '.join(alone[:8])}. Say which is the label with --label-column"
        )
    return classes


def classes_of(sources: list[Dataset], target: Dataset, items: str, notes: list[str]) -> list[str]:
    each = [_source_classes(source, target, items) for source in sources]
    classes = list(dict.fromkeys(name for own in each for name in own))
    if len(classes) == 1 and sources[0].rows.numbers is None:
        raise InputError(
            f"the source {sources[0].name} has only one class, {classes[0]!r}: it needs two"
        )
    notes += ARRANGEMENTS[items].remarks(classes)
    for source, own in zip(sources, each, strict=True):
        if lacking := [name for name in classes if name not in own]:
            notes.append(f"{source.name} lacks the classes {', '.join(lacking[:8])}")
    return classes


def _drift(source: Dataset, target: Dataset, schema: Schema) -> Drift:
    drift = check(target, schema)
    for name, column in (target.columns or {}).items():
        before = pd.isna((source.columns or {}).get(name, column)).mean()
        if pd.isna(column).all() and before < 1 and not is_derived({"name": name}):
            drift.warnings.append(emptied(name, 1, before))
    return drift


def _labelled(
    sources: list[Dataset], graphs: list[Graph], classes: list[str], items: str
) -> tuple[LabelledGraph, dict[str, LabelledGraph]]:
    """All sources as one and, if there are several, each by its name."""
    names = list(dict.fromkeys(n for s in sources if s.label_sets for n in s.label_sets[0]))
    each: list[Any] = [
        LabelledGraph(
            graph,
            class_numbers(source, classes, items),
            source.train_mask if source.items is None else None,
            ARRANGEMENTS[items].node_labels(source, names),
        )
        for source, graph in zip(sources, graphs, strict=True)
    ]
    if len(each) == 1:
        return each[0], {}
    if len(named := {s.name: own for s, own in zip(sources, each, strict=True)}) < len(each):
        raise InputError("a source is given twice")
    for source, graph in zip(sources, graphs, strict=True):
        check_width(graph, graphs[0].num_features, source.name, f"{sources[0].name} has")
    return LabelledGraph(union(graphs), np.concatenate([own.y for own in each])), named


def make_task(
    source: Any,
    target: Any,
    options: ReadOptions | None = None,
    *,
    known: Any = None,
    calibration: Any = None,
) -> Task:
    """From datasets or PyG's objects, of which ``source`` may be a list."""
    options = options or ReadOptions()
    items = options.items
    arrangement = ARRANGEMENTS[items]
    given = several_sources(source, items)
    *read, whole = (
        graph if isinstance(graph, Dataset) else load(graph, options, role=role)
        for graph, role in zip([*given, target], [*_roles(given), "target"], strict=True)
    )
    if options.split or options.group or (options.time and whole.database is None):
        raise ConfigError("--split, --time and --group are for one graph: leave out the target")
    options = resolved(options, read[0])
    derive = arrangement.derives(read)
    sources = [arranged(s, items, derive, training=True) for s in read]
    target = arranged(whole, items, derive)
    notes = [f"{d.name}: {note}" for d in (*sources, target) if not d.quiet for note in d.notes]
    notes += [DERIVED] * derive

    classes = classes_of(sources, target, items, notes)
    ids = target.rows.node_ids
    answers = read_answers(known, ids, classes, options, notes, target.rows.aliases)
    drawn = read_answers(calibration, ids, classes, options, notes, target.rows.aliases)
    if answers.keys() & drawn.keys():
        raise InputError("calibration labels must not be among the known ones")
    new = new_classes(answers, classes)
    slips = misspelt(new, classes)
    if new:
        notes.append(f"the known labels add the classes {listed(new)}")
        classes = [*classes, *new]
    if foreign := [name for name in class_names(target, items) if name not in classes]:
        notes.append(f"the source lacks the target's classes {listed(foreign)}")
    truth = unscored(class_numbers(target, classes, items), [*answers, *drawn])

    published = all(d.quiet for d in (*sources, target))
    remarks = [] if published else notes
    tables = _table_plan(sources, target, options)
    if tables:
        *sources, target = (planning.with_aggregates(d, tables) for d in (*sources, target))
    plan = plan_for([*sources, target], options, remarks)
    *sources, target = (with_edge_features(dataset, plan) for dataset in (*sources, target))
    table = joined(sources, remarks)
    schema = summarised(fit_schema(table, target, remarks, options), table)
    schema |= {"edges": plan} if plan else {}
    schema |= {"tables": tables} if tables else {}
    if target.items is not None:
        own_table = joined([s.rows for s in sources], remarks)
        schema |= item_schema(own_table, target.items, remarks, options) | {"derived": derive}
        if "items" in schema:
            schema["items"] = summarised(schema["items"], own_table)
    graphs = [encode(s, schema, remarks) for s in sources]
    all_sources, each = _labelled(sources, graphs, classes, items)
    schema = frozen(schema, target)
    encoded = encode(target, schema, remarks)
    trained: Any = []
    if ITEM_KINDS[items].rows_are_given:
        trained = shared_with_sources(list(each.values()) or [all_sources], encoded, remarks)
    notes += [] if answers else hint(target.name, unscored(truth, trained), items)
    drift = _drift(table, target, schema)
    drift.warnings += slips
    earlier = None
    if (
        plan
        or _has_characters(schema)
        or (arrangement.had_schema_1 and options.schema > 1 and table.columns and not each)
    ):
        earlier = partial(make_task, read, whole, _earlier(options, schema))
    return Task(
        names=(" + ".join(s.name for s in sources), target.name),
        source=all_sources,
        sources=each,
        target=encoded,
        target_ids=ids,
        keys=target.keys,
        whole=whole_for_links(whole, schema) if arrangement.hides_edges else None,
        classes=classes,
        truth=truth,
        truth_sets=arrangement.every_label(target, classes),
        known=numbered(answers, classes, "known"),
        calibration=numbered(drawn, classes, "calibration"),
        schema=schema,
        options=options,
        notes=notes,
        drift=drift,
        earlier=earlier,
        published=published,
        database=read[0].database.described() if read[0].database else None,
    )


def _table_plan(sources: list[Dataset], target: Dataset, options: ReadOptions) -> Any:
    if len({dataset.database is None for dataset in (*sources, target)}) > 1:
        raise InputError("one of the source and the target is a database, and the other a graph")
    return target.database and planning.plan_for(sources[0], options)


def _earlier(options: ReadOptions, schema: Schema) -> ReadOptions:
    newer = "edges" in schema or _has_characters(schema)
    return replace(
        options, edge_columns=False, revised=False, schema=options.schema if newer else 1
    )


def _has_characters(schema: Schema) -> bool:
    return any(field.get("kind") == "characters" for field in schema.get("fields", []))


def resolved(options: ReadOptions, source: Dataset) -> ReadOptions:
    """With the label type that the source turned out to have, and any database's layout."""
    if source.database is not None:
        if source.database.main is None:
            raise InputError(f"{source.name} has several tables: pass --label-column TABLE.COLUMN")
        label = [source.label_name] if source.label_name else options.label_column
        options = replace(
            options, layout=source.database.layout, label_column=label, kind=source.kind
        )
    if source.rows.numbers is not None:
        return replace(options, label_type="number")
    return replace(options, label_type="class") if options.label_type == "auto" else options


def _roles(sources: list[Any]) -> list[str]:
    return [f"source {k + 1}" for k in range(len(sources))] if sources[1:] else ["source"]


def following(options: ReadOptions, source: Dataset) -> ReadOptions:
    """Options that make a second graph's columns mean what the first one's do."""
    columns = (source.columns or {}) | (source.rows.columns or {})
    texts = [name for name, column in columns.items() if isinstance(column, pd.Categorical)]
    options = resolved(options, source)
    if source.database is not None and source.kind is None:
        texts = [f"{source.database.main}.{name}" for name in texts]
    features = list(columns) or ["id"] * (source.database is not None)
    return replace(options, features=features, categorical=[*options.categorical, *texts])


def load_task(
    source: Any,
    target: Any,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    **labels: Any,
) -> Task:
    """From dataset names, paths, pairs of data frames or other graphs. ``source`` may be a list."""
    options = options or ReadOptions()
    sources = several_sources(source, options.items)
    first = load(sources[0], options, registry, _roles(sources)[0])
    *others, last = (
        load(given, following(options, first), registry, role)
        for given, role in zip(
            [*sources[1:], target], [*_roles(sources)[1:], "target"], strict=True
        )
    )
    task = make_task([first, *others], last, options, **labels)
    earlier = partial(load_task, source, target, _earlier(options, task.schema), registry)
    task = replace(task, earlier=earlier) if task.earlier else task
    del first, others, last  # their columns are Arrow's, which would keep that memory
    pa.default_memory_pool().release_unused()
    return task
