"""Cytoscape's tables, in which an edge's ends are in its name: ``A (interaction) B``."""

import pyarrow.compute as pc

from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.table import Table

_BOOKKEEPING = ("suid", "selected", "shared_name", "shared_interaction")


def has_edges(names: list[str]) -> bool:
    return {"interaction", "name"} <= {*names}


def drop_bookkeeping(table: Table) -> None:
    if {"shared_name", "name", "selected"} <= table.columns.keys():
        dropped = [name for name in _BOOKKEEPING if table.columns.pop(name, None) is not None]
        table.notes.append(f"{table.path.name}: ignored Cytoscape's {', '.join(dropped)}")


def split_names(table: Table) -> list[str]:
    """Adds the two ends as columns, and gives their names."""
    drop_bookkeeping(table)
    names = cells.as_text(table.columns.pop("name"))
    ends = pc.extract_regex(names, r"^(?P<source>.+?) \([^()]*\) (?P<target>.+)$")
    if ends.null_count:
        row = int(cells.given(ends).argmin())
        raise table.error(row, f"{names[row].as_py()!r} is not named as A (interaction) B")
    table.columns |= dict(zip(("source", "target"), ends.flatten(), strict=True))
    return ["source", "target"]
