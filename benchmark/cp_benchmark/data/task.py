"""A source and a target with matched features and one numbering of their classes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from cp_benchmark.data.dataset import Dataset, labels_hash
from cp_benchmark.data.drift import Drift, check, emptied, summarised
from cp_benchmark.data.items import DERIVED, arranged, class_names, joined
from cp_benchmark.data.known import hint, numbered, read_answers, unscored
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.schema import Schema, encode, fit_schema, item_schema
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.items import union
from cp_plugins.graph.labels import positions
from cp_plugins.heads.multilabel import Multilabel
from cp_plugins.registry import Registry
from cp_plugins.training.preparing import check_width

_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet")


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
    """Gives the same task under version 1 of the schema, with which old studies resume."""
    sources: dict[str, LabelledGraph] = field(default_factory=dict)
    """By name, if there are several. ``source`` is then their union."""
    keys: dict[str, np.ndarray] | None = None
    """The columns that name the target's rows in an output, if not ``target_ids`` alone."""
    whole: tuple[Graph, np.ndarray] | None = None
    """For missing links, the target with none of its edges hidden, and its nodes' ids."""
    truth_sets: np.ndarray | None = None
    """All the labels of the target's nodes, if ``truth`` has only one of each node's."""

    @property
    def training_source(self) -> LabelledGraph | list[LabelledGraph]:
        return list(self.sources.values()) or self.source

    def training_target(self, oracle: bool) -> LabelledGraph:
        """The target as a fit may see it."""
        return LabelledGraph(self.target, self.truth if oracle else None)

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
        }


def _label_matrix(dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
    if dataset.label_sets is None or not dataset.label_sets[0]:
        return None
    own, matrix = dataset.label_sets
    return Multilabel().translate(matrix, np.array(own), np.array(classes))


def class_numbers(
    dataset: Dataset, classes: Sequence[str], items: str = "nodes"
) -> np.ndarray | None:
    if items == "labels":
        return _label_matrix(dataset, classes)
    if (dataset := dataset.rows).labels is None:
        return None
    classes, own = (
        [normalize("NFC", name) for name in part] for part in (classes, dataset.classes)
    )
    if (
        dataset.numbered_as
        and not set(own) & set(classes)
        and set(dataset.numbered_as) & set(classes)
    ):
        own = dataset.numbered_as
    names = [*classes, *(name for name in own if name not in classes)]
    return np.append(positions(own, names), -1)[dataset.labels.codes]


def _several(source: Any, items: str) -> list[Any]:
    """A list has several sources, unless it is a pair of tables or a set of graphs."""
    if not isinstance(source, list | tuple) or not source:
        return [source]
    files = (isinstance(p, str | Path) and Path(p).suffix.lower() in _TABLES for p in source)
    if any(isinstance(part, pd.DataFrame) for part in source) or all(files):
        return [source]
    return [source] if items == "graphs" and type(source[0]).__name__ == "Data" else list(source)


def _source_classes(source: Dataset, target: Dataset, items: str) -> list[str]:
    if not (classes := class_names(source, items)):
        raise InputError(
            f"the source {source.name} has no labels. If they are in a column with an unusual "
            "name, pass --label-column; if they are those of edges or of whole graphs, --head"
            + "".join(f". {n}" for n in source.notes if "label" in n)
        )
    alone = [name for name in source.columns or {} if name not in (target.columns or {})]
    if alone and source.guessed_label and source.guessed_label == target.guessed_label:
        raise InputError(
            f"both graphs have {source.guessed_label!r}, and only the source has "
            f"{', '.join(alone[:8])}. Say which is the label with --label-column"
        )
    return classes


def _classes(sources: list[Dataset], target: Dataset, items: str, notes: list[str]) -> list[str]:
    each = [_source_classes(source, target, items) for source in sources]
    classes = list(dict.fromkeys(name for own in each for name in own))
    if len(classes) == 1:
        raise InputError(
            f"the source {sources[0].name} has only one class, {classes[0]!r}: it needs two"
        )
    parts = [part.strip() for name in classes for part in re.split("[;|]", name)]
    if items == "nodes" and len(set(parts)) < len(classes):
        notes.append("the labels look like lists. To predict each part, pass --head multilabel")
    for source, own in zip(sources, each, strict=True):
        if lacking := [name for name in classes if name not in own]:
            notes.append(f"{source.name} lacks the classes {', '.join(lacking[:8])}")
    return classes


def _drift(source: Dataset, target: Dataset, schema: Schema) -> Drift:
    drift = check(target, schema)
    for name, column in (target.columns or {}).items():
        before = pd.isna((source.columns or {}).get(name, column)).mean()
        if pd.isna(column).all() and before < 1:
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
            _label_matrix(source, names) if items == "edges" else None,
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
    items, listed = options.items, _several(source, options.items)
    *read, whole = (
        given if isinstance(given, Dataset) else load(given, options, role=role)
        for given, role in zip([*listed, target], [*_roles(listed), "target"], strict=True)
    )
    derive = items == "edges" and all(s.items is None or s.items.labels is None for s in read)
    sources, target = (
        [arranged(s, items, derive, True) for s in read],
        arranged(whole, items, derive),
    )
    notes = [f"{d.name}: {note}" for d in (*sources, target) if not d.quiet for note in d.notes]
    notes += [DERIVED] * derive
    classes, ids = _classes(sources, target, items, notes), target.rows.node_ids
    answers, drawn = (read_answers(g, ids, classes, options, notes) for g in (known, calibration))
    if answers.keys() & drawn.keys():
        raise InputError("calibration labels must not be among the known ones")
    if new := sorted(set(answers.values()) - set(classes), key=natural):
        notes.append(f"the known labels add the classes {', '.join(new[:8])}")
        classes = [*classes, *new]
    if foreign := [name for name in class_names(target, items) if name not in classes]:
        notes.append(f"the source lacks the target's classes {', '.join(foreign[:8])}")
    truth = unscored(class_numbers(target, classes, items), [*answers, *drawn])
    notes += [] if answers else hint(target.name, truth)
    remarks = [] if all(d.quiet for d in (*sources, target)) else notes
    table = joined(sources, remarks)
    schema = summarised(fit_schema(table, target, remarks, options), table)
    if target.items is not None:
        schema |= item_schema(
            joined([s.rows for s in sources], remarks), target.items, remarks, options
        )
        schema |= {"derived": derive}
    all_sources, each = _labelled(
        sources, [encode(s, schema, remarks) for s in sources], classes, items
    )
    return Task(
        (" + ".join(s.name for s in sources), target.name),
        all_sources,
        encode(target, schema, remarks),
        truth,
        ids,
        classes,
        schema,
        options,
        notes,
        _drift(table, target, schema),
        numbered(answers, classes, "known"),
        numbered(drawn, classes, "calibration"),
        partial(make_task, read, whole, replace(options, schema=1))
        if options.schema > 1 and table.columns and items == "nodes" and not each
        else None,
        each,
        target.keys,
        (encode(whole, schema, []), whole.node_ids) if items == "pairs" else None,
        _label_matrix(target, classes) if items == "nodes" else None,
    )


def _roles(sources: list[Any]) -> list[str]:
    return [f"source {k + 1}" for k in range(len(sources))] if sources[1:] else ["source"]


def following(options: ReadOptions, source: Dataset) -> ReadOptions:
    """Options that make a second graph's columns mean what the first one's do."""
    columns = (source.columns or {}) | (source.rows.columns or {})
    texts = [name for name, column in columns.items() if isinstance(column, pd.Categorical)]
    return replace(options, features=list(columns), categorical=[*options.categorical, *texts])


def load_task(
    source: Any,
    target: Any,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    **labels: Any,
) -> Task:
    """From dataset names, paths, pairs of data frames or other graphs. ``source`` may be a list."""
    options = options or ReadOptions()
    listed = _several(source, options.items)
    first = load(listed[0], options, registry, _roles(listed)[0])
    *others, last = (
        load(given, following(options, first), registry, role)
        for given, role in zip([*listed[1:], target], [*_roles(listed)[1:], "target"], strict=True)
    )
    task = make_task([first, *others], last, options, **labels)
    earlier = partial(load_task, source, target, replace(options, schema=1), registry)
    task = replace(task, earlier=earlier) if task.earlier else task
    del first, others, last  # their columns are Arrow's, which would keep that memory
    pa.default_memory_pool().release_unused()
    return task
