"""Chooses a database's links: those that are stated, those that are declared, and the likeliest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cp_benchmark.data.readers.sql import Declared
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.tables import keys, names
from cp_benchmark.data.tables.database import Database, Link, Sheet
from cp_benchmark.data.tables.evidence import CONVINCING, Evidence, Option
from cp_plugins.errors import InputError, listed, unknown
from cp_plugins.findings import Finding

AMBIGUOUS = "tables-ambiguous"
_TIE = 0.2  # in the scores of two parents
_POSSIBLE = 3.5  # the score of a link that is worth a doubt
_CONTAINED = 0.9  # of a composite key's rows
_WORTH_A_NOTE = 0.01  # of a link's rows


def columns_named(sheet: Sheet, text: str | Sequence[str]) -> list[str]:
    """Those that a schema names."""
    found = text.split("+") if isinstance(text, str) else list(text)
    if wrong := [name for name in found if name not in sheet.keys]:
        raise InputError(f"the schema: {sheet.name} has an {unknown('key', wrong[0], sheet.keys)}")
    return found


def _stated(child: Sheet, start: str, end: str, sheets: Mapping[str, Sheet]) -> Link:
    table = max((name for name in sheets if end.startswith(f"{name}.")), key=len, default=None)
    if table is None:
        raise InputError(f"the schema: {end!r} must be TABLE.COLUMN, of {listed(list(sheets))}")
    columns = columns_named(child, start)
    ends = columns_named(sheets[table], end.removeprefix(f"{table}."))
    if len(columns) != len(ends):
        raise InputError(f"the schema: {start} and {end} differ in their number of columns")
    return keys.link_of(child, columns, sheets[table], ends)


def declared_key(sheet: Sheet, declared: Declared) -> list[str]:
    key = list(map(tidy, declared.key))
    return key if {*key} <= sheet.keys.keys() else []


def _declared(child: Sheet, declared: Declared, sheets: Mapping[str, Sheet]) -> Iterator[Link]:
    """Without those whose table or columns are gone, ignored or the label."""
    for start, table, end in declared.links:
        columns, ends = list(map(tidy, start)), list(map(tidy, end))
        parent = sheets.get(tidy(table))
        if parent is None or len(columns) != len(ends):
            continue
        if {*columns} <= child.keys.keys() and {*ends} <= parent.keys.keys():
            link = keys.link_of(child, columns, parent, ends)
            if (link.rows >= 0).any():
                yield link


def _doubt(child: Sheet, options: list[Option]) -> Finding | None:
    """Why a column that looks like a link is none."""
    start = f"{child.name}.{options[0].column}"
    if not names.is_reference(options[0].column) and options[0].score < CONVINCING:
        return None
    if named := [own for own in options if own.named >= 1 and own.score < 0]:
        text = f"{start} is named for {named[0].end}, but few of its values are there"
    elif near := [o.end for o in options if o.score >= max(_POSSIBLE, options[0].score - _TIE)]:
        text = f"{start} could refer to {' or '.join(sorted(near))}"
    else:
        return None
    return Finding(f"{text}, so it is not followed. Say so with --schema", AMBIGUOUS, column=start)


def _inferred(
    child: Sheet, taken: set[str], evidence: Evidence, notes: list[str]
) -> Iterator[Link]:
    for column, options in evidence.options(child).items():
        if column in taken or not options:
            continue
        best = options[0]
        tied = any(own.parent != best.parent and own.score > best.score - _TIE for own in options)
        if best.score < CONVINCING or tied:
            notes += filter(None, [_doubt(child, options)])
            continue
        if best.named <= 0 and not best.is_distinctive:
            text = f"{child.name}.{column} is taken to refer to {best.end}, by its values alone"
            notes.append(Finding(text, AMBIGUOUS))
        yield keys.link_of(child, [column], evidence.sheets[best.parent], [best.key])


def _composite(child: Sheet, parent: Sheet, known: list[str]) -> Link | None:
    """By the fewest columns that both tables have, and that tell the parent's rows apart."""
    shared = [
        name
        for name in known or parent.keys
        if name in child.keys
        and not names.is_generic(name)
        and len(child.keys[name].categories) > 1
    ]
    if not (columns := keys.smallest_key(parent, shared)):
        return None
    link = keys.link_of(child, columns, parent, columns)
    contained = (link.rows >= 0).sum() / max(keys.filled(child, columns).sum(), 1)
    is_below = not keys.is_key(child, columns) or child.size < parent.size
    return link if is_below and contained >= _CONTAINED else None


def find_links(
    evidence: Evidence,
    stated: Mapping[str, Mapping[str, Any]],
    declared: Mapping[str, Declared],
    known_keys: Mapping[str, list[str]],
    notes: list[str],
) -> list[Link]:
    """A table whose links a schema states has no others."""
    sheets = evidence.sheets
    links: list[Link] = []
    for name, child in sheets.items():
        if "links" in stated[name]:
            links += [_stated(child, a, b, sheets) for a, b in stated[name]["links"].items()]
            continue
        own = list(_declared(child, declared.get(name, Declared()), sheets))
        taken = {link.columns[0] for link in own if len(link.columns) == 1}
        own += _inferred(child, taken | {*stated[name].get("entities", ())}, evidence, notes)
        for other, parent in sheets.items():
            known = known_keys.get(other, [])
            is_keyless = len(known) > 1 or not evidence.unique[other]
            is_free = other != name and all(link.parent != other for link in own)
            if is_keyless and is_free and (link := _composite(child, parent, known)):
                own.append(link)
        order = list(child.keys)
        links += sorted(own, key=lambda link: (len(link.columns), order.index(link.columns[0])))
    return links


def remarks(database: Database) -> list[str]:
    dangling, repeated = [], []
    for link in database.links:
        child, parent = database.sheets[link.child], database.sheets[link.parent]
        if count := int((keys.filled(child, link.columns) & (link.rows < 0)).sum()):
            dangling.append((count / child.size, f"{count:,} values of {link.start}", link.end))
        if count := round((1 - keys.distinct(parent, link.parent_columns)) * parent.size):
            repeated.append(f"{count:,} rows lack or repeat the key {link.end}")
    found = [
        f"{values} are not in {end}, and count as empty"
        for share, values, end in dangling
        if share >= _WORTH_A_NOTE
    ]
    if few := [values for share, values, _ in dangling if share < _WORTH_A_NOTE]:
        found.append(f"{listed(few)} are not in the tables that they refer to, and count as empty")
    if repeated:
        found.append(f"{listed(list(dict.fromkeys(repeated)))}; the first of each is used")
    return found


def mending_line(database: Database, evidence: Evidence) -> str:
    """The lines of a schema that would most likely join the labelled table to another."""
    main = database.labelled
    near = [
        (option.score, child.name, option)
        for child in evidence.sheets.values()
        for options in evidence.options(child).values()
        for option in options
        if (child is main) != (option.parent == main.name)
    ]
    table, column, end = main.name, "COLUMN", "TABLE.COLUMN"
    if near:
        _, table, best = max(near, key=lambda entry: entry[0])
        column, end = best.column, best.end
    return f'[tables.{table}]\nlinks = {{ {column} = "{end}" }}'
