"""Entities that have no table: a key that recurs in a log, or that several tables share.

Each gets a table of nothing but its ids. So does one whose table has several versions of each row.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import keys, names
from cp_benchmark.data.tables.database import Database, Sheet
from cp_benchmark.data.tables.links import columns_named
from cp_plugins.errors import InputError

Member = tuple[str, str]
"""A table, and its column."""

_FEWEST_IDS = 10  # with fewer, it is a category
_FEWEST_NAMES = 50  # the same for a column that is not named as an id
_RECURRING = 0.9  # distinct values for each row, at most
_SHORT = 3  # words of a name
_OVERLAP = 0.3  # of the smaller column's values


def _could_identify(sheet: Sheet, column: str) -> bool:
    values, plain = sheet.keys[column].categories, sheet.plain_names[column]
    if column in sheet.dates or names.is_generic(plain) or names.is_attribute(plain):
        return False
    if names.is_id(plain) or names.is_actor(plain):
        return len(values) >= _FEWEST_IDS
    if sheet.is_number(column) or len(values) < _FEWEST_NAMES:
        return False
    some = values[:_FEWEST_NAMES]
    is_short = np.mean([len(value.split()) for value in some]) <= _SHORT
    return bool(is_short and some.str.contains(r"[^\W\d]").any())


def _recurs(cells: pd.Categorical) -> bool:
    return len(cells.categories) <= _RECURRING * (cells.codes >= 0).sum()


def _overlap(first: pd.Categorical, second: pd.Categorical) -> bool:
    fewer, more = sorted((first, second), key=lambda cells: len(cells.categories))
    return bool((keys.positions(fewer, more) >= 0).mean() >= _OVERLAP)


def _inferred(database: Database, closed: set[str]) -> Iterator[tuple[str, list[Member]]]:
    """``closed`` has the tables for which a schema has said everything."""
    sheets = database.sheets
    taken = {(link.child, link.columns[0]) for link in database.links if len(link.columns) == 1}
    taken |= {(link.parent, link.parent_columns[0]) for link in database.links}
    groups: dict[str, list[Member]] = {}
    for name, sheet in sheets.items():
        for column in sheet.keys if name not in closed and not sheet.implicit else ():
            if (name, column) in taken or not _could_identify(sheet, column):
                continue
            plain, cells = sheet.plain_names[column], sheet.keys[column]
            entity = names.subject(plain)
            for other, members in groups.items():
                first = sheets[members[0][0]].keys[members[0][1]]
                if names.are_one_kind(entity, other) and _overlap(cells, first):
                    members.append((name, column))
                    break
            else:
                groups[entity if entity not in groups else f"{name}_{entity}"] = [(name, column)]
    for entity, members in groups.items():
        (table, column), is_shared = members[0], len(members) > 1
        # The labelled table's own categories share their labels already.
        is_category = table == database.main and not (names.is_id(column) or names.is_actor(column))
        is_parent = bool(database.down(table)) and table != database.main
        if any(_recurs(sheets[t].keys[c]) for t, c in members) and (
            is_shared or not (is_category or is_parent)
        ):
            yield entity, members


def add_entity(
    database: Database, name: str, members: list[Member], home: Member | None = None
) -> Sheet:
    """A table of these columns' values, and the links to it."""
    columns = [database.sheets[table].keys[column] for table, column in members]
    values = columns[0].categories
    for cells in columns[1:]:
        known = pd.Categorical([], values)
        values = values.append(cells.categories[keys.positions(cells, known) < 0])
    ids = pd.Categorical.from_codes(np.arange(len(values)), values.sort_values())
    while name in database.sheets:
        name += "_ids"
    sheet = Sheet(name, len(ids), {"id": ids}, {"id": ids}, key=["id"], implicit=True, home=home)
    database.sheets[name] = sheet
    for table, column in members:
        database.links.append(keys.link_of(database.sheets[table], [column], sheet, ["id"]))
    return sheet


def _replace_repeated(database: Database, stated: Mapping[str, Mapping[str, Any]]) -> None:
    """A link to a column that repeats its values leads to all of those rows."""
    groups: dict[Member, list[Member]] = {}
    for link in list(database.links):
        parent = database.sheets[link.parent]
        versions = stated[link.parent].get("versions")
        if versions != link.parent_columns[0] and (
            stated[link.parent].get("key") == link.parent_columns
            or keys.is_key(parent, link.parent_columns)
        ):
            continue
        if len(link.columns) > 1:
            raise InputError(
                f"{link.end} repeats, so {link.start} cannot refer to it. Link each of these "
                "columns by itself in a schema"
            )
        home = link.parent, link.parent_columns[0]
        groups.setdefault(home, [home]).append((link.child, link.columns[0]))
        database.links = [own for own in database.links if own is not link]
    for home, members in groups.items():
        add_entity(database, names.subject(home[1]) or home[0], members, home)


def find_entities(database: Database, stated: Mapping[str, Mapping[str, Any]]) -> None:
    _replace_repeated(database, stated)
    named: dict[str, list[Member]] = {}
    for table, entry in stated.items():
        for column, entity in entry.get("entities", {}).items():
            columns_named(database.sheets[table], [column])
            named.setdefault(entity, []).append((table, column))
    closed = {table for table, entry in stated.items() if {"links", "entities"} & entry.keys()}
    for entity, members in _inferred(database, closed):
        named.setdefault(entity, []).extend(members)
    for entity, members in sorted(named.items()):
        add_entity(database, entity, sorted(members))
