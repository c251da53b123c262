"""The table of predictions, for every head."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from cp_plugins.adapter import GraphAdapter
from cp_plugins.graph import Graph
from cp_plugins.graph.items import nodes_of
from cp_plugins.heads.base import Head


def _listed(names: np.ndarray, chosen: np.ndarray, mark: str) -> np.ndarray:
    return np.array([mark.join(names[row]) for row in np.asarray(chosen, bool)], object)


def prediction_columns(
    ids: np.ndarray | Mapping[str, np.ndarray],
    probabilities: np.ndarray,
    classes: Sequence[str],
    oracle: bool,
    known: Collection[int] = (),
    sets: np.ndarray | None = None,
    head: Head | None = None,
) -> dict[str, Any]:
    """``ids`` may be several named columns."""
    names = np.array(classes, object)
    chosen = (head or Head()).decode(probabilities)
    columns = dict(ids) if isinstance(ids, Mapping) else {"id": ids}
    columns["label"] = names[chosen] if chosen.ndim == 1 else _listed(names, chosen, "; ")
    rounded = probabilities.astype(np.float64).round(7)
    columns |= {f"p_{name}": p for name, p in zip(classes, rounded.T, strict=True)}
    if oracle:
        columns["selection"] = np.full(len(chosen), "oracle")
    if len(known):
        columns["known"] = np.isin(np.arange(len(chosen)), list(known))
    if sets is not None:
        columns["set"] = _listed(names, sets, " | ")
    return columns


def suggestions(model: GraphAdapter, graph: Graph, ids: np.ndarray) -> dict[str, Any]:
    """Pairs that lack an edge, the likeliest first."""
    items = model.items(graph)
    logits = model.decision_function(items)
    pairs = np.asarray(nodes_of(items).pairs)
    order = np.argsort(logits[:, 0] - logits[:, 1], kind="stable")
    ends = dict(zip(("source", "target"), ids[pairs[:, order]], strict=True))
    p = softmax(logits[order], axis=1)
    return prediction_columns(ends, p, model.metadata_.get("classes", ["0", "1"]), model.oracle_)
