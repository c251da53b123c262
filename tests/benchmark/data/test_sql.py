"""SQLite, DuckDB and PostgreSQL give what the same tables give as files."""

import json
import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from servers import PASSWORD, postgres

from cp_benchmark import label
from cp_benchmark.data.readers import ReadOptions, load, sql
from cp_plugins.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"label_column": "orders.returned", "params": {"epochs": 3}}


@pytest.fixture(scope="module")
def frames(root):
    paths = (root / "examples" / "shop").glob("*.csv")
    tables = {path.stem: pd.read_csv(path) for path in paths}
    dates = {"date", "joined"}
    return {
        name: table.assign(**{k: pd.to_datetime(table[k]) for k in dates & {*table}})
        for name, table in tables.items()
    }


@pytest.fixture(scope="module")
def expected(root):
    return label(root / "examples" / "shop", **QUICK).predictions


def assert_same(found, expected):
    assert found["id"].astype(str).tolist() == expected["id"].tolist()
    np.testing.assert_allclose(found["p_yes"], expected["p_yes"], atol=1e-6)


def sqlite(path, script):
    with closing(sqlite3.connect(path)) as file:
        file.executescript(script)
    return path


def understood(path, **options):
    dataset = load(path, ReadOptions(**options))
    return dataset.database.layout["tables"], dataset


def test_the_shop_in_sqlite_and_duckdb(frames, expected, tmp_path):
    paths = tmp_path / "a shop#1.db3", tmp_path / "shop.duckdb"
    with closing(sqlite3.connect(paths[0])) as lite, duckdb.connect(paths[1]) as duck:
        for name, frame in frames.items():
            frame.to_sql(name, lite, index=False)
            duck.from_df(frame.astype(dict.fromkeys(frame.select_dtypes("string"), object))).create(
                name
            )
    for path in paths:
        before = path.read_bytes()
        assert_same(label(path, **QUICK).predictions, expected)
        assert path.read_bytes() == before


@pytest.mark.postgres
def test_the_shop_on_a_server_whose_password_is_kept_nowhere(frames, expected, cli, tmp_path):
    with postgres() as url:
        engine = sa.create_engine(url.replace("postgresql", "postgresql+psycopg"))
        with engine.begin() as connection:
            for name, frame in frames.items():
                frame.to_sql(name, connection, index=False)
            connection.exec_driver_sql("ALTER TABLE customers ADD photo bytea DEFAULT 'abc'")
        engine.dispose()
        options = "--label-column", "orders.returned", "--set", "epochs=3"
        shown = cli("label", url, *options, "--out", tmp_path) + cli.err
        assert_same(pd.read_csv(tmp_path / "predictions.csv"), expected)
        cli("predict", tmp_path, url, "--out", tmp_path / "again.csv")
        assert_same(pd.read_csv(tmp_path / "again.csv"), expected)
        refused = cli.fails("data", url.replace(PASSWORD, "wrong-horse"))
        assert "authentication" in refused and "horse" not in refused + shown
        with pytest.raises(InputError, match="read-only"), sql._snapshot(url) as connection:
            connection.exec_driver_sql("DELETE FROM orders")
    assert json.loads((tmp_path / "result.json").read_text())["source"].startswith("postgresql://")
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_declarations_count_and_nothing_odd_stops_the_reading(tmp_path):
    path = sqlite(
        tmp_path / "odd.db",
        """
        CREATE TABLE people (code INTEGER PRIMARY KEY, photo BLOB, bio TEXT);
        CREATE TABLE coupons (id INTEGER PRIMARY KEY);
        CREATE TABLE shops (id INTEGER, size REAL);
        CREATE TABLE sqlite1 (who REFERENCES people, n, shop_id, coupon REFERENCES coupons,
            old REFERENCES gone (id), happened DATETIME, PRIMARY KEY (who, n));
        CREATE VIRTUAL TABLE search USING fts5(bio, content=people);
        CREATE VIEW recent AS SELECT who, n FROM sqlite1;
        INSERT INTO people VALUES (1, x'ffd8', 'a'), (2, NULL, 'b');
        INSERT INTO shops VALUES (1, 0.5), (2, 1.5);
        INSERT INTO sqlite1 VALUES (1, 1, 1, NULL, 7, '2024-01-01 00:00:00'),
            (1, 2, 2, NULL, 7, 1704153600), (2, 1, 2, NULL, 7, 2460312.5);
        """,
    )
    tables, dataset = understood(path)
    assert tables.keys() == {"people", "coupons", "shops", "sqlite1"}
    assert tables["sqlite1"]["key"] == ["who", "n"]
    assert tables["sqlite1"]["links"] == {"who": "people.code", "shop_id": "shops.id"}
    assert dataset.database.sheets["sqlite1"].times.tolist() == [19723, 19724, 19725]
    assert all(word in " ".join(dataset.notes) for word in ("people.photo", "search", "recent"))
    assert understood(path, tables=["recent", "people"])[0].keys() == {"recent", "people"}
    assert "recent" in understood(path, label_column="recent.n")[0]


def test_a_writer_between_two_tables_is_not_seen(tmp_path):
    script = "PRAGMA journal_mode=WAL; CREATE TABLE a (x); CREATE TABLE b (x)"
    path = sqlite(tmp_path / "live.db", script)

    def wanted(name, is_view):
        sqlite(path, "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
        return True

    assert [len(frame) for frame, _ in sql.read_sql(path, wanted, []).values()] == [0, 0]


def test_duckdb_declares_keys_too(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as duck:
        duck.execute(
            "CREATE TABLE a (n INT PRIMARY KEY); CREATE TABLE b (m INT REFERENCES a (n), u UUID);"
            "INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1, uuid()), (1, uuid())"
        )
    assert understood(tmp_path / "d.duckdb")[0]["b"]["links"] == {"m": "a.n"}


def test_a_damaged_file_is_named(root, tmp_path):
    shutil.copy(root / "README.md", tmp_path / "shop.db")
    with pytest.raises(InputError, match="cannot be read as a database: file is not a database"):
        load(tmp_path / "shop.db")


@pytest.mark.parametrize("url", ["postgresql://me:s3cret@h/d", "postgres://me@h/d?password=s3cret"])
def test_a_url_is_named_without_its_password(url):
    assert sql.public_name(url).endswith("://me@h/d")
