"""Finds the columns that hold ids, labels, ends and weights, and the nodes that ids name."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table, tidy

# Usual names, in groups from the most to the least certain. Underscores and hyphens are ignored.
_USUAL = {
    "id": (("id", "nodeid"), ("node", "vertex", "vertexid"), ("name", "key", "uid")),
    "label": (
        ("label", "labels"),
        ("class", "classlabel", "classname"),
        ("y", "target", "category"),
    ),
    "source": (("source", "src", "from", "sourceid", "fromid"), ("u", "node1", "id1", "start")),
    "target": (
        ("target", "dst", "dest", "destination", "to", "targetid", "toid"),
        ("v", "node2", "id2", "end"),
    ),
    "weight": (("weight", "weights", "edgeweight"), ("w",)),
}
DOUBTFUL_LABELS = _USUAL["label"][-1]
"""Names that a feature may have as well."""


def candidates(role: str, names: Collection[str], options: ReadOptions) -> list[str]:
    if chosen := getattr(options, f"{role}_column"):
        return [name for name in names if name in map(tidy, chosen)]
    for group in _USUAL[role]:
        if found := [name for name in names if name.replace("_", "").replace("-", "") in group]:
            return found
    return []


def column_for(role: str, table: Table, names: Collection[str], options: ReadOptions) -> str | None:
    found = candidates(role, names, options)
    if len(found) > 1:
        raise table.error(
            None, f"both {found[0]!r} and {found[1]!r} could be the {role}: pass --{role}-column"
        )
    return found[0] if found else None


def wanted(role: str, options: ReadOptions) -> str:
    names = ", ".join(getattr(options, f"{role}_column") or _USUAL[role][0][:3])
    return f"the {role} column ({names}; or name it with --{role}-column)"


def required(table: Table, name: str, what: str) -> pa.Array:
    column = table.columns.get(name, pa.nulls(len(table)))
    for row in np.flatnonzero(~cells.given(column))[:1]:
        raise table.error(row, f"the {what} is empty")
    return column


def node_positions(table: Table, end: pa.Array, ids: pa.Array, nodes: Path) -> np.ndarray:
    found = pc.index_in(end, ids)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(cells.whole(end), ids))
    for row in np.flatnonzero(~cells.given(found))[:1]:
        raise table.error(row, f"unknown node {end[row].as_py()!r}: it is not in {nodes.name}")
    return found.to_numpy().astype(np.int64)
