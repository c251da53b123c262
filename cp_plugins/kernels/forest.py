"""Evaluates decision trees that are stored as flat arrays."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

from cp_plugins.kernels.runtime import compiled

_PART = 8192  # rows for one thread


@partial(compiled, boundscheck=True, nogil=True)  # the arrays may come from a damaged file
def _add_leaves(
    x: Any, classes: Any, roots: Any, features: Any, values: Any, children: Any, logits: Any
) -> None:
    for row in range(len(x)):
        for tree in range(len(roots)):
            node = roots[tree]
            while features[node] >= 0:
                node = roots[tree] + children[node, int(x[row, features[node]] > values[node])]
            logits[row, classes[tree]] += values[node]


def add_leaves(
    x: Any, classes: Any, roots: Any, features: Any, values: Any, children: Any, logits: Any
) -> None:
    """Add each tree's leaf to its class's logit. A leaf has feature -1; others split at a value."""

    def add(start: int) -> None:
        rows = slice(start, start + _PART)
        _add_leaves(x[rows], classes, roots, features, values, children, logits[rows])

    if len(x) <= _PART:
        add(0)
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(add, range(0, len(x), _PART)))
