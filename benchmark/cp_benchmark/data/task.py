"""A source and a target with matched features and one numbering of their classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset, labels_hash
from cp_benchmark.data.drift import Drift, check, emptied, summarised
from cp_benchmark.data.known import hint, numbered, read_answers, unscored
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.schema import Schema, encode, fit_schema
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.labels import positions
from cp_plugins.registry import Registry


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
        }


def class_numbers(dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
    if dataset.labels is None:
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


def make_task(
    source: Any,
    target: Any,
    options: ReadOptions | None = None,
    *,
    known: Any = None,
    calibration: Any = None,
) -> Task:
    """From two datasets, or two PyG ``Data`` objects. ``read_answers`` reads the labels."""
    source, target = (
        given if isinstance(given, Dataset) else load(given, options, role=role)
        for given, role in ((source, "source"), (target, "target"))
    )
    classes = source.classes
    if not classes:
        raise InputError(
            f"the source {source.name} has no labels. If they are in a column with an unusual "
            "name, pass --label-column" + "".join(f". {n}" for n in source.notes if "label" in n)
        )
    alone = [name for name in source.columns or {} if name not in (target.columns or {})]
    if alone and source.guessed_label and source.guessed_label == target.guessed_label:
        raise InputError(
            f"both graphs have {source.guessed_label!r}, and only the source has "
            f"{', '.join(alone[:8])}. Say which is the label with --label-column"
        )
    if len(classes) == 1:
        raise InputError(
            f"the source {source.name} has only one class, {classes[0]!r}: it needs two"
        )
    notes = [
        f"{dataset.name}: {note}"
        for dataset in (source, target)
        if not dataset.quiet
        for note in dataset.notes
    ]
    options = options or ReadOptions()
    answers, drawn = (
        read_answers(g, target.node_ids, classes, options, notes) for g in (known, calibration)
    )
    if answers.keys() & drawn.keys():
        raise InputError("calibration labels must not be among the known ones")
    if new := sorted(set(answers.values()) - set(classes), key=natural):
        notes.append(f"the known labels add the classes {', '.join(new[:8])}")
        classes = [*classes, *new]
    if foreign := [name for name in target.classes if name not in classes]:
        notes.append(f"the source lacks the target's classes {', '.join(foreign[:8])}")
    truth = unscored(class_numbers(target, classes), [*answers, *drawn])
    notes += [] if answers else hint(target.name, truth)
    remarks = [] if source.quiet and target.quiet else notes
    schema = summarised(fit_schema(source, target, remarks, options), source)
    graphs = encode(source, schema, remarks), encode(target, schema, remarks)
    drift = check(target, schema)
    for name, column in (target.columns or {}).items():
        if (
            pd.isna(column).all()
            and (before := pd.isna((source.columns or {}).get(name, column)).mean()) < 1
        ):
            drift.warnings.append(emptied(name, 1, before))
    return Task(
        (source.name, target.name),
        LabelledGraph(graphs[0], class_numbers(source, classes), source.train_mask),
        graphs[1],
        truth,
        target.node_ids,
        classes,
        schema,
        options,
        notes,
        drift,
        numbered(answers, classes, "known"),
        numbered(drawn, classes, "calibration"),
        partial(make_task, source, target, replace(options, schema=1))
        if options.schema > 1 and source.columns
        else None,
    )


def following(options: ReadOptions, source: Dataset) -> ReadOptions:
    """Options that make a second graph's columns mean what the first one's do."""
    columns = source.columns or {}
    texts = [name for name, column in columns.items() if isinstance(column, pd.Categorical)]
    return replace(options, features=list(columns), categorical=[*options.categorical, *texts])


def load_task(
    source: Any,
    target: Any,
    options: ReadOptions | None = None,
    registry: Registry | None = None,
    **labels: Any,
) -> Task:
    """From two dataset names, paths, pairs of data frames or other graphs."""
    options = options or ReadOptions()
    first = load(source, options, registry, "source")
    second = load(target, following(options, first), registry, "target")
    task = make_task(first, second, options, **labels)
    earlier = partial(load_task, source, target, replace(options, schema=1), registry)
    return replace(task, earlier=earlier) if task.earlier else task
