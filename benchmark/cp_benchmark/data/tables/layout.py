"""The schema file: what a user states of a database's keys and times, in the place of a guess."""

import json
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.readers.text import read_text
from cp_benchmark.data.tables.database import Layout
from cp_plugins import storage
from cp_plugins.errors import InputError, unknown

_FORMS: dict[str, tuple[Any, str]] = {
    "key": (list | str, 'a list such as ["id"]'),
    "time": (str, 'a column, TABLE.COLUMN, or "" for none'),
    "lasting": (bool, "true or false"),
    "delay": (int | float, "a number of days"),
    "links": (dict, 'a table such as { customer_id = "customers.id" }'),
    "entities": (dict, 'a table such as { user_id = "user" }'),
    "versions": (str, "a column"),
}
_HEAD = """\
# What cpgda understood. Correct it, and pass it with --schema. What is left out is inferred.
#   key      the columns that tell a table's rows apart
#   time     the column that dates its rows, TABLE.COLUMN for a linked table's, or "" for none
#   lasting  true if that is only when a row began, as a customer's is; false for an event
#   delay    the days from a row's time until its label is known
#   links    column = "TABLE.COLUMN". Join the columns of a composite key with +
#   entities column = "NAME", for ids that no table lists. Columns with one name are joined
#   versions the column that names an entity, in a table that has several rows for each
format_version = 1
"""


def _checked(name: str, entry: Any, where: str) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise InputError(f"{where}: write each table as [tables.NAME]")
    for key, value in entry.items():
        if key not in _FORMS:
            raise InputError(f"{where}: {name} has an {unknown('entry', key, _FORMS)}")
        if not isinstance(value, _FORMS[key][0]) or (key == "delay" and value < 0):
            raise InputError(f"{where}: {key} of {name} must be {_FORMS[key][1]}")
    own = dict(entry)
    if "key" in own:
        own["key"] = [
            tidy(str(c)) for c in ([own["key"]] if isinstance(own["key"], str) else own["key"])
        ]
    for key in own.keys() & {"time", "versions"}:
        own[key] = tidy(own[key])
    for key in own.keys() & {"links", "entities"}:
        own[key] = {tidy(column): tidy(str(end)) for column, end in own[key].items()}
    return own


def _where(given: Any) -> str:
    return str(given) if isinstance(given, str | os.PathLike) else "the schema"


def _entries(given: Any) -> dict[str, dict[str, Any]]:
    where = _where(given)
    if isinstance(given, str | os.PathLike):
        try:
            given = tomllib.loads(read_text(Path(given).expanduser()))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{where} is not valid TOML: {error}") from None
    content = dict(given or {})
    storage.check_stamp({**storage.stamp("schema"), **content}, "schema", where)
    if wrong := sorted(content.keys() - {"format", "format_version", "tables"}):
        raise InputError(f"{where} has {wrong[0]!r}: write each table as [tables.NAME]")
    return {tidy(name): _checked(name, e, where) for name, e in content.get("tables", {}).items()}


def tables_in(given: Any) -> set[str]:
    return set(_entries(given))


def stated(given: Any, tables: Collection[str]) -> dict[str, dict[str, Any]]:
    """By table, from a file, a layout or nothing."""
    entries = _entries(given)
    if wrong := sorted(entries.keys() - {*tables}):
        raise InputError(f"{_where(given)} has an {unknown('table', wrong[0], tables)}")
    return {name: entries.get(name, {}) for name in tables}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_toml(key)} = {_toml(own)}" for key, own in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    return json.dumps(value, ensure_ascii=False)


def as_toml(layout: Layout) -> str:
    parts = [
        f"[tables.{_toml(name)}]\n" + "".join(f"{key} = {_toml(v)}\n" for key, v in entry.items())
        for name, entry in layout["tables"].items()
    ]
    return "\n".join([_HEAD, *parts])
