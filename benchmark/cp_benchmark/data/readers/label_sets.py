"""Several labels for a node: a list in one cell, or a column of flags for each label."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Values
from cp_benchmark.data.readers.cells import natural
from cp_benchmark.data.readers.classes import MAX_CLASSES, markers
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.roles import candidates
from cp_benchmark.data.readers.table import Table

LabelSets = tuple[list[str], np.ndarray]
_PREFIX = re.compile(r"(?:label|class|y)[_.:-](.+)")


def flag_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """Those that the user names, or else those called label_NAME. One alone holds lists."""
    if options.label_column or candidates("label", names, options):
        return candidates("label", names, options) if options.label_column else []
    return [name for name in names if _PREFIX.fullmatch(name)]


def from_flags(table: Table, columns: dict[str, Values], lines: np.ndarray) -> LabelSets:
    """An empty cell is 0, unless the whole row is empty."""
    for name, column in columns.items():
        values = pd.to_numeric(np.asarray(column), errors="coerce")
        if (odd := ~np.isin(values, (0, 1)) & ~pd.isna(column)).any():
            raise table.error(lines[odd.argmax()], f"the label column {name!r} must hold 0 or 1")
    matrix = np.column_stack([np.asarray(column, float) for column in columns.values()])
    names = [found[1] if (found := _PREFIX.fullmatch(name)) else name for name in columns]
    return names, np.where(np.isnan(matrix).all(1, keepdims=True), -1, matrix == 1).astype(np.int8)


def _split(cell: str) -> list[str]:
    """Commas separate only where neither ; nor | does, so that a label can have one."""
    marks = r"[;|\n]" if re.search(r"[;|]", cell) else r"[,\n]|' '"
    pieces = (piece.strip(" \t\"'[]{}") for piece in re.split(marks, cell))
    return [piece for piece in pieces if piece]


def from_lists(table: Table, cells: pd.Categorical, options: ReadOptions) -> LabelSets:
    """An empty cell is unlabelled, and [] has no label."""
    none, lists = markers(options), [_split(cell) for cell in cells.categories]
    names = sorted(
        {name for own in lists for name in own if name.casefold() not in none}, key=natural
    )
    if len(names) > MAX_CLASSES:
        raise table.error(None, f"there are {len(names):,} labels; the limit is {MAX_CLASSES:,}")
    if len({name.casefold() for name in names}) < len(names):
        table.notes.append("some labels differ only in letter case, and are separate labels")
    places, rows = (
        {name: k for k, name in enumerate(names)},
        np.zeros((len(lists) + 1, len(names)), np.int8),
    )
    for row, own in zip(rows, lists, strict=False):
        row[[places[name] for name in own if name in places]] = 1
        if own and not row.any():
            row[:] = -1
    rows[-1] = -1
    return names, rows[cells.codes]
