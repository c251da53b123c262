"""A table of labels for some of a graph's nodes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.classes import markers
from cp_benchmark.data.readers.folder import Rows
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.quantities import read_quantities
from cp_benchmark.data.readers.roles import candidates, column_for, node_positions, required, wanted
from cp_benchmark.data.readers.table import FileOptions, read_table


def read_labels(
    rows: Rows,
    ids: np.ndarray,
    options: ReadOptions,
    notes: list[str],
    aliases: np.ndarray | None = None,
) -> dict[int, str]:
    """A table of ids and labels, by the nodes' positions. Rows without a label are skipped.

    An edge may also be named by its alias, unless another has that too.
    """
    path, frame = (Path("the labels"), rows) if isinstance(rows, pd.DataFrame) else (rows, None)
    how = FileOptions(options.encoding)
    numeric = options if options.numeric else None
    none, options = (
        markers(options),
        ReadOptions(
            id_column=[*options.id_column, "id"] if options.id_column else (),
            label_column=[*options.label_column, "label"] if options.label_column else (),
        ),
    )
    both = " and ".join(wanted(role, options) for role in ("id", "label"))
    table = read_table(
        path,
        lambda names: all(candidates(r, names, options) for r in ("id", "label")),
        both,
        frame,
        how=how,
    )
    id_name, label_name = (
        column_for(r, table, table.columns, options) or "" for r in ("id", "label")
    )
    labels = table.columns[label_name]
    table.keep(filled := cells.given(labels) & ~cells.among(cells.keys(labels), list(none)))
    if not filled.any():
        raise table.error(None, f"no row has a label: fill in the column {label_name!r}")
    if not filled.all():
        table.notes.append(f"{path.name}: skipped {(~filled).sum():,} rows without a label")
    if others := [name for name in table.columns if name not in ("", id_name, label_name)]:
        table.notes.append(f"{path.name}: ignored the columns {', '.join(others[:8])}")
    names = ids if aliases is None else np.concatenate([ids, aliases])
    known = pa.array(names.astype(str).tolist(), pa.large_string())
    typed = cells.as_text(required(table, id_name, "id"))
    # We write an apostrophe before an id that a spreadsheet would run as a formula.
    bare = pc.replace_substring_regex(typed, "^'", "")
    places = node_positions(
        table, pc.if_else(pc.is_in(typed, known), typed, bare), known, Path("the graph")
    )
    if aliases is not None:
        shared = np.append(np.zeros(len(ids), bool), pd.Index(aliases).duplicated(keep=False))
        for row in np.flatnonzero(shared[places])[:1]:
            alias, example = names[places[row]], ids[places[row] - len(ids)]
            cause = f"several edges are {alias!r}. Name one by its id, such as {example!r}"
            raise table.error(int(row), cause)
        places = places % len(ids)
    found: dict[int, str] = {}
    numbers = read_quantities(table, label_name, numeric) if numeric else None
    texts = cells.keys(table.columns[label_name]).to_pylist()
    texts = texts if numbers is None else list(map(repr, numbers.tolist()))
    for row, (node, label) in enumerate(zip(places.tolist(), texts, strict=True)):
        if found.setdefault(node, label) != label:
            raise table.error(row, f"node {str(ids[node])!r} is also labelled {found[node]!r}")
    notes += table.notes
    return found
