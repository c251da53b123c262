"""Finds a database's primary and foreign keys, from their names and their values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables.database import Link, Sheet
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.findings import Finding

AMBIGUOUS = "tables-ambiguous"
_ID_NAME = re.compile(r".*(id|key|code|no|num|number|ref)")
_REFERENCE = re.compile(r".*[_-](id|key)|.{4,}id")  # and not "paid" or "grid"
_BY_NAME = 0.3  # of a column's filled cells must be keys, if its name says so too
_BY_VALUE = 0.9  # and otherwise
_NEARLY_ALL = 0.99  # of a table's rows must differ in a key; exports repeat a few
_TELLING = 3  # distinct values; fewer may be keys by chance
_LONGEST = 4  # columns of a composite key
_SHARED = 8  # columns, among which one is sought


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _stems(table: str) -> set[str]:
    """What one row of it may be called."""
    names = {_bare(table), _bare(re.sub(r"^(tbl|dim|fact)_|_(table|dataset|data)$", "", table))}
    singular = {re.sub(a, b, n) for n in names for a, b in (("ies$", "y"), ("es$", ""), ("s$", ""))}
    return (names | singular | ({"person"} if "people" in names else set())) - {""}


def _is_own_id(table: str, column: str) -> bool:
    return _bare(column) in {stem + end for stem in (*_stems(table), "") for end in ("id", "key")}


def _distinct(sheet: Sheet, columns: Sequence[str]) -> float:
    """The share of its rows that these columns tell apart."""
    codes = pd.DataFrame({name: sheet.keys[name].codes for name in columns})
    return float((~codes.duplicated() & (codes >= 0).all(axis=1)).mean())


def rows_in(child: Sheet, columns: Sequence[str], parent: Sheet, keys: Sequence[str]) -> np.ndarray:
    """For each of the child's rows, the parent's first row with that key, or -1."""
    here = np.zeros(child.size, np.int64)
    there = np.zeros(parent.size, np.int64)
    absent = np.zeros(child.size, bool)
    for column, key in zip(columns, keys, strict=True):
        own, other = child.keys[column], parent.keys[key]
        codes = np.append(other.categories.get_indexer(own.categories), -1)[own.codes]
        absent |= codes < 0
        both = np.append(here, there) * (len(other.categories) + 1) + np.append(codes, other.codes)
        here, there = np.split(pd.factorize(both)[0], [child.size])
    first = np.full(child.size + parent.size, -1)
    first[there[::-1]] = np.arange(parent.size)[::-1]
    return np.where(absent, -1, first[here])


def _link(child: Sheet, columns: Sequence[str], parent: Sheet, keys: Sequence[str]) -> Link:
    rows = rows_in(child, columns, parent, keys)
    return Link(child.name, list(columns), parent.name, list(keys), rows)


def _filled(sheet: Sheet, columns: Sequence[str]) -> np.ndarray:
    return np.all([sheet.keys[name].codes >= 0 for name in columns], axis=0)


def _found(link: Link, child: Sheet) -> float:
    return float((link.rows >= 0).sum() / max(_filled(child, link.columns).sum(), 1))


def _unique_columns(sheet: Sheet) -> list[str]:
    """Its own id first. A measurement or a date that happens to be unique is no key."""
    first = next(iter(sheet.keys), None)
    names = [
        name
        for name, cells in sheet.keys.items()
        if len(cells.categories) >= _NEARLY_ALL * sheet.size
        and (name not in sheet.dates or name == first)
        and (name == first or _ID_NAME.fullmatch(_bare(name)) or not _is_number(sheet, name))
    ]
    return sorted(names, key=lambda name: not _is_own_id(sheet.name, name))


def _is_number(sheet: Sheet, column: str) -> bool:
    return isinstance(sheet.columns[column], np.ndarray)


def _is_named_for(column: str, parent: Sheet, key: str, is_first: bool) -> bool:
    own, other = _bare(column), _bare(key)
    if other not in ("id", "key", "name", "code") and own.endswith(other):
        return True
    ends = (other, "id", "key", "") if is_first else (other,)
    return any(own.endswith(stem + end) for stem in _stems(parent.name) for end in ends)


def _options(
    child: Sheet, column: str, sheets: Mapping[str, Sheet], unique: Mapping[str, list[str]]
) -> Iterator[tuple[bool, Link]]:
    """The links that this column could be, and whether its name says so."""
    is_unique = column in unique[child.name]
    for parent in sheets.values():
        for key in unique[parent.name]:
            if parent is child and key == column:
                continue
            is_first = key == unique[parent.name][0]
            named = _is_named_for(column, parent, key, is_first)
            # Of two tables with one key, the one that it is named for is the parent, or the larger.
            ranks = [
                (_is_own_id(s.name, c) and _bare(c) != "id", s.size, s.name)
                for s, c in ((parent, key), (child, column))
            ]
            if is_unique and _bare(column) == _bare(key) and ranks[0] < ranks[1]:
                continue
            if _is_own_id(child.name, column) and is_unique and _bare(column) != _bare(key):
                continue
            numeric = _is_number(child, column)
            suggestive = not is_unique and is_first and _REFERENCE.fullmatch(column)
            if not named and (column in child.dates or (numeric and not suggestive) or is_unique):
                continue
            few = len(child.keys[column].categories) < min(_TELLING, parent.size)
            if not named and (few or not is_first or numeric != _is_number(parent, key)):
                continue
            link = _link(child, [column], parent, [key])
            if _found(link, child) >= (_BY_NAME if named else _BY_VALUE):
                yield named, link
            elif named and is_first and _REFERENCE.fullmatch(column):
                yield named, Link(child.name, [column], parent.name, [key], link.rows[:0])


def _single(
    child: Sheet, sheets: Mapping[str, Sheet], unique: Mapping[str, list[str]], notes: list[str]
) -> Iterator[Link]:
    for column in child.keys:
        options = list(_options(child, column, sheets, unique))
        named = [link for by_name, link in options if by_name and len(link.rows)]
        exact = [link for link in named if _is_own_id(link.parent, column)]
        # A table that shares its key with another is not the one that a third refers to.
        owners = [link for link in named if _is_own_id(link.parent, link.parent_columns[0])]
        by_value = [link for _, link in options if len(link.rows)]
        # Row numbers fit in any longer table, but fill only their own.
        filling = [
            link for link in by_value if link.rows.max() + 1 >= _BY_VALUE * sheets[link.parent].size
        ]
        links = exact or owners or named or filling or by_value
        if len({link.parent for link in links}) > 1:
            ends = " or ".join(link.end for link in links)
            text = (
                f"{links[0].start} could refer to {ends}, so it is not followed. Say which with "
                "--schema"
            )
            notes.append(Finding(text, AMBIGUOUS))
        elif links:
            notes += (
                [] if named else [f"{links[0].start} refers to {links[0].end}, by its values alone"]
            )
            yield links[0]
        elif options:
            link = options[0][1]
            text = (
                f"{link.start} is named for {link.end}, but few of its values are there, so it is "
                "not followed"
            )
            notes.append(Finding(text, AMBIGUOUS))


def _composite(child: Sheet, parent: Sheet) -> Link | None:
    """The fewest columns that both tables have, and that tell the parent's rows apart."""
    shared = [name for name in parent.keys if name in child.keys][:_SHARED]
    if len(shared) < 2 or _distinct(parent, shared) < _NEARLY_ALL:
        return None
    for count in range(2, _LONGEST + 1):
        for columns in combinations(shared, count):
            if _distinct(parent, columns) < _NEARLY_ALL:
                continue
            link = _link(child, columns, parent, columns)
            repeats = _distinct(child, columns) < _NEARLY_ALL
            return link if repeats and _found(link, child) >= _BY_VALUE else None
    return None


def _columns(sheet: Sheet, text: str | Sequence[str]) -> list[str]:
    names = text.split("+") if isinstance(text, str) else list(text)
    if wrong := [name for name in names if name not in sheet.keys]:
        raise InputError(f"the schema: {sheet.name} has an {unknown('key', wrong[0], sheet.keys)}")
    return names


def _stated(child: Sheet, start: str, end: str, sheets: Mapping[str, Sheet]) -> Link:
    table = max((name for name in sheets if end.startswith(f"{name}.")), key=len, default=None)
    if table is None:
        raise InputError(f"the schema: {end!r} must be TABLE.COLUMN, of {listed(list(sheets))}")
    columns = _columns(child, start)
    keys = _columns(sheets[table], end.removeprefix(f"{table}."))
    if len(columns) != len(keys):
        raise InputError(f"the schema: {start} and {end} differ in their number of columns")
    return _link(child, columns, sheets[table], keys)


def _remarks(link: Link, sheets: Mapping[str, Sheet]) -> Iterator[str]:
    if dangling := int((_filled(sheets[link.child], link.columns) & (link.rows < 0)).sum()):
        yield f"{dangling:,} values of {link.start} are not in {link.end}, and count as empty"
    parent = sheets[link.parent]
    if repeats := round((1 - _distinct(parent, link.parent_columns)) * parent.size):
        yield f"{repeats:,} rows lack or repeat the key {link.end}; the first of each is used"


def find_links(
    sheets: Mapping[str, Sheet], stated: Mapping[str, Mapping[str, Any]], notes: list[str]
) -> list[Link]:
    """It sets each table's ``key`` too."""
    unique = {}
    for name, sheet in sheets.items():
        if "key" in stated[name]:
            sheet.key = _columns(sheet, stated[name]["key"])
            unique[name] = sheet.key if len(sheet.key) == 1 else []
        else:
            unique[name] = _unique_columns(sheet)
    links: list[Link] = []
    for name, child in sheets.items():
        if "links" in stated[name]:
            links += [_stated(child, a, b, sheets) for a, b in stated[name]["links"].items()]
            continue
        links += _single(child, sheets, unique, notes)
        keyless = (sheet for own, sheet in sheets.items() if own != name and not unique[own])
        links += filter(None, (_composite(child, parent) for parent in keyless))
    for name, sheet in sheets.items():
        referred = [link.parent_columns for link in links if link.parent == name]
        ids = [
            [c] for c in unique[name] if _ID_NAME.fullmatch(_bare(c)) or c == next(iter(sheet.keys))
        ]
        if "key" not in stated[name]:
            sheet.key = next(iter(referred + ids), [])
    notes += dict.fromkeys(remark for link in links for remark in _remarks(link, sheets))
    return links
