"""A table's key, and the rows that another table's columns name."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import names
from cp_benchmark.data.tables.database import Database, Link, Sheet

NEARLY_ALL = 0.99
"""Of a table's rows must differ in a key."""
_MOST = 0.95  # suffice where the others cannot be versions, since the table has no date
_LONGEST = 4  # columns of a composite key
_TRIED = 8  # columns, among which one is sought
_COUNTER = re.compile(r".*(line|seq|sequence|position|round|lap|stop|version|year|month|day|hour)")


def distinct(sheet: Sheet, columns: Sequence[str]) -> float:
    """The share of its rows that these columns tell apart."""
    codes = pd.DataFrame({name: sheet.keys[name].codes for name in columns})
    told = ~codes.duplicated() & (codes >= 0).all(axis=1)
    return float(told.mean()) if sheet.size else 1.0


def is_key(sheet: Sheet, columns: Sequence[str]) -> bool:
    """An export may repeat some rows whole."""
    if len(columns) == 1:
        share = len(sheet.keys[columns[0]].categories) / sheet.size if sheet.size else 1.0
    else:
        share = distinct(sheet, columns)
    if share >= NEARLY_ALL or share < 1 / 2:
        return share >= NEARLY_ALL
    if share >= _MOST and len(columns) == 1 and not sheet.dates and names.is_id(columns[0]):
        return True
    return len(columns) < len(sheet.columns) and share >= NEARLY_ALL * sheet.distinct_rows


def _loosely(values: pd.Index) -> pd.Index:
    return values.astype(str).str.casefold().str.replace(r"^0+(?=\d+$)", "", regex=True)


def positions(own: pd.Categorical, other: pd.Categorical) -> np.ndarray:
    """Of each of ``own``'s values among the other's, or -1. One export may pad ids with zeros."""
    found = other.categories.get_indexer(own.categories)
    if 2 * (found >= 0).sum() < len(found) and (loose := _loosely(other.categories)).is_unique:
        found = np.where(found < 0, loose.get_indexer(_loosely(own.categories)), found)
    return found


def link_of(child: Sheet, columns: Sequence[str], parent: Sheet, keys: Sequence[str]) -> Link:
    """To the parent's first row with each key."""
    here = np.zeros(child.size, np.int64)
    there = np.zeros(parent.size, np.int64)
    absent = np.zeros(child.size, bool)
    for column, key in zip(columns, keys, strict=True):
        own, other = child.keys[column], parent.keys[key]
        codes = np.append(positions(own, other), -1)[own.codes]
        absent |= codes < 0
        both = np.append(here, there) * (len(other.categories) + 1) + np.append(codes, other.codes)
        here, there = np.split(pd.factorize(both)[0], [child.size])
    first = np.full(child.size + parent.size, -1)
    first[there[::-1]] = np.arange(parent.size)[::-1]
    rows = np.where(absent, -1, first[here])
    return Link(child.name, list(columns), parent.name, list(keys), rows)


def filled(sheet: Sheet, columns: Sequence[str]) -> np.ndarray:
    return np.all([sheet.keys[name].codes >= 0 for name in columns], axis=0)


def unique_columns(sheet: Sheet, rows: Collection[str], own_ids: Collection[str]) -> list[str]:
    """The likeliest key first. A measurement or a city that happens to be unique is none.

    ``rows`` has what one of its rows is called, and ``own_ids`` the columns named as its key.
    """
    first = next(iter(sheet.keys), None)

    def rank(name: str) -> tuple[bool, ...]:
        is_code = bool(re.search("(code|no|num|number|ref)$", name))
        is_named = name in own_ids
        return not is_named or is_code, name != first, not is_named, not names.is_id(name)

    def may_be(name: str) -> bool:
        if names.is_attribute(name) and names.likeness(name, rows) < 1:
            return name == first and not own_ids
        if name in sheet.dates or sheet.is_number(name):
            return name == first or (names.is_id(name) and name not in sheet.dates)
        return True

    return sorted((name for name in sheet.keys if may_be(name) and is_key(sheet, [name])), key=rank)


def _is_exact_key(sheet: Sheet, columns: Sequence[str]) -> bool:
    share = distinct(sheet, columns)
    return share == 1 or (share > 1 / 2 and share >= sheet.distinct_rows)


def smallest_key(sheet: Sheet, columns: Sequence[str], exact: bool = False) -> list[str]:
    """Two or more of these columns that tell its rows apart, or none. The first are preferred."""
    columns, suffices = columns[:_TRIED], _is_exact_key if exact else is_key
    if len(columns) < 2 or not suffices(sheet, columns):
        return []
    sets = (own for count in range(2, _LONGEST + 1) for own in combinations(columns, count))
    found = next((own for own in sets if suffices(sheet, own)), ())
    return [name for name in sheet.keys if name in found]


def inferred_key(sheet: Sheet, database: Database, unique: list[str]) -> list[str]:
    """Once the links and times are known. ``unique`` is from ``unique_columns``."""
    linked = [name for link in database.up(sheet.name) for name in link.columns]
    referred = [link.parent_columns for link in database.down(sheet.name)]
    first = next(iter(sheet.keys), None)
    single = [name for name in unique if names.is_id(name) or name == first or [name] in referred]
    if own := [name for name in single if name not in linked and name not in sheet.dates]:
        return own[:1]
    others = sheet.columns.keys() - {*linked, *sheet.dates}
    if referred or (single and (others or len(linked) < 2)):
        return [*referred, single[:1]][0]
    counters = [name for name in sheet.keys if names.is_id(name) or _COUNTER.fullmatch(name)]
    parts = dict.fromkeys([*linked, str(sheet.time), *counters])
    return smallest_key(sheet, [name for name in parts if name in sheet.keys], exact=True)
