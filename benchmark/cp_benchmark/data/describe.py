"""What was understood of a graph, and how two graphs differ."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import ks_2samp

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.schema import encode, fit_schema
from cp_plugins.errors import InputError
from cp_plugins.graph.homophily import edge_homophily


def _density(dataset: Dataset) -> float | None:
    if not dataset.num_features:
        return None
    matrix = dataset.graph.matrix
    if dataset.columns is None:
        filled = matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix)
    else:
        filled = sum(
            np.count_nonzero(c.codes >= 0 if isinstance(c, pd.Categorical) else np.nan_to_num(c))
            for c in dataset.columns.values()
        )
    return float(filled / (dataset.graph.num_nodes * dataset.num_features))


def _class_counts(dataset: Dataset) -> dict[str, int]:
    if (labels := dataset.rows.labels) is None and dataset.items is None and dataset.label_sets:
        names, matrix = dataset.label_sets
        return dict(zip(names, (matrix > 0).sum(0).tolist(), strict=True))
    counts = {} if labels is None else labels.value_counts().to_dict()
    return {name: int(count) for name, count in counts.items()}


def _unlabelled(dataset: Dataset) -> int:
    if dataset.rows.numbers is not None:
        return int(np.isnan(dataset.rows.numbers).sum())
    if dataset.items is None and dataset.labels is None and dataset.label_sets:
        return int((dataset.label_sets[1] < 0).all(1).sum())
    return dataset.rows.graph.num_nodes - sum(_class_counts(dataset).values())


def _quantiles(numbers: np.ndarray | None) -> dict[str, Any]:
    if numbers is None:
        return {}
    values = np.nanquantile(numbers, [0, 0.5, 1]).tolist()
    return {"numeric_label": dict(zip(("least", "median", "greatest"), values, strict=True))}


def _kinds(dataset: Dataset) -> dict[str, list[str]]:
    """The columns by the kind that they are read as."""
    kinds: dict[str, list[str]] = {}
    for field in fit_schema(dataset, dataset, []).get("fields", []):
        kinds.setdefault(field["kind"], []).append(field["name"])
    return kinds


def describe(dataset: Dataset) -> dict[str, Any]:
    graph, counts = dataset.graph, _class_counts(dataset)
    columns, labels = dataset.columns or {}, dataset.labels
    return {
        "name": dataset.name,
        **({} if graph.members is None else {"graphs": dataset.rows.graph.num_nodes}),
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": dataset.num_features,
        "classes": len(counts),
        "class_counts": counts,
        **_quantiles(dataset.rows.numbers),
        "unlabelled": _unlabelled(dataset),
        "categorical": [name for name, c in columns.items() if isinstance(c, pd.Categorical)],
        "column_kinds": _kinds(dataset),
        **({"edge_columns": list(dataset.edges.columns)} if dataset.edges else {}),
        "empty_cells": int(sum(pd.isna(column).sum() for column in columns.values())),
        "feature_density": _density(dataset),
        "weighted": bool((graph.links.data != 1).any()),
        "mean_degree": 2 * graph.num_edges / graph.num_nodes,
        "isolated": int((np.diff(graph.links.indptr) == 0).sum()),
        "homophily": None if labels is None else edge_homophily(graph, labels.codes),
        **({"database": dataset.database.described()} if dataset.database else {}),
        "notes": dataset.notes,
    }


def shift(first: Dataset, second: Dataset) -> dict[str, Any]:
    """Three distances that are 0 for like graphs.

    Features: the gap between the means, over the pooled spread. Degrees: the Kolmogorov-Smirnov
    statistic. Class balance: the total variation.
    """
    notes: list[str] = []
    schema = fit_schema(first, second, notes)
    matrices = [encode(d, schema, notes).matrix.astype(np.float64) for d in (first, second)]
    if matrices[0].shape[1] != matrices[1].shape[1]:
        raise InputError(
            f"feature widths differ: {matrices[0].shape[1]} and {matrices[1].shape[1]}"
        )
    means = [m.mean(axis=0) for m in matrices]
    variance = sum(
        ((m**2).mean(axis=0) - mu**2).sum() for m, mu in zip(matrices, means, strict=True)
    )
    degrees = [np.diff(d.graph.links.indptr) for d in (first, second)]
    shares = pd.DataFrame([_class_counts(first), _class_counts(second)]).fillna(0).T
    labelled = first.rows.labels is not None and second.rows.labels is not None
    shares /= shares.sum()
    return {
        "features": float(np.linalg.norm(means[0] - means[1]) / np.sqrt(max(variance / 2, 1e-12))),
        "degrees": float(ks_2samp(*degrees, method="asymp").statistic),
        "class_balance": float((shares[0] - shares[1]).abs().sum() / 2) if labelled else None,
        "notes": notes,
    }
