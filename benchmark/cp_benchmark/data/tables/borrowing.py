"""The categories and text of the rows that a row refers to, which count as its own do.

A busy customer has many rows, so only what several parents have is borrowed. A model then holds
no one's name.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables.database import Database, Sheet
from cp_plugins.errors import InputError
from cp_plugins.privacy import FEW

Entry = dict[str, Any]
"""Plain JSON: an ``anchor``, its table's ``column``, and the ``values`` or ``words`` to keep."""
Anchors = Mapping[str, tuple[str, np.ndarray]]
"""By name, a table and each labelled row's row in it."""

_WORD = re.compile(r"\w+")
_FEWEST_VALUES = 3  # with fewer, a feature for each is there already
_MOST_VALUES, _MOST_WORDS = 200, 2000
_PROSE = 4  # words in a cell, on average
_SAMPLE = 20_000  # cells
_COVERED = 0.3  # of the parents must have a value that is kept
_MOST = 12  # columns


def _kept(cells: pd.Categorical) -> Entry | None:
    counts = pd.Series(cells).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    common = counts[counts >= FEW][:_MOST_VALUES]
    if common.sum() >= _COVERED * counts.sum() > 0:
        return {"values": sorted(common.index)} if len(common) >= _FEWEST_VALUES else None
    each = [_WORD.findall(text.casefold()) for text in cells.categories[:_SAMPLE]]
    if not each or np.mean(list(map(len, each))) < _PROSE:
        return None
    words = Counter(word for own in each for word in sorted(set(own))).most_common(_MOST_WORDS)
    kept = sorted(word for word, count in words if count >= FEW)
    return {"words": kept} if kept else None


def _of_table(database: Database, sheet: Sheet) -> Iterator[Entry]:
    linked = {name for link in database.up(sheet.name) for name in link.columns}
    for name, cells in sheet.columns.items():
        is_plain = name not in (*linked, *sheet.key, *sheet.dates) and not sheet.is_number(name)
        if is_plain and (kept := _kept(cells)):
            yield {"column": name, **kept}


def choose(database: Database, anchors: Anchors) -> dict[str, Entry]:
    """By the name that each gets, the nearest first."""
    found = [
        (f"{entry['column']} of {anchor}", {"anchor": anchor, "table": table, **entry})
        for anchor, (table, _) in anchors.items()
        for entry in _of_table(database, database.sheets[table])
    ]
    return dict(found[:_MOST])


def column(database: Database, anchors: Anchors, entry: Entry) -> pd.Categorical:
    """A cell for each labelled row."""
    table, rows = anchors[entry["anchor"]]
    sheet, name = database.sheets[table], entry["column"]
    if name not in sheet.keys:
        raise InputError(f"the table {table} lacks the text {name!r}, which the model needs")
    cells = sheet.keys[name] if sheet.is_number(name) else sheet.columns[name]
    if "values" in entry:
        own = cells.set_categories(entry["values"])
    else:
        words = set(entry["words"])
        texts = [
            " ".join(word for word in _WORD.findall(text.casefold()) if word in words) or None
            for text in cells.categories
        ]
        own = pd.Categorical(texts).take(cells.codes, allow_fill=True)
    return own.take(rows, allow_fill=True).remove_unused_categories()
