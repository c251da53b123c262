"""A source and a target with matched features and one numbering of their classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cp_benchmark.data.dataset import labels_hash
from cp_benchmark.data.drift import Drift
from cp_benchmark.data.known import unscored
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.schema import Schema
from cp_benchmark.data.splits import Calendar
from cp_plugins.graph import Graph, LabelledGraph, identity
from cp_plugins.graph.inputs import on_host
from cp_plugins.graph.labels import labelled, merged
from cp_plugins.graph.split import Split
from cp_plugins.migrations.labels import as_whole_numbers
from cp_plugins.registry.config import Recipe


def _as_pairs(known: dict[int, Any]) -> np.ndarray:
    rows = sorted(known)
    return np.column_stack([rows, as_whole_numbers(np.array([known[row] for row in rows]))])


def _split_hash(split: Split) -> list[str | None]:
    """Only the order of the times matters."""
    count = len(split.rows)
    times = split.time_numbers(count)
    ranks = None if times is None else np.unique(times, return_inverse=True)[1]
    return [labels_hash(values) for values in (split.rows, ranks, split.group_numbers(count))]


@dataclass(frozen=True)
class Task:
    """For a saved model's prediction, ``source`` is the target's graph without labels."""

    names: tuple[str, str]
    source: LabelledGraph
    target: Graph
    truth: np.ndarray | None
    """The target's labels, for scoring. Classes that the source lacks are numbered last."""
    target_ids: np.ndarray
    keys: dict[str, np.ndarray]
    """The columns that name the target's rows in an output."""
    classes: list[str]
    schema: Schema
    options: ReadOptions
    notes: list[str]
    drift: Drift = field(default_factory=Drift)
    known: dict[int, Any] = field(default_factory=dict)
    """Target labels to train on. They, and those in ``calibration``, are not in ``truth``."""
    calibration: dict[int, Any] = field(default_factory=dict)
    """Target labels that only set the threshold of prediction sets."""
    earlier: Callable[[], "Task"] | None = None
    """Gives the same task under an earlier release's column rules, for its studies to resume."""
    sources: dict[str, LabelledGraph] = field(default_factory=dict)
    """By name, if there are several. ``source`` is then their union."""
    whole: tuple[Graph, np.ndarray] | None = None
    """For missing links, the target with none of its edges hidden, and its nodes' ids."""
    truth_sets: np.ndarray | None = None
    """All the labels of the target's nodes, if ``truth`` has only one of each node's."""
    published: bool = False
    """Whether all its graphs are published ones, which are pinned by their checksums."""
    split: Split | None = None
    """Set if the source and the target share a graph. Its ``rows`` are always a mask."""
    calendar: Calendar | None = None
    """The source's times, for a report."""
    group: str | None = None
    """The column whose values are held out whole."""
    handed: Sequence[int] = ()
    """On one graph, the rows whose labels were handed over, and are in no table of it."""
    unripe: np.ndarray | None = None
    """On one graph, all its labels, if the latest are not trained on."""
    as_before: np.ndarray | None = None
    """For a forecast, what each row's quantity came to in the window before."""
    database: dict[str, Any] | None = None
    """If the rows are a table's, what was understood of the source's tables."""

    @cached_property
    def in_play(self) -> np.ndarray:
        """True for the target's rows, among those of its graph."""
        return np.ones(len(self.target_ids), bool) if self.split is None else self.split.rows

    def without(self, rows: np.ndarray) -> "Task":
        """With these rows' labels, which a model was trained on, out of every score."""
        return replace(self, truth=unscored(self.truth, rows)) if len(rows) else self

    @property
    def one_graph(self) -> bool:
        return self.split is not None

    @property
    def training_source(self) -> LabelledGraph | list[LabelledGraph]:
        return list(self.sources.values()) or self.source

    def for_fit(self, oracle: bool) -> tuple[Any, Any]:
        """The first two arguments of ``fit``."""
        if self.split is None:
            return self.training_source, LabelledGraph(self.target, self.truth if oracle else None)
        if not oracle or self.truth is None:
            return self.training_source, self.split
        return replace(self.source, y=merged(self.truth, np.asarray(self.source.y))), self.split

    @property
    def _order(self) -> Split | None:
        """The times and groups of a source that has a graph of its own."""
        if self.source.times is None and self.source.groups is None:
            return None
        return Split(labelled(np.asarray(self.source.y)), self.source.times, self.source.groups)

    @property
    def hashes(self) -> dict[str, Any]:
        return {
            "source": self.source.graph.fingerprint,
            "source_labels": labels_hash(self.source.y),
            "target": self.target.fingerprint,
            "target_labels": labels_hash(self.truth),
            **({"known": labels_hash(_as_pairs(self.known))} if self.known else {}),
            **(
                {"sources": [s.graph.num_nodes for s in self.sources.values()]}
                if self.sources
                else {}
            ),
            **({} if self.source.node_y is None else {"nodes": labels_hash(self.source.node_y)}),
            **({} if self.split is None else {"split": _split_hash(self.split)}),
            **({"order": _split_hash(order)} if (order := self._order) else {}),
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
            name: [
                None if array is None else labels_hash(on_host(array).astype(np.int64))
                for array in arrays
            ]
            for name, arrays in read.items()
            if any(array is not None for array in arrays)
        }
