"""A graph as it was read, before its features are matched with another graph's."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_benchmark.data.tables.database import Database
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs, pyg
from cp_plugins.graph.identity import only_count
from cp_plugins.graph.labels import classes_of, renumber
from cp_plugins.heads.labels.numbers import VALUE
from cp_plugins.migrations.labels import as_whole_numbers

Values: TypeAlias = np.ndarray | pd.Categorical
"""Numbers with NaN for empty cells, or categories."""
WHY_UNLABELLED = "why-unlabelled"
"""The code of a note that may explain why a graph has no labels."""


@dataclass(frozen=True)
class EdgeRows:
    ends: np.ndarray
    """2 × edges, as they were listed."""
    columns: dict[str, Values]


@dataclass
class Dataset:
    name: str
    graph: Graph
    """The edges and, if ``columns`` is None, the features."""
    labels: pd.Categorical | None = None
    ids: np.ndarray | None = None
    """Node ids as text. None means the nodes' positions."""
    columns: dict[str, Values] | None = None
    """Features by name; empty if the graph has none."""
    notes: list[str] = field(default_factory=list)
    """What was dropped or assumed in reading."""
    date_order: str | None = None
    """What the user said of dates such as 01/02/2024."""
    guessed_label: str | None = None
    """The label's column, if it was chosen by a name that a feature may have as well."""
    quiet: bool = False
    """Set for a built-in graph, whose notes are routine and are shown only by ``cpgda data``."""
    train_mask: Any = None
    feature_names: list[str] | None = None
    """Those of a matrix's columns, if its file has them."""
    numbered_as: list[str] | None = None
    """The classes' numbers, if their file has names for them too."""
    label_sets: tuple[list[str], np.ndarray] | None = None
    """For several labels a node: their names, and a matrix of 0 and 1, or -1 for unlabelled."""
    items: "Dataset | None" = None
    """The ids, labels and columns of the edges or graphs that ``graph`` names."""
    kinds: Mapping[str, Any] = field(default_factory=dict)
    """By name, the kinds of column that outside plugins offered when it was read."""

    aliases: np.ndarray | None = None
    """For edges whose ids are not just their ends, those ends, as in ``a -> b``."""
    edges: "EdgeRows | None" = None
    """The edges' own columns, if they have any, from which features are made."""
    numbers: np.ndarray | None = None
    """In the place of ``labels``, if those are quantities. NaN is none."""
    database: Database | None = None
    """Set if the nodes are the rows of one of several tables."""
    view: Any = None
    """Then, once its features are made, what each row can see of them."""
    key_columns: dict[str, np.ndarray] | None = None
    """Then, the columns that name a row, if no one column does."""
    asked: np.ndarray | None = None
    """For a forecast, True for the rows that are asked about. Their labels only score."""
    label_name: str | None = None
    """Then, ``TABLE.COLUMN``."""
    kind: str | None = None
    """Or the kind of node, if the tables were made from a column for that."""
    asked_pairs: np.ndarray | None = None
    """For missing links, the pairs to score, if the user named any."""
    raw_labels: np.ndarray | None = None
    """An array's labels as numbers, until it is known whether they are classes."""

    @classmethod
    def from_data(cls, name: str, data: Any) -> "Dataset":
        """From a PyG ``Data`` or a ``LabelledGraph``."""
        if isinstance(data, Dataset):
            return data
        graph, data = Graph.of(data, name), pyg.homogeneous(data)
        if getattr(data, "y", None) is None:
            return cls(name, graph)
        dataset = cls(name, graph, train_mask=getattr(data, "train_mask", None))
        if not dataset.keep_raw(data.y):
            classes, codes = inputs.named_labels(data, graph.num_nodes, name)
            dataset.labels = named(classes, codes) if len(classes) else None
        return dataset

    def keep_raw(self, y: Any) -> bool:
        """Keep an array of labels that might be quantities. True if they cannot be classes."""
        y = inputs.on_host(np.array(y, object) if isinstance(y, list) else y)
        if y.dtype.kind not in "iuf" or y.size != self.graph.num_nodes:
            return False
        self.raw_labels = np.asarray(y.todense() if sp.issparse(y) else y, float).ravel()
        finite = self.raw_labels[np.isfinite(self.raw_labels)]
        return bool((finite % 1).any())

    def set_labels(self, labels: Values | None) -> None:
        """Classes or numbers. A column without any counts as none."""
        labels = None if labels is None or pd.isna(labels).all() else labels
        numeric = isinstance(labels, np.ndarray)
        self.labels = None if numeric else labels  # type: ignore[assignment]
        self.numbers = np.asarray(labels, float) if numeric else None

    def part(self, rows: np.ndarray) -> "Dataset":
        """The columns of some of the rows that are classified, without edges or labels."""
        if self.items is not None:
            return replace(self, items=self.items.part(rows))
        columns = self.columns and {name: column[rows] for name, column in self.columns.items()}
        graph = self.graph.rows(np.flatnonzero(rows))
        return replace(self, graph=graph, labels=None, ids=self.node_ids[rows], columns=columns)

    def without(self, names: Collection[str]) -> "Dataset":
        """Without these columns of the rows that are classified."""
        if self.items is not None:
            return replace(self, items=self.items.without(names))
        columns = self.columns and {k: own for k, own in self.columns.items() if k not in names}
        return replace(self, columns=columns)

    @property
    def rows(self) -> "Dataset":
        """What is classified."""
        return self.items or self

    @property
    def keys(self) -> dict[str, np.ndarray]:
        """The columns that name those rows in an output."""
        if self.graph.pairs is None:
            return self.key_columns or {"id": self.rows.node_ids}
        ends = dict(zip(("source", "target"), self.node_ids[self.graph.pairs], strict=True))
        rows = self.rows
        return ends if rows.aliases is None else ends | {"id": rows.node_ids}

    @property
    def is_numbered(self) -> bool:
        """Whether the rows' ids are made of row numbers, which any other graph may have too."""
        by_ends = self.graph.pairs is not None and " -> " in str(self.rows.node_ids[0])
        ids = self.ids if by_ends else self.rows.ids
        return ids is None or only_count(ids)

    @property
    def node_ids(self) -> np.ndarray:
        return np.arange(self.graph.num_nodes).astype(str) if self.ids is None else self.ids

    @property
    def classes(self) -> list[str]:
        if self.numbers is not None:
            return [VALUE]
        return [] if self.labels is None else list(self.labels.categories)

    @property
    def num_features(self) -> int:
        return self.graph.num_features if self.columns is None else len(self.columns)


def numbered_labels(y: np.ndarray | None) -> pd.Categorical | None:
    """Class numbers as named classes. Negative ones are unlabelled."""
    if y is None or not (y >= 0).any():
        return None
    classes = classes_of(y)
    return pd.Categorical.from_codes(renumber(y, classes), [str(c) for c in classes])


def assemble(name: str, x: Any, nodes: int, ends: np.ndarray, weights: Any = None) -> Dataset:
    """A dataset with these edges, noting the self-loops dropped. ``x`` may be None."""
    graph = Graph(np.ones((nodes, 1), np.float32) if x is None else x, ends, weights)
    loops = int((ends[0] == ends[1]).sum())
    dataset = Dataset(name, graph, columns={} if x is None else None)
    if loops:
        dataset.notes.append(f"dropped {loops:,} self-loops")
    if merged := ends.shape[1] - loops - graph.num_edges:
        dataset.notes.append(
            f"{merged:,} edge entries were reverses, repeats or of weight 0. Each pair of nodes is "
            "linked once, however often it is listed, and a weight of 0 is no link"
        )
    return dataset


def labels_hash(y: np.ndarray | None) -> str | None:
    return (
        None
        if y is None
        else hashlib.sha256(as_whole_numbers(y).astype("<i8").tobytes()).hexdigest()
    )


def table_of(
    name: str, count: int, labels: Any = None, ids: Any = None, columns: Any = None
) -> Dataset:
    """For ``Dataset.items``."""
    if not count:
        raise InputError(f"{name} has no edges to classify")
    table = Dataset(name, Graph(np.ones((count, 1), np.float32), None), None, ids, columns or {})
    table.set_labels(labels)
    return table


def named(classes: np.ndarray, codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, list(map(str, classes)))
