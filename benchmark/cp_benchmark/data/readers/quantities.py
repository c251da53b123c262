"""Labels that are quantities: how they are recognised, and read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers import cells
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import Table
from cp_plugins.errors import InputError

RECOGNISED = "the labels are read as numbers. If they are classes, pass --label-type class"
PLAUSIBLE = "the labels are read as classes. If they are quantities, pass --label-type number"
_FEW = 10  # distinct values, such as half stars, which may well be classes
_PLAUSIBLE = 5
_MANY = 20
_YEARS = (1800, 2100)
_MOST_COUNTED = 1000
_SMOOTH = 0.4  # of the squared steps that the same frequencies have in a random order
_SELDOM = 2  # rows with one value
_SCATTERED = 0.25  # of the distinct values are that seldom in a quantity


def are_quantities(values: np.ndarray) -> bool:
    """Years, grades, classes that are numbered from 0 or 1, and codes that recur are not."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if (distinct % 1).any():
        return len(distinct) > min(_FEW, counts.sum() / 2)
    if len(distinct) <= _FEW or _YEARS[0] <= distinct[0] <= distinct[-1] <= _YEARS[1]:
        return False
    if distinct[0] < -1:
        return True
    has_gaps = np.ptp(distinct) + 1 > 1.25 * len(distinct)
    if has_gaps:
        return len(distinct) > _MANY and bool((counts <= _SELDOM).mean() > _SCATTERED)
    return len(distinct) > _MANY and bool(1 < distinct[0] < 100)  # such as ages


def _are_counts(values: np.ndarray) -> bool:
    """Many whole numbers whose frequencies rise and fall smoothly, as no classes' do."""
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if len(distinct) <= _FEW or (distinct % 1).any() or np.ptp(distinct) > _MOST_COUNTED:
        return False
    if _YEARS[0] <= distinct[0] <= distinct[-1] <= _YEARS[1]:
        return False
    counts = np.sqrt(np.bincount((values - distinct[0]).astype(int)))
    return bool(np.mean(np.diff(counts) ** 2) < _SMOOTH * 2 * counts.var())


def _values(table: Table, name: str, options: ReadOptions) -> np.ndarray:
    column = table.columns[name]
    if options.unlabelled:
        marks = [str(mark).strip().lower() for mark in options.unlabelled]
        column = pc.if_else(cells.among(cells.keys(column), marks), None, column)
    # The other columns may show which mark is the decimal one.
    own = replace(table, columns={**table.columns, name: column})
    try:
        values = cells.read_columns(own, [name], (), options.decimal)[name]
    except cells.DecimalError:
        values = cells.read_columns(own, list(own.columns), (), options.decimal)[name]
    if isinstance(values, pd.Categorical):
        row = int(np.argmax(cells.given(column) & ~cells.matches(column, cells.NUMBER_LIKE)))
        raise table.error(row, f"the label {column[row].as_py()!r} is not a number")
    return values.astype(float)


def read_quantities(table: Table, name: str, options: ReadOptions) -> np.ndarray | None:
    """The column as numbers, if that is asked for or, under ``auto``, if it looks so."""
    column = table.columns[name]
    if options.several or options.label_type not in ("number", "auto"):
        return None
    if options.numeric:
        return _values(table, name, options)
    is_text = pa.types.is_large_string(column.type)
    if is_text and (not cells.is_numeric(column) or cells.matches(column, r"0\d+").any()):
        return None
    try:
        values = _values(table, name, options)
    except InputError:
        if pc.count_distinct(column).as_py() > _MANY:
            raise
        return None
    filled = values[~np.isnan(values)]
    are_ids = len(np.unique(filled)) == len(table) and np.ptp(filled) + 1 == len(table)
    has_unit = is_text and cells.matches(column, r".*[\p{Sc}%].*").any()
    if (has_unit and len(np.unique(filled)) > _PLAUSIBLE) or (
        (are_quantities(values) or _are_counts(values)) and not are_ids
    ):
        table.notes.append(f"{table.path.name}: {RECOGNISED}")
        return values
    if len(np.unique(filled)) >= _PLAUSIBLE and not are_ids:
        table.notes.append(f"{table.path.name}: {PLAUSIBLE}")
    return None


def as_asked(dataset: Dataset, options: ReadOptions) -> Dataset:
    """For labels that were read without the options: from arrays, or in a named graph."""
    raw, notes = dataset.raw_labels, dataset.notes
    undecided = options.label_type == "auto" and not dataset.quiet
    if undecided and raw is not None and are_quantities(raw):
        options, notes = replace(options, label_type="number"), [*notes, RECOGNISED]
    if not options.numeric:
        if raw is not None and dataset.labels is None and (np.nan_to_num(raw) % 1).any():
            raise InputError(
                f"{dataset.name}: y must hold whole class numbers, not fractions. If they are "
                "quantities, pass --label-type number"
            )
        return dataset
    if raw is None and dataset.labels is not None:
        distinct = pd.to_numeric(dataset.classes, errors="coerce").astype(float)
        if np.isnan(distinct).any():
            name = dataset.classes[np.isnan(distinct).argmax()]
            raise InputError(f"{dataset.name}: the label {name!r} is not a number")
        raw = np.append(distinct, np.nan)[dataset.labels.codes]
    if raw is None:
        return dataset
    marks = pd.to_numeric(list(options.unlabelled), errors="coerce")
    numbered = replace(dataset, notes=notes, raw_labels=None, label_sets=None)
    numbered.set_labels(np.where(np.isin(raw, marks), np.nan, raw))
    return numbered
