"""What a fitted model says of its own classes, columns and source."""

from typing import Any

import numpy as np

from cp_plugins.adapter import GraphAdapter
from cp_plugins.graph import Graph
from cp_plugins.graph.labels import labelled


def class_names(model: GraphAdapter) -> list[str]:
    return model.metadata_.get("classes") or [str(c) for c in model.classes_]


def schema_of(model: GraphAdapter) -> dict[str, Any]:
    return model.metadata_.get("schema", {"kind": "matrix"})


def known_rows(model: GraphAdapter, graph: Graph) -> np.ndarray:
    if not model.n_known_:
        return np.zeros(0, int)
    return np.flatnonzero(labelled(model.answers_.of(model.items(graph))))


def source_shares(model: GraphAdapter) -> dict[str, float]:
    trained = model
    while trained.main_parent is not trained:
        trained = trained.main_parent
    reference = trained.reference()
    shares = reference.state.shares.tolist() if reference else []
    return dict(zip(class_names(model), shares, strict=False))
