"""Labels that are known, by their rows' ids: handed over, or trained on in a row of the source."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cp_plugins.analysis.correction import Correction, Similarity
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, identity
from cp_plugins.graph.labels import UNLABELLED, labelled, missing, single, vouched_shares
from cp_plugins.nn.fitted import Fitted

_BY_ROW = "keys", "labels", "feature_marks", "neighbour_marks"
_CERTAIN = 30.0  # a known label's lead in log odds
_REACH = 2  # times its vouched share is the most that a new class is given
_MARGIN = 0.1  # in log odds, by which the rows beyond that miss it


def pinned(logits: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With these rows' labels certain."""
    logits = logits.copy()
    certain = np.eye(logits.shape[1])[labels] - 1 if labels.ndim == 1 else 2 * labels - 1
    logits[rows] = _CERTAIN * certain
    return logits


@dataclass(frozen=True)
class KnownRows:
    """The first four have an entry for each row. No id is kept, only its hash."""

    keys: np.ndarray
    labels: np.ndarray
    feature_marks: np.ndarray
    neighbour_marks: np.ndarray
    numbered: bool
    """Whether the ids were row numbers. Where features say nothing, neighbours must then agree."""
    graph: np.ndarray
    """The fingerprint of the graph that they came with, for rows whose marks say nothing."""


@dataclass(frozen=True)
class Limits:
    offsets: np.ndarray
    """What holds each new class to its evidence."""


class Spreading(Fitted):
    """The correction by known labels, with all that it needs to serve any graph."""

    state: Limits

    def __init__(self, features: int) -> None:
        super().__init__()
        self.tamed = Tamed(features)
        self.similarity = Similarity(features)
        self.correction = Correction()

    def fit(
        self,
        graph: Graph,
        known: np.ndarray,
        logits: np.ndarray,
        homophily: float,
        skill: float,
        new_classes: np.ndarray,
    ) -> None:
        """``tamed`` must have its state already."""
        points = self.similarity.fit(self.tamed.encoded(graph), homophily)
        self.correction.fit(logits, known, points, skill)
        others = (logits + self.correction(logits, points))[known < 0]
        counts = np.bincount(known[known >= 0], minlength=logits.shape[1])
        allowed = _REACH * (vouched_shares(known, logits.shape[1]) * len(known) - counts)
        offsets = np.zeros(logits.shape[1])
        for label in new_classes:
            rivals = np.delete(others + offsets, label, axis=1).max(1)
            leads = np.sort(others[:, label] - rivals)[::-1]
            if (most := round(allowed[label])) < len(leads):
                offsets[label] = min(-leads[most] - _MARGIN, 0)
        self.state = Limits(offsets)

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        points = self.similarity(self.tamed.encoded(graph))
        added = self.correction(logits, points) + self.state.offsets
        return logits + added.astype(logits.dtype)


class KnownLabels(Fitted):
    state: KnownRows
    spreading: Spreading | None

    def __init__(self, spreading: Spreading | None = None) -> None:
        """Without ``spreading``, the labels change only their own rows."""
        super().__init__()
        self.spreading = spreading

    @property
    def count(self) -> int:
        return len(self.state.keys) if self.fitted else 0

    def fit(self, graph: Graph, labels: np.ndarray, earlier: "KnownLabels | None" = None) -> None:
        """Any ``earlier`` labels are kept too, unless their ids are only row numbers."""
        rows = labelled(labels)
        self.state = KnownRows(
            keys=identity.row_keys(graph)[rows],
            labels=labels[rows],
            feature_marks=identity.feature_marks(graph)[rows],
            neighbour_marks=identity.neighbour_marks(graph)[rows],
            numbered=identity.are_numbered(graph),
            graph=graph.digest,
        )
        if (
            earlier is not None
            and earlier.fitted
            and not earlier.state.numbered
            and earlier._found(graph)[2]
        ):
            absent = ~np.isin(earlier.state.keys, self.state.keys)
            joined: dict[str, Any] = {
                name: np.concatenate(
                    [getattr(self.state, name), getattr(earlier.state, name)[absent]]
                )
                for name in _BY_ROW
            }
            self.state = replace(self.state, **joined)

    def only(self, keys: np.ndarray) -> Self:
        """A copy with the labels of these rows alone."""
        other = copy.copy(self)
        kept = np.isin(self.state.keys, keys)
        arrays = {name: getattr(self.state, name)[kept] for name in _BY_ROW}
        other.state = replace(self.state, **arrays)
        return other

    def _found(self, graph: Graph) -> tuple[np.ndarray, np.ndarray, bool]:
        """The graph's rows with these ids, their labels, and whether they are the same rows."""
        state = self.state
        own, rows = identity.matched(state.keys, identity.row_keys(graph))
        same = identity.mostly_agree(state.feature_marks[own], identity.feature_marks(graph), rows)
        if same is None and not state.numbered:  # then ids are all that there is to go by
            same = True
        same = bool(
            same
            or not len(rows)
            or np.array_equal(state.graph, graph.digest)
            or (
                same is None
                and identity.mostly_agree(
                    state.neighbour_marks[own], identity.neighbour_marks(graph), rows
                )
            )
        )
        return rows, state.labels[own], same

    def of(self, graph: Graph) -> np.ndarray:
        """Each row's known label, if any. A row with several has one of them, or else 0."""
        if not self.fitted:
            return np.full(graph.num_nodes, UNLABELLED)
        known = np.full(graph.num_nodes, missing(self.state.labels))
        rows, labels, same = self._found(graph)
        if same:
            known[rows] = labels if labels.ndim == 1 else single(labels).clip(0)
        return known

    def notes(self, graph: Graph) -> list[str]:
        if not self.fitted or self._found(graph)[2]:
            return []
        text = (
            f"the model's {self.count:,} known labels are not used for their own rows here: the "
            "rows with those ids have other features in this graph"
        )
        return [Finding(text, "known-elsewhere", "note")]

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        if not self.fitted:
            return logits
        if self.spreading is not None:
            logits = self.spreading(graph, logits)
        rows, labels, same = self._found(graph)
        return pinned(logits, rows, labels) if same else logits
