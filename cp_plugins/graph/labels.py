"""Numbering and counting classes. A negative number is a node without a label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

UNLABELLED, FOREIGN = -1, -2
SHIFTED = 0.15
"""Class shares differ widely if their ``share_gap`` is above this."""
_DOUBT = 10  # labels of other classes that are imagined, since known ones are no random sample


def classes_of(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels[labels >= 0])


def positions(values: Sequence | np.ndarray, classes: Sequence | np.ndarray) -> np.ndarray:
    """Each value's place among the classes, or ``FOREIGN``."""
    place = {name: number for number, name in enumerate(np.asarray(classes, object))}
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([place.get(v, FOREIGN) for v in distinct.tolist()], np.int64)[which]


def renumber(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Class numbers as their ``positions``. Unlabelled nodes stay so."""
    return np.where(labels < 0, UNLABELLED, positions(labels, classes))


def translate(labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From positions among a graph's ``own`` classes to positions among ``classes``."""
    return np.append(positions(own, classes), UNLABELLED)[labels]


def class_counts(labels: Tensor, classes: int) -> Tensor:
    """Counted on the labels' device, without waiting for it."""
    counts = labels.new_zeros(classes + 1)
    return counts.index_add_(0, labels.clamp(min=-1) + 1, torch.ones_like(labels))[1:]


def class_shares(labels: np.ndarray | Tensor, classes: int) -> np.ndarray:
    """Each class's share of the labelled nodes."""
    counts = class_counts(torch.as_tensor(labels, dtype=torch.long, device="cpu"), classes).numpy()
    return counts / max(counts.sum(), 1)


def prior_of(labels: np.ndarray, classes: int) -> np.ndarray:
    """The class shares, counting one node for a class that has none."""
    counts = np.bincount(labels[labels >= 0], minlength=classes).clip(1)
    return counts / counts.sum()


def vouched_shares(known: np.ndarray, classes: int) -> np.ndarray:
    """For each class, a share of the graph that a few known labels give good reason to expect.

    One label may be a slip, and so vouches only for its own row.
    """
    counts = np.bincount(known[known >= 0], minlength=classes)
    return np.maximum((counts - 1) / (counts.sum() + _DOUBT), counts / len(known))


def share_gap(first: Any, second: Any) -> float:
    """The share of the rows that must change class to turn one set of shares into the other."""
    return float(np.abs(np.subtract(first, second)).sum() / 2)


def hold_out(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Validation nodes: that share of each class, but never a class's last label."""
    order = np.random.default_rng(seed).permutation(len(labels))
    members = [order[labels[order] == label] for label in classes_of(labels)]
    chosen = [nodes[: min(round(share * len(nodes)), len(nodes) - 1)] for nodes in members]
    return np.sort(np.concatenate(chosen))


def single(labels: Any) -> Any:
    """Of a matrix with a column for each label, each row's first. A vector stays as it is."""
    if labels.ndim == 1:
        return labels
    first = labels.argmax(1)
    return first - (first + 1) * ((labels > 0).sum(1) == 0)


def labelled(labels: Any) -> Any:
    """Which rows of an array or a tensor have labels.

    A missing number is NaN, and a missing class negative. In a matrix the row is all -1, and all
    0 means that no label applies.
    """
    first = labels if labels.ndim == 1 else labels[:, 0]
    if isinstance(first, Tensor):
        return ~first.isnan() if first.is_floating_point() else first >= 0
    return ~np.isnan(first) if first.dtype.kind == "f" else first >= 0


def missing(labels: Any) -> float:
    """What stands for no label among these."""
    numeric = labels.is_floating_point() if isinstance(labels, Tensor) else labels.dtype.kind == "f"
    return np.nan if numeric else UNLABELLED


def without(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With none in the rows of this mask."""
    return np.where(rows, missing(labels), labels.T).T


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The first labels, and the second where those have none."""
    if not labelled(second).any():
        return first
    return np.where(labelled(first), first.T, second.T).T
