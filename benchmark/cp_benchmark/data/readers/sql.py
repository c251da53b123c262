"""SQLite, DuckDB and PostgreSQL through SQLAlchemy: one transaction, which never writes."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

import pandas as pd
import sqlalchemy as sa

from cp_plugins.errors import InputError, listed, without_passwords

_URL = re.compile(r"(postgres|postgresql|sqlite|duckdb)(\+\w+)?://")
_ENDINGS = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".db": "sqlite", ".duckdb": "duckdb"}
_EXTRAS = {"postgresql": "postgres", "duckdb": "duckdb"}
_UUID_BYTES = 16
_JULIAN_DAYS = 5_373_485  # SQLite takes a larger number for Unix time
_SHADOWS = (
    r"_(data|idx|content|docsize|config|segments|segdir|stat|node|parent|rowids?|chunks|info)"
)

_POSTGRES_TABLES = """
    SELECT n.nspname, c.relname, c.relkind IN ('v', 'm')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
_DUCKDB_TABLES = """
    SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
    WHERE table_catalog = current_database() AND NOT starts_with(table_schema, 'fts_')
"""
_DUCKDB_KEYS = """
    SELECT constraint_type, constraint_column_names, referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE schema_name = :schema AND table_name = :name
"""


@dataclass
class Declared:
    """What a database says of one table, in its own spelling."""

    key: list[str] = field(default_factory=list)
    links: list[tuple[list[str], str, list[str]]] = field(default_factory=list)
    """The columns, the table that they refer to, and its columns."""
    dates: list[str] = field(default_factory=list)


def is_url(given: Any) -> bool:
    return isinstance(given, str) and bool(_URL.match(given))


def _parsed(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("the database's URL is not valid: check its port") from None
    if "@" in f"{url.host}{url.database}" and url.get_backend_name().startswith("postgres"):
        raise InputError("the database's URL has a second @: in a password, write it as %40")
    return url


def public_name(given: Any) -> str:
    """What messages and results call it. A URL loses its password."""
    if not is_url(given):
        return str(given)
    url = _parsed(given).difference_update_query(["password", "sslpassword"])
    parts = url.drivername, url.username, None, url.host, url.port, url.database, url.query
    return str(sa.URL.create(*parts))


def kind_of_file(path: Path) -> str | None:
    """By its content or, so that a damaged one is refused as what it is, by its ending."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if start == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" else _ENDINGS.get(path.suffix.lower())


def _file_engine(path: Path) -> sa.Engine:
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    if kind_of_file(path) == "duckdb":
        url = sa.URL.create("duckdb", database=str(path))
        return sa.create_engine(url, connect_args={"read_only": True})
    query = {"mode": "ro", "uri": "true"}
    # In WAL mode even a reader makes files. Without a log, the file itself is complete.
    can_write = os.access(path.parent, os.W_OK, effective_ids=os.name == "posix")
    if not can_write and not any(Path(f"{path}{end}").exists() for end in ("-wal", "-journal")):
        query["immutable"] = "1"
    place = "/" + path.as_posix().removeprefix("/")  # with an empty authority, as UNC paths need
    return sa.create_engine(sa.URL.create("sqlite", database=f"file://{quote(place)}", query=query))


def _engine(given: Any) -> sa.Engine:
    if not is_url(given):
        return _file_engine(Path(given).expanduser().resolve())
    url = _parsed(given)
    if not url.get_backend_name().startswith("postgres"):
        return _file_engine(Path(url.database or "").expanduser().resolve())
    return sa.create_engine(
        url if "+" in url.drivername else url.set(drivername="postgresql+psycopg"),
        isolation_level="REPEATABLE READ",
        execution_options={"postgresql_readonly": True},
    )


@contextmanager
def _snapshot(given: Any) -> Iterator[sa.Connection]:
    name = public_name(given)
    try:
        engine = _engine(given)
    except (ImportError, sa.exc.NoSuchModuleError):
        extra = _EXTRAS["postgresql" if name.startswith("postgres") else "duckdb"]
        raise InputError(f"{name} needs a driver: pip install 'cpgda[{extra}]'") from None
    try:
        with engine.connect() as connection:
            if engine.name == "sqlite":  # whose driver begins a transaction only to write
                connection.exec_driver_sql("BEGIN")
            yield connection
    except sa.exc.SQLAlchemyError as error:
        cause = without_passwords(" ".join(str(getattr(error, "orig", error)).split()))
        raise InputError(f"{name} cannot be read as a database: {cause}") from None
    finally:
        engine.dispose()


def _listing(connection: sa.Connection, notes: list[str]) -> list[Any]:
    """Each table's schema, its name, and whether it is a view."""
    if connection.engine.name != "sqlite":
        query = _DUCKDB_TABLES if connection.engine.name == "duckdb" else _POSTGRES_TABLES
        return list(connection.execute(sa.text(query)))
    query = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view')"
    rows = connection.exec_driver_sql(query).all()
    virtual = [name for name, _, sql in rows if re.match(r"(?i)CREATE\s+VIRTUAL", sql or "")]
    if virtual:
        notes.append(f"left out the search indexes and other virtual tables {listed(virtual)}")
    inner = "|".join(["sqlite_.*", *(f"{re.escape(name)}({_SHADOWS}.*)?" for name in virtual)])
    return [(None, name, kind == "view") for name, kind, _ in rows if not re.fullmatch(inner, name)]


def _declared(connection: sa.Connection, schema: str | None, name: str) -> Declared:
    found = Declared()
    if connection.engine.name == "duckdb":  # whose dialect cannot reflect keys
        rows = connection.execute(sa.text(_DUCKDB_KEYS), {"schema": schema, "name": name})
        for kind, columns, parent, ends in rows:
            if kind == "PRIMARY KEY":
                found.key = columns
            elif kind == "FOREIGN KEY":
                found.links.append((columns, parent, ends))
        return found
    inspector = sa.inspect(connection)
    found.key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    found.links = [
        (own["constrained_columns"], own["referred_table"], own["referred_columns"])
        for own in inspector.get_foreign_keys(name, schema)
    ]
    if connection.engine.name == "sqlite":
        types = connection.exec_driver_sql("SELECT name, type FROM pragma_table_info(?)", (name,))
        found.dates = [column for column, kind in types if re.search("(?i)date|timestamp", kind)]
    return found


def _as_date(cell: Any) -> Any:
    if not isinstance(cell, int | float):
        return cell
    if cell < _JULIAN_DAYS:
        return str(pd.to_datetime(cell, unit="D", origin="julian").round("s"))
    return str(pd.to_datetime(cell, unit="s"))


def _plain(cells: pd.Series, is_date: bool) -> pd.Series | None:
    """Numbers, text, times or lists. None for pictures and other bytes."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds & {bytes, memoryview}:
        if any(
            not isinstance(cell, bytes | memoryview) or len(cell) != _UUID_BYTES
            for cell in cells.dropna()
        ):
            return None
        return cells.map(lambda cell: str(UUID(bytes=bytes(cell))), na_action="ignore")
    if UUID in kinds:
        return cells.map(str, na_action="ignore")
    nested = list in kinds and any(isinstance(v, dict | list) for v in cells.explode())
    if dict in kinds or nested:
        return cells.map(lambda cell: json.dumps(cell, default=str), na_action="ignore")
    if is_date and str in kinds and len(kinds) > 1:
        return cells.map(_as_date, na_action="ignore")
    return cells


def _rows(connection: sa.Connection, schema: str | None, name: str) -> pd.DataFrame:
    table = sa.table(name, schema=schema)
    result: Any = connection.execute(sa.select(sa.literal_column("*")).select_from(table))
    return pd.DataFrame(list(map(tuple, result)), columns=list(result.keys()), dtype=object)


def _may_read(connection: sa.Connection, schema: str | None, name: str) -> bool:
    if connection.engine.name != "postgresql":
        return True
    query = """
        SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = :schema AND c.relname = :name
    """
    return bool(connection.scalar(sa.text(query), {"schema": schema, "name": name}))


def read_sql(
    given: Any, wanted: Callable[[str, bool], bool], notes: list[str]
) -> dict[str, tuple[pd.DataFrame, Declared]]:
    """Each table's rows and declarations.

    Args:
        given: A file's path, or a URL.
        wanted: From a table's name, and whether it is a view, says whether to read it.
        notes: Gains what was left out.
    """
    found, binary = {}, []
    with _snapshot(given) as connection:
        tables = _listing(connection, notes)
        names = [name for _, name, _ in tables]
        for schema, name, is_view in tables:
            is_clear = names.count(name) == 1 or schema in ("public", "main")
            own = name if is_clear else f"{schema}_{name}"
            if not wanted(own, is_view):
                continue
            if not _may_read(connection, schema, name):
                notes.append(f"left out {own}, which this user may not read")
                continue
            declared = Declared() if is_view else _declared(connection, schema, name)
            rows = _rows(connection, schema, name)
            columns = {k: _plain(cells, k in declared.dates) for k, cells in rows.items()}
            binary += [f"{own}.{column}" for column, cells in columns.items() if cells is None]
            kept = {column: cells for column, cells in columns.items() if cells is not None}
            if kept:
                found[own] = pd.DataFrame(kept), declared
    if binary:
        notes.append(f"left out the binary columns {listed(binary)}")
    return found
