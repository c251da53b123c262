"""One row's label, explained in the names of its columns and its neighbours."""

from collections import Counter
from typing import Any

import numpy as np

from cp_benchmark.data.freezing import revealed
from cp_benchmark.data.schema import feature_names
from cp_benchmark.runs.applying import Applied
from cp_benchmark.runs.label_types import label_type
from cp_benchmark.runs.metadata import schema_of
from cp_plugins.analysis.explain import Explanation
from cp_plugins.errors import InputError
from cp_plugins.graph.labels import labelled

_PARTS = 8  # features, and neighbours, that an explanation lists


def _features(applied: Applied, found: Explanation) -> list[dict[str, Any]]:
    """Features that share a name, such as the bins of a degree, count together."""
    dataset, width = applied.dataset, len(found.own)
    schema = schema_of(applied.model) if width == applied.graph.num_features else {"kind": "matrix"}
    names = feature_names(revealed(schema, dataset), width, dataset.kinds)
    by_name: dict[str, np.ndarray] = {}
    for name, parts in zip(names, np.c_[found.own, found.around], strict=True):
        by_name[name] = by_name.get(name, 0) + parts
    largest = sorted(by_name.items(), key=lambda item: -abs(item[1].sum()))[:_PARTS]
    return [
        {"name": name, "own": float(own), "neighbours": float(around)}
        for name, (own, around) in largest
        if own or around
    ]


def _known_among(applied: Applied, nodes: np.ndarray) -> dict[str, int]:
    model = applied.model
    codes = model.answers_.of(applied.graph)[np.sort(nodes)]
    labels = model.head_.named(codes[labelled(codes)], model.classes_)
    shown = label_type(applied.options).shown(model, labels)
    return dict(Counter(map(str, shown)).most_common(_PARTS))


def explain(applied: Applied, node_id: str) -> dict[str, Any]:
    """The largest parts of one node's lead over its runner-up, in log odds."""
    model, graph, ids = applied.model, applied.graph, applied.dataset.rows.node_ids
    model.check_explains()
    if not (places := np.flatnonzero(ids == node_id)).size:
        raise InputError(f"{applied.dataset.name} has no node {node_id!r}")
    node, kind = int(places[0]), label_type(applied.options)
    found = model.explain(graph, node)
    labels = kind.shown(model, model.predict(graph))
    leading = np.argsort(-np.abs(found.nodes))[: _PARTS + 1]
    others = [k for k in leading if k != node and found.nodes[k]][:_PARTS]
    linked = graph.links[[node]].indices
    return {
        "id": node_id,
        **kind.contrast(model, found),
        "known": found.known,
        "features": _features(applied, found),
        "itself": float(found.nodes[node]),
        "neighbours": [
            {
                "id": str(ids[k]),
                "label": labels[k],
                "linked": k in linked,
                "share": float(found.nodes[k]),
            }
            for k in others
        ],
        "other_nodes": float(found.nodes.sum() - found.nodes[[node, *others]].sum()),
        "bias": found.bias,
        "exact": found.exact,
        "unexplained": list(found.unexplained),
        **({"labels_nearby": _known_among(applied, linked)} if model.one_graph_ else {}),
    }
