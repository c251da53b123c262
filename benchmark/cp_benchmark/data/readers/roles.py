"""Finds the columns that hold ids, labels, ends and weights, and the nodes that ids name."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table, tidy, untyped
from cp_plugins.graph.large import is_large

# Usual names, in groups from the most to the least certain. Underscores and hyphens are ignored.
_USUAL = {
    "id": (("id", "nodeid"), ("node", "vertex", "vertexid"), ("name", "key", "uid")),
    "label": (
        ("label", "labels"),
        ("class", "classlabel", "classname"),
        ("y", "target", "category"),
    ),
    "source": (
        ("source", "src", "from", "sourceid", "fromid"),
        ("srcid", "startid", "fromnodeid", "sourcenode", "fromnode", "sourcenodeid", "startnode"),
        ("u", "node1", "vertex1", "id1", "start"),
    ),
    "target": (
        ("target", "dst", "dest", "destination", "to", "targetid", "toid"),
        ("dstid", "endid", "tonodeid", "targetnode", "tonode", "targetnodeid", "endnode"),
        ("v", "node2", "vertex2", "id2", "end"),
    ),
    "weight": (("weight", "weights", "edgeweight"), ("w",)),
    "graph": (("graph", "graphid"), ("graphindicator", "gid", "batch")),
}
DOUBTFUL_LABELS = _USUAL["label"][-1]
"""Names that a feature may have as well."""
_NEO4J_NAME = re.compile(r"(?<=.):(id|start_id|end_id|label)\b.*")
_NEO4J_ROLE = re.compile(r".*:(id|start_id|end_id|label)(\(.*\))?(\{.*\})?")


def _bare(name: str) -> str:
    """Neo4j's ``personId:ID(Person)`` is ``id``, and ``weight:float`` is ``weight``."""
    name = role[1] if (role := _NEO4J_ROLE.fullmatch(name)) else untyped(name)
    return name.replace("_", "").replace("-", "").removeprefix("~")


def candidates(role: str, names: Collection[str], options: ReadOptions) -> list[str]:
    if chosen := getattr(options, f"{role}_column"):
        wanted_names = {own for name in chosen for own in (tidy(name), untyped(tidy(name)))}
        return [
            name
            for name in names
            if {name, untyped(name), _NEO4J_NAME.sub("", name)} & wanted_names
        ]
    for group in _USUAL[role]:
        if found := [name for name in names if _bare(name) in group]:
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


def _among_numbers(end: pa.Array, ids: pa.Array) -> pa.Array:
    """Ids that count the rows need no search."""
    first = ids[0].as_py() if len(ids) else 0
    if not np.array_equal(ids, np.arange(first, first + len(ids))):
        return pc.index_in(end, ids)
    inside = pc.and_(pc.greater_equal(end, first), pc.less(end, first + len(ids)))
    return pc.if_else(inside, pc.subtract(end, first), None)


def node_positions(
    table: Table, end: pa.Array, ids: pa.Array, nodes: Path, remedy: str | None = ""
) -> np.ndarray:
    """An unknown node is refused, with the ``remedy``. Without one, its position is -1."""
    if end.type in (pa.int32(), pa.int64()) and cells.matches(ids, r"0|[1-9]\d{0,8}").all():
        found = _among_numbers(end, ids.cast(end.type))
    else:
        found = pc.index_in(end := cells.as_text(end), ids)
        if found.null_count:
            found = pc.coalesce(found, pc.index_in(cells.whole(end), ids))
    if found.null_count and remedy is not None:
        row = int(cells.given(found).argmin())
        cause = f"unknown node {cells.first(end[row:])!r}: it is not in {nodes.name}{remedy}"
        raise table.error(row, cause)
    return found.fill_null(-1).to_numpy().astype(np.int32 if is_large(len(ids)) else np.int64)


def within_graphs(table: Table, graph: str, name: str, what: str) -> pa.Array:
    """Ids as GRAPH/ID."""
    parts = cells.keys(required(table, graph, "graph")), cells.keys(required(table, name, what))
    return pc.binary_join_element_wise(*parts, pa.scalar("/", pa.large_string()))
