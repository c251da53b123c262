"""Evaluates decision trees that are stored as flat arrays."""

from functools import partial
from typing import Any

from cp_plugins.kernels.runtime import compiled


@partial(compiled, boundscheck=True)  # the arrays may come from a damaged file
def add_leaves(
    x: Any, classes: Any, roots: Any, features: Any, values: Any, children: Any, logits: Any
) -> None:
    """Add each tree's leaf to its class's logit. A leaf has feature -1; others split at a value."""
    for row in range(len(x)):
        for tree in range(len(roots)):
            node = roots[tree]
            while features[node] >= 0:
                node = roots[tree] + children[node, int(x[row, features[node]] > values[node])]
            logits[row, classes[tree]] += values[node]
