"""What can be averaged in a table: numbers, whether a cell is empty, and common values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables.database import Database, Sheet
from cp_plugins.errors import InputError
from cp_plugins.privacy import FEW, concealed

Measure = dict[str, Any]
"""Plain JSON: a ``column``, a ``kind``, any ``value``, and its ``usual`` mean."""

_VALUES = 4  # of a column, the commonest
_NAMED_KEYS = 20  # values of a key, up to which they are codes, and not ids
_COMMON = 0.05  # of the rows
_MOSTLY_EMPTY = 0.98


def _of_column(sheet: Sheet, name: str, is_key: bool) -> Iterator[Measure]:
    cells = sheet.keys[name] if is_key else sheet.columns[name]
    empty = float(pd.isna(cells).mean())
    if empty > _MOSTLY_EMPTY:
        return
    if isinstance(cells, np.ndarray):
        if pd.Series(cells).nunique() > 1:
            yield {"kind": "number"}
    else:
        counts = (
            pd.Series(cells).value_counts(sort=False).sort_values(ascending=False, kind="stable")
        )
        common = counts[(counts >= max(_COMMON * sheet.size, FEW)) & (counts < sheet.size)]
        kept = 1 if len(counts) == 2 else _VALUES
        for place, value in enumerate(common.index[:kept], 1):
            if is_key and len(counts) > _NAMED_KEYS:  # it may be a person's
                yield {"kind": "value", "value": concealed(value), "place": place}
            else:
                yield {"kind": "value", "value": value}
    if empty >= _COMMON:
        yield {"kind": "empty"}


def choose(database: Database, sheet: Sheet) -> list[Measure]:
    """A key is no quantity, but its commonest values count. A date may be a later row's."""
    keys = {name for link in database.up(sheet.name) for name in link.columns}
    skipped = {*sheet.dates, sheet.time, *({*sheet.key} - keys)}
    found = [
        {"column": name, **measure}
        for name in sheet.columns
        if name not in skipped and sheet.size
        for measure in _of_column(sheet, name, name in keys)
    ]
    return [m | {"usual": float(f"{np.nanmean(values_of(sheet, m)):.4g}")} for m in found]


def values_of(sheet: Sheet, measure: Measure) -> np.ndarray:
    name = measure["column"]
    if name not in sheet.columns:
        raise InputError(f"the table {sheet.name} lacks the column {name!r}, which the model needs")
    cells = sheet.columns[name]
    if measure["kind"] == "empty":
        return pd.isna(cells).astype(np.float32)
    if measure["kind"] == "value":
        texts = sheet.keys.get(name, cells) if isinstance(cells, np.ndarray) else cells
        if "place" in measure:
            texts = sheet.keys.get(name, cells)
            same = [concealed(value) == measure["value"] for value in texts.categories]
            return np.array([*same, False], np.float32)[texts.codes]
        return np.asarray(texts == measure["value"], np.float32)
    if not isinstance(cells, np.ndarray):
        if not pd.isna(cells).all():
            raise InputError(f"the column {sheet.name}.{name} had only numbers in training")
        return np.full(sheet.size, np.nan)
    return cells


def as_fact(measure: Measure) -> str:
    """Of one row."""
    if "place" in measure:
        return f"{measure['column']} = its commonest value no. {measure['place']}"
    ends = {"number": "", "empty": " is empty", "value": f" = {measure.get('value')}"}
    return measure["column"] + ends[measure["kind"]]


def as_mean(measure: Measure) -> str:
    """Of several."""
    if measure["kind"] == "empty":
        return f"share without {measure['column']}"
    return ("mean " if measure["kind"] == "number" else "share with ") + as_fact(measure)
