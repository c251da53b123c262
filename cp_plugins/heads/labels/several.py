"""Nodes with any number of labels, as a matrix of 0 and 1. An unlabelled node's row is all -1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import MultiLabelBinarizer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs, pyg
from cp_plugins.graph.labels import UNLABELLED, labelled, positions
from cp_plugins.heads.labels.base import LabelType, f1_scores
from cp_plugins.heads.labels.classes import F1

_LISTS = (list, tuple, set, frozenset)


def label_matrix(data: Any, nodes: int, role: str) -> tuple[np.ndarray, np.ndarray]:
    """From a matrix, a list of labels for each node (None for unlabelled), or one label each."""
    y = getattr(pyg.homogeneous(data), "y", None)
    if y is None:
        raise InputError(f"{role} has no labels (y)")
    cells = list(y) if isinstance(y, list) or getattr(y, "dtype", None) == np.dtype("O") else []
    lists = [cell for cell in cells if isinstance(cell, _LISTS)]
    flags = len({len(cell) for cell in lists}) == 1 and all({*c} <= {0, 1, -1} for c in lists)
    if lists and not (flags and len(lists) == nodes and len(lists[0]) > 1):
        binariser = MultiLabelBinarizer()
        given = [isinstance(cell, _LISTS) for cell in cells]
        if len(cells) != nodes:
            raise InputError(f"{role}: y must have labels for each of {nodes} nodes")
        flat = binariser.fit_transform(lists)
        matrix = np.full((nodes, flat.shape[1]), UNLABELLED)
        matrix[given] = flat
        return np.array(binariser.classes_.tolist()), matrix
    y = inputs.on_host(y)
    if y.ndim == 1 or y.shape[1] == 1:
        classes, labels = inputs.named_labels(data, nodes, role)
        return classes, np.where(
            labels[:, None] < 0, UNLABELLED, np.eye(len(classes), dtype=int)[labels]
        )
    y = np.nan_to_num((y.toarray() if sp.issparse(y) else y).astype(float), nan=UNLABELLED)
    if len(y) != nodes or y.ndim != 2 or not np.isin(y, (0, 1, UNLABELLED)).all():
        raise InputError(f"{role}: y must have a row of 0 and 1 for each of {nodes} nodes")
    if len(partly := np.flatnonzero((y < 0).any(1) & (y >= 0).any(1))):
        raise InputError(f"{role}: node {partly[0]} lacks only some labels. Give all or none")
    return np.arange(y.shape[1]), y.astype(np.int64)


class SeveralLabels(LabelType):
    """Each label is a decision of its own. If the source's nodes all have one, so will others."""

    reported: Sequence[str] = F1

    def parse_labels(self, data: Any, rows: int, role: str) -> tuple[np.ndarray, np.ndarray]:
        return label_matrix(data, rows, role)

    def translate(self, labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        places = positions(own, classes)
        result = np.zeros((len(labels), len(classes)), np.int64)
        result[:, places[places >= 0]] = labels[:, places >= 0]
        return np.where(labelled(labels)[:, None], result, UNLABELLED)

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        rows = labels[labelled(labels)]
        if labels.shape[1] < 2 or len(np.unique(rows, axis=0)) < 2:
            raise InputError("the source needs at least two labels, and nodes that differ in them")
        self.state["at_least_one"] = bool(rows.any(1).all())

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each row's rarest label."""
        rarest = (labels / np.maximum((labels > 0).sum(0), 1)).argmax(1)
        return np.where(labelled(labels), rarest, UNLABELLED)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        rows = labelled(labels)
        each = binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="none")
        return (each.sum(1) * rows).sum() / rows.sum().clamp(min=1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        chosen = probabilities > 0.5
        chosen[np.arange(len(chosen)), probabilities.argmax(1)] |= self.state["at_least_one"]
        return chosen.astype(np.int64)

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each node's own F1."""
        best = (logits == logits.amax(1, keepdim=True)) & self.state["at_least_one"]
        chosen = (logits > 0) | best
        true = labels > 0
        sizes = chosen.sum(1) + true.sum(1)
        return (2 * (chosen & true).sum(1) + (sizes == 0)) / sizes.clamp(min=1)

    def majority(self, labels: np.ndarray) -> np.ndarray:
        return self.decode(np.tile(labels[labelled(labels)].mean(0), (len(labels), 1)))

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        return f1_scores(truth, self.decode(probabilities))
