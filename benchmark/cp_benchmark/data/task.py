"""A source and a target with matched features and one numbering of their classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset, labels_hash
from cp_benchmark.data.readers import ReadOptions, load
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
        }


def class_numbers(dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
    if dataset.labels is None:
        return None
    names = [*classes, *(name for name in dataset.classes if name not in classes)]
    return np.append(positions(dataset.classes, names), -1)[dataset.labels.codes]


def make_task(source: Any, target: Any, options: ReadOptions | None = None) -> Task:
    """From two datasets, or two PyG ``Data`` objects."""
    source, target = Dataset.from_data("source", source), Dataset.from_data("target", target)
    classes = source.classes
    if not classes:
        raise InputError(
            f"the source {source.name} has no labels. If they are in a column with an unusual "
            "name, pass --label-column"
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
    if foreign := [name for name in target.classes if name not in classes]:
        notes.append(f"the source lacks the target's classes {', '.join(foreign[:8])}")
    schema = fit_schema(source, target, notes, options)
    return Task(
        (source.name, target.name),
        LabelledGraph(encode(source, schema, notes), class_numbers(source, classes)),
        encode(target, schema, notes),
        class_numbers(target, classes),
        target.node_ids,
        classes,
        schema,
        options or ReadOptions(),
        [] if source.quiet and target.quiet else notes,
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
) -> Task:
    """From two dataset names, paths, pairs of data frames or other graphs."""
    options = options or ReadOptions()
    first = load(source, options, registry, "source")
    return make_task(first, load(target, following(options, first), registry, "target"), options)
