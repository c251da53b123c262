"""Matches two graphs' features, and encodes any later graph in the same way.

A schema is plain JSON, stored with the model. Its ``kind`` is ``matrix`` (features by position,
as they are), ``table`` (by name) or ``degree`` (made from the edges).
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import rankdata

from cp_benchmark.data.dataset import Column, Dataset
from cp_benchmark.data.readers.cells import natural
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph

Schema = dict[str, Any]
MAX_LEVELS = 1000
_DEGREE_BINS = 24
_FAIR_SIZE = (0.1, 10.0)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _is_empty(column: Column) -> bool:
    return bool(pd.isna(column).all())


def _numeric(name: str, source: np.ndarray, target: np.ndarray) -> dict[str, Any]:
    values = np.concatenate([source, target], dtype=np.float64)
    values = values[~np.isnan(values)]
    if 2 * np.count_nonzero(values) < len(values):  # mostly zeros, which should stay zeros
        centre, largest = 0.0, np.abs(values).max()
        scale = 1.0 if _FAIR_SIZE[0] <= largest <= _FAIR_SIZE[1] else largest
    else:
        centre, scale = values.mean(), values.std()
    flag = bool(np.isnan(source).any())
    return {"name": name, "centre": float(centre), "scale": float(scale) or 1.0, "flag": flag}


def _levels(column: pd.Categorical) -> list[str]:
    """The commonest categories. One that occurs once teaches nothing."""
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
    commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    return list(column.categories[np.sort(commonest[counts[commonest] > 1])])


def _fit_table(source: Dataset, target: Dataset, notes: list[str]) -> list[dict[str, Any]]:
    first, second = (
        {name: c for name, c in (dataset.columns or {}).items() if not _is_empty(c)}
        for dataset in (source, target)
    )
    for dataset, other in ((source, second), (target, first)):
        if alone := [name for name in dataset.columns or {} if name not in other]:
            notes.append(f"ignored features that only {dataset.name} has: {_listed(alone)}")
    fields = []
    for name in sorted(first.keys() & second.keys(), key=natural):
        a, b = first[name], second[name]
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            fields.append(_numeric(name, a, b))
        elif isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            raise InputError(
                f"column {name!r} is numeric in only one of {source.name} and {target.name}. "
                f"Correct it, or pass --categorical {name} or --ignore {name}"
            )
        elif levels := _levels(a):
            fields.append({"name": name, "levels": levels})
        else:
            notes.append(f"ignored column {name!r}: it is text, and no value repeats")
    if not fields and first.keys() != second.keys():
        raise InputError(
            f"the graphs share no feature: {source.name} has {_listed(list(first)) or 'none'}; "
            f"{target.name} has {_listed(list(second)) or 'none'}"
        )
    return fields


def fit_schema(source: Dataset, target: Dataset, notes: list[str]) -> Schema:
    """Scales come from both graphs' features; labels play no part."""
    if source.columns is None and target.columns is None:
        return {"kind": "matrix"}
    if source.columns is None or target.columns is None:
        raise InputError(
            f"{source.name} and {target.name} share no feature: one has a matrix without column "
            "names, and the other has named columns or none. Give both in one form"
        )
    if fields := _fit_table(source, target, notes):
        return {"kind": "table", "fields": fields}
    notes.append("the graphs have no features, so degree features are used")
    return {"kind": "degree"}


def degree_features(graph: Graph) -> np.ndarray:
    """Log degree, its rank in the graph, the neighbours' mean of both, and a one-hot size bin."""
    degrees = np.diff(graph.links.indptr)
    own = np.column_stack([np.log1p(degrees), rankdata(degrees) / len(degrees)])
    near = graph.links.sign() @ own / np.maximum(degrees, 1)[:, None]
    bins = np.minimum(2 * np.log2(1 + degrees), _DEGREE_BINS - 1).astype(int)
    return np.hstack([own, near, np.eye(_DEGREE_BINS, dtype=np.float32)[bins]], dtype=np.float32)


def _one_hot(dataset: Dataset, field: dict, column: Column, notes: list[str]) -> sp.csr_array:
    if isinstance(column, np.ndarray):
        column = pd.Categorical(np.full(len(column), None), [])  # all cells are empty
    lookup = np.append(pd.Index(field["levels"]).get_indexer(column.categories), -1)
    codes = lookup[column.codes]
    if unseen := int(((codes < 0) & (column.codes >= 0)).sum()):
        notes.append(
            f"{dataset.name}: {unseen:,} values of {field['name']!r} are rare or absent in the "
            "source, and count as empty"
        )
    rows = np.flatnonzero(codes >= 0)
    shape = (len(codes), len(field["levels"]))
    return sp.csr_array((np.ones(len(rows), np.float32), (rows, codes[rows])), shape)


def _encode_table(dataset: Dataset, fields: list[dict], notes: list[str]) -> Any:
    columns = dataset.columns or {}
    if missing := [field["name"] for field in fields if field["name"] not in columns]:
        raise InputError(f"{dataset.name} lacks features that the model needs: {_listed(missing)}")
    width = sum(1 + field["flag"] for field in fields if "flag" in field)
    numbers, position = np.empty((width, dataset.graph.num_nodes), np.float32), 0
    blocks, empty = [], 0
    for field in fields:
        column = columns[field["name"]]
        if isinstance(column, np.ndarray) == ("levels" in field) and not _is_empty(column):
            kind = "text" if "levels" in field else "numbers"
            raise InputError(f"{dataset.name}: column {field['name']!r} had {kind} in training")
        if "levels" in field:
            blocks.append(_one_hot(dataset, field, column, notes))
            continue
        values = (np.asarray(column, np.float64) - field["centre"]) / field["scale"]
        gaps = np.isnan(values)
        empty += int(gaps.sum())
        for encoded in (np.where(gaps, 0, values), gaps)[: 1 + field["flag"]]:
            numbers[position] = encoded
            position += 1
    if empty:
        notes.append(f"{dataset.name}: filled {empty:,} empty numeric cells")
    return sp.hstack([sp.csr_array(numbers.T), *blocks], format="csr") if blocks else numbers.T


def encode(dataset: Dataset, schema: Schema, notes: list[str]) -> Graph:
    """The graph with its features as the schema has them."""
    if schema["kind"] == "table":
        return dataset.graph.with_features(_encode_table(dataset, schema["fields"], notes))
    if schema["kind"] == "degree":
        return dataset.graph.with_features(degree_features(dataset.graph))
    if dataset.columns is not None:
        raise InputError(
            f"the model was trained on a matrix without column names, and {dataset.name} has named "
            "columns or none. Give it as .npz or .mat"
        )
    return dataset.graph
