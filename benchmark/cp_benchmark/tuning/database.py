"""Optuna's RDB storage, with a lock that all of a study's workers share."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy
from filelock import FileLock
from optuna.storages import RDBStorage

from cp_plugins.errors import ConfigError, CpgdaError

_LOCK_KEY = 0x63706764  # any number that all workers agree on


class StorageError(CpgdaError):
    """The study's database cannot be reached or read."""


class Database:
    """Errors that leave ``guarded`` carry no password, and neither does ``shown``."""

    def __init__(self, address: str | Path) -> None:
        """A path is an SQLite file, whose name may have characters that a URL would misread."""
        self._file = address if isinstance(address, Path) else None
        address = "sqlite:///study.db" if self._file else str(address)
        try:
            url = sqlalchemy.make_url(re.sub("^postgres://", "postgresql://", address))
        except (sqlalchemy.exc.ArgumentError, ValueError):
            url = None
        if (
            url is None
            or url.get_backend_name() not in ("sqlite", "postgresql")
            or not url.database
        ):
            raise ConfigError(
                "the storage must be sqlite:///FILE or postgresql://USER@HOST/DATABASE"
            )
        if "@" in f"{url.host}{url.database}" and url.get_backend_name() != "sqlite":
            raise ConfigError("in the storage URL, write an @ within the password as %40")
        if url.database == ":memory:":
            raise ConfigError("the storage must be a file, so that the study can resume")
        self.local = url.get_backend_name() == "sqlite"
        self.url = (
            url.set(drivername="postgresql+psycopg") if url.drivername == "postgresql" else url
        )
        self.shown = url.set(query={}).render_as_string(hide_password=True)
        if self._file:
            self.shown = f"sqlite:///{self._file}"
        self._secrets = [str(s) for s in (url.password, url.query.get("password")) if s]
        self._engine: sqlalchemy.Engine | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, sqlalchemy.exc.SQLAlchemyError) else error.__cause__
            if not isinstance(cause, sqlalchemy.exc.SQLAlchemyError):
                raise
            text = " ".join(str(getattr(cause, "orig", None) or cause).split())
            for secret in self._secrets:
                text = text.replace(secret, "***")
            raise StorageError(f"cannot use the storage {self.shown}: {text}") from None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system or the server releases it if its holder dies."""
        if self.local:
            path = Path(f"{self._file or self.url.database}.lock")
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path):
                yield
            return
        try:
            self._engine = self._engine or sqlalchemy.create_engine(self.url, pool_pre_ping=True)
        except ImportError:
            raise ConfigError("PostgreSQL needs a driver: pip install 'psycopg[binary]'") from None
        with self._engine.begin() as connection:
            connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_LOCK_KEY)))
            yield

    def attributes(self, study: str, grace: int) -> dict[str, Any]:
        """Those that cpgda gave this study; none if it has not begun."""
        with self.guarded(), self.lock():
            studies = self.open(grace).get_all_studies()
        own = [s.user_attrs.get("cpgda", {}) for s in studies if s.study_name == study]
        return own[0] if own else {}

    def open(self, grace: int) -> RDBStorage:
        """Call it under the lock: two first opens at once would both create the tables."""
        options: dict[str, Any] = {"connect_args": {"timeout": 120}}
        if self._file:
            options = {
                "creator": partial(
                    sqlite3.connect, self._file, timeout=120, check_same_thread=False
                )
            }
        elif not self.local:
            options = {"pool_pre_ping": True}
        address = self.url.render_as_string(hide_password=False)
        return RDBStorage(
            address, options, heartbeat_interval=max(1, grace // 6), grace_period=grace
        )
