"""Matches two graphs' features, and encodes any later graph in the same way.

A schema is plain JSON, stored with the model. Its ``kind`` is ``matrix`` (features by position,
as they are), ``table`` (by name) or ``degree`` (made from the edges). ``joined`` has
several schemas' features side by side. ``items`` is the schema of edges' or graphs' own columns.
``frozen`` has what was measured on the target as a whole, and ``edges`` the plan of
``edge_columns``. A field with ``shifts`` is one by which a single graph's target was chosen.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_benchmark.data import degrees
from cp_benchmark.data.columns import KINDS, kind_of, sentences
from cp_benchmark.data.columns.base import Cells, Field
from cp_benchmark.data.columns.categories import MAX_LEVELS as MAX_LEVELS
from cp_benchmark.data.columns.numbers import fit_scale
from cp_benchmark.data.dataset import Dataset, Values
from cp_benchmark.data.degrees import degree_features as degree_features
from cp_benchmark.data.edge_columns import TIME_NAME
from cp_benchmark.data.items import joined
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import tidy
from cp_plugins.encodings.tamed import dense
from cp_plugins.errors import InputError, listed
from cp_plugins.graph import Graph
from cp_plugins.graph.inputs import SPARSE_BELOW
from cp_plugins.graph.items import stacked
from cp_plugins.graph.large import CHUNK, blank, is_large

Schema = dict[str, Any]
_GROUP = 16  # columns of a large table that are written together, for speed


def _is_empty(column: Values) -> bool:
    return bool(pd.isna(column).all())


def _is_time(cells: Cells) -> bool:
    if cells.numeric:
        return bool(TIME_NAME.fullmatch(cells.name))
    return KINDS["date"].recognises(cells, cells)


def _fit_column(a: Cells, b: Cells, options: ReadOptions) -> Field | None:
    if a.numeric != b.numeric:
        raise InputError(
            f"column {a.name!r} is numeric in only one of {a.dataset.name} and {b.dataset.name}. "
            f"Correct it, or pass --categorical {a.name} or --ignore {a.name}"
        )
    if options.schema == 1:
        return (
            fit_scale(a.column, b.column, robust=False)
            if a.numeric
            else KINDS["category"].fit(a, b)
        )
    if options.numeric and a.dataset is not b.dataset and _is_time(a):
        both = Cells(joined([a.dataset, b.dataset], []), a.name, a.notes)
        field = _fit_column(both, both, options)  # on one scale, so that a trend carries on
        return field and field | {"shifts": True}
    declared = not a.numeric and a.name in map(tidy, options.categorical)
    for name, kind in (*a.dataset.kinds.items(), *KINDS.items()):
        if (declared and not kind.categorical) or not kind.recognises(a, b):
            continue
        if name == "characters" and not options.revised:
            continue
        if (field := kind.fit(a, b)) is not None:
            if name not in KINDS:
                a.notes.append(f"a plugin reads column {a.name!r} as {name}")
            return {"kind": name, "numeric": a.numeric, **field}
    return None


def _fit_table(
    source: Dataset, target: Dataset, notes: list[str], options: ReadOptions
) -> list[Field]:
    first, second = (
        {name: c for name, c in (dataset.columns or {}).items() if not _is_empty(c)}
        for dataset in (source, target)
    )
    for dataset, own, other in ((source, first, second), (target, second, first)):
        if alone := [name for name in own if name not in other]:
            notes.append(f"ignored features that only {dataset.name} has: {listed(alone)}")
    given = {**(source.columns or {}), **(target.columns or {})}
    if empty := [name for name in given if name not in first and name not in second]:
        notes.append(f"ignored empty columns: {listed(empty)}")
    fields = []
    for name in sorted(first.keys() & second.keys(), key=natural):
        pair = Cells(source, name, notes), Cells(target, name, notes)
        field = _fit_column(*pair, options)
        found = [field] if field else []
        if options.text_model and sentences.is_prose(field, *pair):
            found.append(sentences.fitted(options.text_model, *pair))
        fields += [{"name": name, **own} for own in found]
        if not found:
            notes.append(f"ignored column {name!r}: it is text, and no value or word repeats")
    if not fields and first.keys() != second.keys():
        raise InputError(
            f"the graphs share no feature: {source.name} has {listed(list(first)) or 'none'}; "
            f"{target.name} has {listed(list(second)) or 'none'}"
        )
    return fields


def fit_schema(
    source: Dataset, target: Dataset, notes: list[str], options: ReadOptions | None = None
) -> Schema:
    """Scales come from both graphs' features. The target's labels play no part."""
    if source.columns is None and target.columns is None:
        return {"kind": "matrix"} | (
            {"names": source.feature_names} if source.feature_names else {}
        )
    if source.columns is None or target.columns is None:
        raise InputError(
            f"{source.name} and {target.name} share no feature: one has a matrix without column "
            "names, and the other has named columns or none. Give both in one form"
        )
    if fields := _fit_table(source, target, notes, options or ReadOptions()):
        return {"kind": "table", "fields": fields}
    notes.append("the graphs have no features, so degree features are used")
    return {"kind": "degree"}


def is_numeric(field: Field) -> bool:
    """Whether the column held numbers in training."""
    return field.get("numeric", "levels" not in field)


def _encode_table(dataset: Dataset, fields: list[Field], notes: list[str]) -> Any:
    columns = dataset.columns or {}
    if missing := [field["name"] for field in fields if field["name"] not in columns]:
        raise InputError(f"{dataset.name} lacks features that the model needs: {listed(missing)}")
    blocks = _blocks(dataset, ordered(fields), notes)
    nodes = dataset.graph.num_nodes
    width = (
        sum(len(kind_of(field, dataset.kinds).names(field)) for field in fields)
        if is_large(nodes)
        else 0
    )
    if width and sum(map(is_numeric, fields)) > SPARSE_BELOW * width:
        matrix, start = blank((nodes, width)), 0
        while group := [dense(block) for block in islice(blocks, _GROUP)]:
            part = np.vstack([block.T for block in group]).T
            for row in range(0, nodes, CHUNK):
                matrix[row : row + CHUNK, start : start + part.shape[1]] = part[row : row + CHUNK]
            start += part.shape[1]
        return matrix
    runs = [(sparse, list(run)) for sparse, run in groupby(blocks, sp.issparse)]
    parts = [sp.hstack(run) if sparse else np.hstack(run) for sparse, run in runs]
    if not any(sparse for sparse, _ in runs):
        return parts[0]
    return sp.hstack(
        [part if sp.issparse(part) else sp.csr_array(part) for part in parts], format="csr"
    )


def _blocks(dataset: Dataset, fields: list[Field], notes: list[str]) -> Iterator[Any]:
    empty = 0
    for field in fields:
        cells = Cells(dataset, field["name"], [] if is_derived(field) else notes)
        if cells.numeric != is_numeric(field) and not cells.blank.all():
            held = "numbers" if is_numeric(field) else "text"
            raise InputError(f"{dataset.name}: column {field['name']!r} had {held} in training")
        yield kind_of(field, dataset.kinds).transform(field, cells)
        empty += int(cells.blank.sum()) if "flag" in field and not is_derived(field) else 0
    if empty:
        notes.append(f"{dataset.name}: filled {empty:,} empty numeric cells")


def ordered(fields: list[Field]) -> list[Field]:
    """The fields in the order of their features: categories come last."""
    return sorted(fields, key=lambda field: "levels" in field)


def feature_names(schema: Schema, width: int, kinds: Mapping[str, Any] | None = None) -> list[str]:
    if schema["kind"] == "table":
        fields = ordered(schema["fields"])
        return [name for field in fields for name in kind_of(field, kinds).names(field)]
    if schema["kind"] == "degree":
        return list(degrees.NAMES)
    return schema.get("names") or [f"feature {k}" for k in range(width)]


def _by_name(dataset: Dataset, names: list[str], notes: list[str]) -> Graph:
    """A matrix's columns in the source's order. One that it lacks is all zeros."""
    places = pd.Index(names).get_indexer(dataset.feature_names or [])
    shared = np.flatnonzero(places >= 0)
    if not len(shared):
        raise InputError(f"{dataset.name} shares no feature's name with the source")
    notes.append(f"{dataset.name}: matched {len(shared):,} of {len(names):,} features by name")
    order = sp.csr_array(
        (np.ones(len(shared)), (shared, places[shared])), (len(places), len(names))
    )
    return dataset.graph.with_features(dataset.graph.matrix @ order)


def _per_feature(schema: Schema, dataset: Dataset, about: Callable[[Field], Any]) -> np.ndarray:
    """Something about each feature's column."""
    fields = ordered(schema["fields"])
    widths = [len(kind_of(field, dataset.kinds).names(field)) for field in fields]
    return np.repeat(list(map(about, fields)), widths)


def _is_group(field: Field) -> bool:
    return field.get("kind") == "group"


def is_sentence(field: Field) -> bool:
    return field.get("kind") == "sentence"


def fields_of(schema: Schema) -> list[Field]:
    """Those of the nodes, and of any edges or graphs."""
    return [*schema.get("fields", []), *schema.get("items", {}).get("fields", [])]


def is_derived(field: Field) -> bool:
    """Whether it was made from the edges' columns. No column of a file has a space in its name."""
    return " " in field["name"]


def _is_relative(field: Field) -> bool:
    """A text model's vectors count too, since they differ in their last digits between machines."""
    inexact = _is_group(field) or is_derived(field) or is_sentence(field)
    return bool(field.get("relative") or inexact)


def encode(dataset: Dataset, schema: Schema, notes: list[str]) -> Graph:
    """The graph with its rows' ids, and with its own and its items' features by the schema."""
    graph = copy.copy(_encode_nodes(dataset, schema, notes))
    tables = {"nodes": schema} if schema["kind"] == "table" else {}
    if "items" in schema:
        tables["items"] = schema["items"]
        own = _encode_table(dataset.rows, schema["items"]["fields"], notes)
        graph = graph.with_items(graph.members, graph.pairs, own)
    if table := tables.get("nodes" if dataset.items is None else "items"):
        graph.column_names = _per_feature(table, dataset, lambda field: field["name"])
        graph.from_groups = _per_feature(table, dataset, _is_group)
    graph.relative = {key: _per_feature(own, dataset, _is_relative) for key, own in tables.items()}
    if schema["kind"] == "table" and (encoded := _per_feature(schema, dataset, is_sentence)).any():
        graph.embedded = encoded
    graph.featureless = schema["kind"] == "degree"
    graph.row_ids = dataset.rows.ids
    graph.node_ids = dataset.ids
    graph.numbered = dataset.is_numbered
    return graph


def whole_for_links(dataset: Dataset, schema: Schema) -> tuple[Graph, np.ndarray]:
    """With none of its edges hidden, and any pairs that were asked about; and its nodes' ids."""
    graph = encode(dataset, schema, [])
    asked = dataset.asked_pairs
    return graph if asked is None else graph.with_items(pairs=asked), dataset.node_ids


def item_schema(source: Dataset, target: Dataset, notes: list[str], options: ReadOptions) -> Schema:
    """What a schema gains from the columns of edges or graphs."""
    if not (source.columns and target.columns and source.columns.keys() & target.columns.keys()):
        alone = [*(source.columns or ()), *(target.columns or ())]
        notes += [f"ignored columns that only one side has: {listed(alone)}"] if alone else []
        return {}
    fields = _fit_table(source, target, notes, options)
    return {"items": {"fields": fields}} if fields else {}


def join_schemas(schemas: list[Schema]) -> Schema:
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    fields = {
        field["name"]: field for schema in schemas[::-1] for field in schema.get("fields", [])
    }
    return {"kind": "joined", "parts": schemas, "fields": list(fields.values())}


def _encode_nodes(dataset: Dataset, schema: Schema, notes: list[str]) -> Graph:
    if schema["kind"] == "joined":
        parts = [_encode_nodes(dataset, part, notes).matrix.T for part in schema["parts"]]
        return dataset.graph.with_features(stacked(parts).T)
    if schema["kind"] == "table":
        return dataset.graph.with_features(_encode_table(dataset, schema["fields"], notes))
    if schema["kind"] == "degree":
        return dataset.graph.with_features(degree_features(dataset.graph, schema.get("frozen")))
    if dataset.columns is not None:
        raise InputError(
            f"the model was trained on a matrix without column names, and {dataset.name} has named "
            "columns or none. Give it as .npz or .mat"
        )
    if "names" in schema and dataset.feature_names not in (None, schema["names"]):
        return _by_name(dataset, schema["names"], notes)
    return dataset.graph
