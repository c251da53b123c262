"""Evaluates decision trees that are stored as flat arrays.

Following a row down a tree mispredicts a branch at most levels. So every split is instead tried on
a block of rows at once, which the processor does several rows to an instruction.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch

from cp_plugins.kernels.runtime import compiled

_PART = 8192  # rows for one thread
_BLOCK = 256  # rows whose columns fit the cache


@partial(compiled, nogil=True)
def _add_leaves(
    x: Any,
    classes: Any,
    bounds: Any,
    features: Any,
    thresholds: Any,
    values: Any,
    children: Any,
    logits: Any,
) -> None:
    for start in range(0, len(x), _BLOCK):
        columns = np.ascontiguousarray(x[start : start + _BLOCK].T)
        at = np.empty(columns.shape[1], np.int32)  # each row's node, counted from the root
        for tree in range(len(classes)):
            root = bounds[tree]
            at[:] = 0
            for node in range(root, bounds[tree + 1]):  # a node comes before its children
                if features[node] < 0:
                    continue
                here, column, threshold = (
                    np.int32(node - root),
                    columns[features[node]],
                    thresholds[node],
                )
                left, right = children[node, 0], children[node, 1]
                for row in range(len(at)):
                    child = right if column[row] > threshold else left
                    at[row] = child if at[row] == here else at[row]
            for row in range(len(at)):
                logits[start + row, classes[tree]] += values[root + at[row]]


def _check(x: Any, classes: Any, bounds: Any, features: Any, children: Any, logits: Any) -> None:
    """The arrays may come from a damaged file, and the kernel trusts them."""
    sizes = np.diff(bounds)
    sound = (
        len(classes) == len(sizes)
        and bounds[0] == 0
        and (sizes > 0).all()
        and children.shape == (len(features), 2)
        and ((children >= 0) & (children < sizes.repeat(sizes)[:, None])).all()
        and (features < x.shape[1]).all()
        and ((classes >= 0) & (classes < logits.shape[1])).all()
    )
    if not sound:
        raise IndexError("the trees' arrays do not fit each other, or the table")


def add_leaves(
    x: Any, classes: Any, roots: Any, features: Any, values: Any, children: Any, logits: Any
) -> None:
    """Add each tree's leaf to its class's logit. A leaf has feature -1; others split at a value."""
    bounds = np.append(roots, len(features))
    values = values.reshape(features.shape)
    _check(x, classes, bounds, features, children, logits)
    # Rounded down to the table's precision, a threshold divides the same rows.
    thresholds = values.astype(x.dtype)
    thresholds = np.where(thresholds > values, np.nextafter(thresholds, -np.inf), thresholds)
    trees = classes, bounds, features, thresholds, values, children

    def add(start: int) -> None:
        rows = slice(start, start + _PART)
        _add_leaves(x[rows], *trees, logits[rows])

    if len(x) <= _PART:
        add(0)
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(add, range(0, len(x), _PART)))
