"""For each kind of item, how a graph as it was read becomes the rows and labels of a task."""

import re
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset, table_of
from cp_benchmark.data.readers.classes import TRUTH
from cp_benchmark.data.readers.matrices import FIRST_LABEL_KEPT
from cp_plugins.errors import InputError
from cp_plugins.findings import without_code
from cp_plugins.graph import Graph
from cp_plugins.graph.items import distinct_edges
from cp_plugins.graph.labels import positions
from cp_plugins.graph.large import is_large
from cp_plugins.heads.labels.several import SeveralLabels
from cp_plugins.heads.units import pairs
from cp_plugins.heads.units.edges import AGREEMENT, agreement

LINKS = ("none", "link")
_MOST_EDGES = 400_000  # of a large source, whose labels are used
_TAG = 6  # hexadecimal digits that tell parallel edges apart


def label_sets(dataset: Dataset) -> tuple[list[str], np.ndarray] | None:
    if dataset.label_sets is not None or dataset.labels is None:
        return dataset.label_sets
    count = len(dataset.classes)
    rows = np.vstack([np.eye(count, dtype=np.int8), np.full(count, -1, np.int8)])
    return dataset.classes, rows[dataset.labels.codes]


def label_matrix(dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
    if dataset.label_sets is None or not dataset.label_sets[0]:
        return None
    own, matrix = dataset.label_sets
    return SeveralLabels().translate(matrix, np.array(own), np.array(classes))


def _with_every_label(dataset: Dataset) -> Dataset:
    return replace(dataset, notes=without_code(dataset.notes, FIRST_LABEL_KEPT))


class Arrangement:
    """The rows are those that the reader found, with one class each."""

    of_sets = False
    """Whether it takes a set of graphs."""
    hides_edges = False
    """Whether its rows serve only to train and score, and the output is on the whole graph."""
    labels_in_node_table = False
    """Whether its classes are a column's values, whose own types an output can restore."""

    def check(self, dataset: Dataset) -> None:
        is_set = dataset.graph.members is not None
        if is_set and not self.of_sets:
            raise InputError(f"{dataset.name} is a set of graphs: classify them with --head graph")
        if self.of_sets and not is_set:
            raise InputError(f"{dataset.name} is one graph, and the head needs a set of them")

    def sides(self, read: list[Dataset]) -> list[Dataset]:
        """The sources and the target, or the one graph that has both."""
        return read

    def derives(self, sources: Sequence[Dataset]) -> bool:
        """Whether the rows' labels must be derived from the nodes'."""
        return False

    def arranged(self, dataset: Dataset, derive: bool, training: bool) -> Dataset:
        return dataset

    def class_names(self, dataset: Dataset) -> list[str]:
        return dataset.rows.classes

    def labels(self, dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
        """As positions among ``classes``. Any other classes are numbered after those."""
        rows = dataset.rows
        if rows.numbers is not None:
            return rows.numbers.copy()
        if rows.labels is None:
            return None
        classes = [normalize("NFC", name) for name in classes]
        own = [normalize("NFC", name) for name in rows.classes]
        spelt = {name.lower(): name for name in classes if name.lower() in TRUTH}
        own = [name if name in classes else spelt.get(name, name) for name in own]
        if not {*own} & {*classes} and {*(rows.numbered_as or ())} & {*classes}:
            own = rows.numbered_as or own
        names = [*classes, *(name for name in own if name not in classes)]
        return np.append(positions(own, names), -1)[rows.labels.codes]

    def node_labels(self, dataset: Dataset, names: Sequence[str]) -> np.ndarray | None:
        """The nodes' own labels, if the rows are others and these may help."""
        return None

    def every_label(self, dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
        """All the labels of each row, if ``labels`` keeps only one."""
        return None

    def remarks(self, classes: Sequence[str]) -> list[str]:
        return []


class Nodes(Arrangement):
    labels_in_node_table = True

    def every_label(self, dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
        return label_matrix(dataset, classes)

    def remarks(self, classes: Sequence[str]) -> list[str]:
        parts = {part.strip() for name in classes for part in re.split("[;|]", name)}
        advice = "the labels look like lists. To predict each part, pass --head multilabel"
        return [advice] if len(parts) < len(classes) else []


class NodesWithLabels(Arrangement):
    def arranged(self, dataset: Dataset, derive: bool, training: bool) -> Dataset:
        return replace(_with_every_label(dataset), label_sets=label_sets(dataset), labels=None)

    def class_names(self, dataset: Dataset) -> list[str]:
        return dataset.label_sets[0] if dataset.label_sets else dataset.rows.classes

    def labels(self, dataset: Dataset, classes: Sequence[str]) -> np.ndarray | None:
        return label_matrix(dataset, classes)


def _with_edge_ids(edges: Dataset, ends: np.ndarray) -> Dataset:
    """Without ids of their own, edges go by their ends, and parallel ones by their cells too.

    So an id stays with its edge when the table is sorted anew.
    """
    if edges.ids is not None:
        return edges if np.array_equal(edges.ids, ends) else replace(edges, aliases=ends)
    parallel = pd.Index(ends).duplicated(keep=False)
    if not parallel.any():
        return replace(edges, ids=ends)
    columns = sorted((edges.columns or {}).items())
    cells = pd.DataFrame({"": ends, **dict(columns)})[parallel].reset_index(drop=True)
    hashes = pd.util.hash_pandas_object(cells.astype(str), index=False)
    tags = hashes.map("{:016x}".format).str[:_TAG].astype(object)
    alike = tags.groupby([ends[parallel], tags]).cumcount()
    ids = ends.copy()
    counted = alike.map(lambda k: f"-{k + 1}" if k else "")
    ids[parallel] += (" #" + tags + counted).to_numpy(object)
    return replace(edges, ids=ids, aliases=ends)


def _some_edges(graph: Graph, edges: Dataset) -> tuple[Graph, Dataset, str]:
    """A sample of a large source's rows, the labelled ones first. The graph keeps every edge."""
    assert graph.pairs is not None
    count = graph.pairs.shape[1]
    labels = edges.labels if edges.numbers is None else edges.numbers
    order = np.random.default_rng(0).random(count) + (0 if labels is None else pd.isna(labels))
    kept = np.zeros(count, bool)
    kept[np.argpartition(order, _MOST_EDGES)[:_MOST_EDGES]] = True
    some = replace(edges.part(kept), ids=None if edges.ids is None else edges.ids[kept])
    some.set_labels(None if labels is None else labels[kept])
    note = f"trains on the labels of {_MOST_EDGES:,} of its {count:,} edges"
    return graph.with_items(pairs=graph.pairs[:, kept]), some, note


class Edges(Arrangement):
    def derives(self, sources: Sequence[Dataset]) -> bool:
        return all(source.items is None or not source.items.classes for source in sources)

    def arranged(self, dataset: Dataset, derive: bool, training: bool) -> Dataset:
        graph, items = dataset.graph, dataset.items
        if graph.pairs is None or items is None:
            graph = graph.with_items(pairs=(distinct := distinct_edges(graph)))
            items = replace(table_of(dataset.name, distinct.shape[1]), kinds=dataset.kinds)
        if training and items.graph.num_nodes > _MOST_EDGES and is_large(graph.num_nodes):
            graph, items, note = _some_edges(graph, items)
            dataset = replace(dataset, notes=[*dataset.notes, note])
        assert graph.pairs is not None
        ends = dataset.node_ids.astype(str).astype(object)[graph.pairs]
        items = _with_edge_ids(items, ends[0] + " -> " + ends[1])
        sets = label_sets(dataset)
        if derive and items.labels is None and sets is not None:
            codes = agreement(sets[1], graph.pairs)
            items.labels = pd.Categorical.from_codes(codes, list(AGREEMENT))
        return replace(_with_every_label(dataset), graph=graph, items=items, label_sets=sets)

    def node_labels(self, dataset: Dataset, names: Sequence[str]) -> np.ndarray | None:
        return label_matrix(dataset, names)


class Pairs(Arrangement):
    hides_edges = True

    def sides(self, read: list[Dataset]) -> list[Dataset]:
        """One graph is its own source, without the edges that score."""
        if read[1:]:
            return read
        rest = pairs.hide(read[0].graph, pairs.TO_SCORE, read[0].name).graph.with_items()
        return [replace(read[0], graph=rest, notes=[]), read[0]]

    def arranged(self, dataset: Dataset, derive: bool, training: bool) -> Dataset:
        """The edges are hidden before any feature is made from them."""
        share = pairs.TO_TRAIN if training else pairs.TO_SCORE
        hidden = pairs.hide(dataset.graph, share, dataset.name)
        labels = pd.Categorical.from_codes(hidden.y, list(LINKS))
        items = table_of(dataset.name, len(labels), labels)
        return replace(_with_every_label(dataset), graph=hidden.graph, items=items)


class Graphs(Arrangement):
    of_sets = True


ARRANGEMENTS: dict[str, Arrangement] = {
    "nodes": Nodes(),
    "labels": NodesWithLabels(),
    "edges": Edges(),
    "pairs": Pairs(),
    "graphs": Graphs(),
}
