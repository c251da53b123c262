"""Keys, entities and times are found from evidence, under any habit of naming."""

import os
import re
import tomllib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from shops import LABEL, START, open_from, shop

from cp_benchmark import label
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.tables import sources
from cp_benchmark.data.task import load_task
from cp_plugins.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"label_column": LABEL, "params": {"epochs": 3}}
SAMPLES = Path(os.environ.get("CPGDA_DATA", ""), "databases")


def understood(tables, **options):
    return load(tables, ReadOptions(**options)).database.layout["tables"]


def accuracy(result, truth):
    return np.mean(result.predictions["label"].to_numpy()[300:] == np.asarray(truth)[300:])


def words(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().split("_")


def plural(name):
    return name if name.endswith("s") else re.sub("y$", "ie", name) + "s"


TABLE_STYLES = [
    lambda w: "_".join(w),
    lambda w: plural("_".join(w)),
    lambda w: "tbl" + "".join(map(str.title, w)),
    lambda w: "stg_erp_" + plural("_".join(w)),
    lambda w: "public." + "_".join(w),
    lambda w: "DIM_" + "_".join(w).upper(),
]
COLUMN_STYLES = [
    lambda w: "_".join(w),
    lambda w: "".join(map(str.title, w)),
    lambda w: " ".join(w).upper(),
    lambda w: "_".join([*w[:-1], "key"] if w[-1] == "id" else w),
    lambda w: "_".join(["id", *w[:-1]] if w[-1] == "id" else w),
    lambda w: "".join([*w[:-1], "No"] if w[-1] == "id" and w[1:] else w),
]


@pytest.fixture(scope="module")
def samples():
    """Each sample database's tables, without its declarations, and its truth."""
    if not SAMPLES.is_dir():
        pytest.skip("the sample databases are not at hand")
    found = []
    for name, truth in tomllib.loads((SAMPLES / "truth.toml").read_text()).items():
        tables = sources.find_sources(name, SAMPLES / name, ReadOptions(), [])
        frames = {
            re.sub(r".*table |\.csv", "", own.path.name): (
                pd.read_csv(own.path, nrows=4600) if own.frame is None else own.frame
            )
            for own in tables.values()
        }
        found.append((frames, truth))
    return found


@pytest.mark.parametrize(
    "seed",
    [None, 0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)],
)
def test_the_sample_databases_under_other_names(samples, seed):
    true, found, right = set(), set(), []
    for number, (frames, truth) in enumerate(samples):
        rng = np.random.default_rng([seed or 0, number])
        styles = [rng.choice(own) for own in (TABLE_STYLES, COLUMN_STYLES)]
        of_table, of_column = (
            (lambda name, style=style: name if seed is None else style(words(name)))
            for style in styles
        )
        renamed = {
            of_table(name): frame.rename(columns=of_column) for name, frame in frames.items()
        }
        layout = understood(renamed)
        for name, frame in frames.items():
            back = {"_".join(of_column(c).lower().split()): c.lower() for c in frame}
            entry = layout[of_table(name).lower().removeprefix("public.")]
            name = name.lower()
            for column, end in entry["links"].items():
                table = next(
                    t
                    for t in frames
                    if of_table(t).lower().removeprefix("public.") == end.split(".")[0]
                )
                found.add((number, f"{name}.{back.get(column)}", table.lower()))
            if name in truth["keys"]:
                right.append({back[c] for c in entry["key"]} == {*truth["keys"][name].split("+")})
            if name in truth["times"]:
                right.append(back.get(entry["time"], "") == truth["times"][name])
        ends = (link.split(" > ") for link in truth["links"])
        true |= {(number, start, end.split(".")[0]) for start, end in ends}
    assert len(found & true) >= 0.97 * len(found), found - true
    assert len(found & true) >= 0.93 * len(true), true - found
    assert np.mean(right) >= 0.9


def test_small_numbers_and_a_shared_city_are_no_link():
    rng = np.random.default_rng(0)
    towns = [f"Town {k}" for k in range(12)]
    tables = {
        "suppliers": pd.DataFrame({"SupplierID": range(1, 13), "City": towns}),
        "films": pd.DataFrame({"id": range(1, 61), "city": rng.choice(towns, 60)}),
        "ratings": pd.DataFrame(
            {
                name: rng.integers(1, top, 500)
                for name, top in {"user_id": 61, "film_id": 61, "stars": 13}.items()
            }
        ),
    }
    found = understood(tables)
    assert [own["links"] for own in found.values()] == [{}, {"film_id": "films.id"}, {}]
    assert found["ratings"]["entities"] == {"user_id": "user"}


def test_a_key_without_a_table_works_as_one_with_a_table_does():
    tables = open_from(shop())
    listed = tables | {"customers": tables.pop("customers")[["id"]]}
    with_table, without = (label(own, **QUICK) for own in (listed, tables))
    assert accuracy(without, shop()["orders"]["returned"]) == 1
    np.testing.assert_allclose(
        without.predictions["p_yes"], with_table.predictions["p_yes"], atol=0.02
    )
    assert without.predict(tables).equals(without.predictions)


def test_one_flat_log_is_a_database(cli, tmp_path):
    open_from(shop())["orders"].rename(columns={"id": "OrderID"}).to_csv(
        tmp_path / "orders.csv", index=False
    )
    cli(
        "label",
        tmp_path / "orders.csv",
        "--label-column",
        "returned",
        "--set",
        "epochs=3",
        "--out",
        tmp_path / "r",
    )
    found = pd.read_csv(tmp_path / "r" / "predictions.csv").set_index("OrderID")
    assert found["label"].equals(shop()["orders"].set_index("id")["returned"].rename("label"))


def test_a_row_sees_the_version_of_its_customer_that_was_in_force():
    tables, rng = shop(), np.random.default_rng(0)
    starts = START + pd.to_timedelta([-9, 100, 200, 260], "D")
    versions = pd.DataFrame(
        {"customer_id": np.repeat(range(40), 4), "valid_from": np.tile(starts, 40)}
    )
    versions["plan"] = rng.choice(["free", "paid"], 160)
    orders = tables["orders"]
    then = pd.merge_asof(
        orders,
        versions.sort_values("valid_from"),
        left_on="date",
        right_on="valid_from",
        by="customer_id",
        allow_exact_matches=False,
    )
    truth = np.where(then["plan"] == "paid", "yes", "no")
    given = open_from({"customers": versions[::-1], "orders": orders.assign(returned=truth)})
    result = label(given, **QUICK)
    assert result.result["database"]["tables"]["orders"]["links"] == {
        "customer_id": "customers.customer_id"
    }
    assert accuracy(result, truth) == 1
    assert result.predict(given).equals(result.predictions)


DAYS = pd.date_range("1998-11-20", periods=90)
SECONDS = DAYS.as_unit("s").astype("int64")


@pytest.mark.parametrize(
    "cells",
    [
        DAYS.strftime("%Y%m%d").astype(int),
        DAYS.strftime("%y%m%d").astype(int),
        DAYS.strftime("%d-%m-%y"),
        DAYS.strftime("%y-%m-%d"),
        SECONDS,
        SECONDS * 1000,
        DAYS.to_julian_date(),
    ],
)
@pytest.mark.parametrize("name", ["createdAt", "x"])
def test_every_way_to_write_a_date_gives_that_date(cells, name):
    schema = {"tables": {"log": {"time": "x"}}} if name == "x" else None
    log = pd.DataFrame({"id": range(90), name: cells})
    found = load({"log": log}, ReadOptions(layout=schema)).database.sheets["log"]
    np.testing.assert_array_equal(found.times, SECONDS / 86_400)


def test_a_row_is_dated_by_when_it_came_to_be():
    tables = shop()
    orders = tables["orders"].rename(columns={"date": "placed"})
    tables["orders"] = orders.assign(a=(orders["placed"] + pd.Timedelta(days=3))[:370])
    tables["customers"] = tables["customers"].assign(
        last_update="2025-02-15 09:57:20", born="1980-01-31"
    )
    found = understood(tables)
    assert (found["orders"]["time"], found["customers"]["time"]) == ("placed", "")
    with pytest.raises(InputError, match="numbers that are no dates"):
        understood(tables, layout={"tables": {"payments": {"time": "amount"}}})


@pytest.mark.parametrize("kind", ["category", "text", "the last of many"])
def test_a_parents_column_counts_as_the_rows_own(kind):
    rng = np.random.default_rng(0)
    orders = shop()["orders"].assign(customer_id=rng.permutation(400))
    yes = (orders["returned"] == "yes").to_numpy()
    vocabulary = np.array(["".join(rng.choice(list("abcdef"), 6)) for _ in range(60)])
    columns = {
        "category": {"town": vocabulary[15 * yes + rng.integers(15, size=400)]},
        "text": {"bio": [" ".join(vocabulary[30 * y + rng.integers(30, size=8)]) for y in yes]},
        "the last of many": {f"x{k}": rng.normal(9 * yes * (k == 299)) for k in range(300)},
    }[kind]
    customers = pd.DataFrame({"id": orders["customer_id"], **columns})
    result = label(open_from({"orders": orders, "customers": customers}), **QUICK)
    assert accuracy(result, orders["returned"]) > 0.95


def test_keys_and_labels_keep_their_types_and_a_changed_database_is_taken():
    tables = open_from(shop())
    orders = tables["orders"].rename(columns={"id": "OrderNo"})
    yes = orders["returned"].map({"yes": 1, "no": 0}).astype("Int64")
    tables["orders"] = orders.assign(OrderNo=range(400), returned=yes)
    result = label(tables, **QUICK)
    joined = result.predictions.merge(tables["orders"], on="OrderNo")[:300]
    assert len(joined) == 300 and (joined["label"] == joined["returned"]).all()
    grown = tables | {"reviews": tables["payments"], "customers": tables["customers"].assign(new=1)}
    assert result.predict(grown).equals(result.predictions)
    assert len(result.predict(tables | {"payments": tables["payments"][:0]})) == 400


def test_a_table_that_is_joined_to_nothing_stops_with_the_line_that_mends_it():
    tables = open_from(shop())
    tables["orders"] = tables["orders"].rename(columns={"customer_id": "x"})
    with pytest.raises(InputError, match="no key joins orders") as error:
        load_task(tables, options=ReadOptions(label_column=LABEL))
    schema = tomllib.loads("\n".join(str(error.value).splitlines()[1:3]))
    assert schema["tables"]["orders"]["links"] == {"x": "customers.id"}
    assert load_task(tables, options=ReadOptions(label_column=LABEL, tables="orders")).one_graph


def test_a_folder_as_people_have_it(tmp_path):
    tables = shop()
    (tmp_path / "payments").mkdir()
    for k in range(2):
        tables["payments"][k::2].to_parquet(
            tmp_path / "payments" / f"part-{k}.parquet", index=False
        )
    tables["orders"].to_csv(tmp_path / "public.orders.csv", index=False)
    tables["customers"].to_csv(tmp_path / "customers.txt", index=False)
    (tmp_path / "README.txt").write_text("Our export, of May.\nAsk before sharing\n")
    (tmp_path / "events.json").write_text("[]")
    assert understood(tmp_path) == understood(tables)
    assert any("events.json" in note for note in load(tmp_path).notes)


def test_a_workbook_with_a_pivot_merged_cells_and_a_formula(tmp_path):
    pivot = pd.DataFrame({"Row Labels": ["a", "b", "Grand Total"], "Orders": [1, 2, 3]})
    with pd.ExcelWriter(path := tmp_path / "shop.xlsx") as writer:
        for name, frame in (shop(orders=50) | {"Pivot": pivot}).items():
            frame[:50].to_excel(writer, sheet_name=name, index=False)
    book = openpyxl.load_workbook(path)
    book["customers"].merge_cells("B2:B4")
    book.save(path)
    dataset = load(path, ReadOptions(decimal=","))
    sheets = dataset.database.sheets
    assert len({*sheets["customers"].columns["age"][:3]}) == 1
    np.testing.assert_allclose(
        sheets["payments"].columns["amount"], shop(orders=50)["payments"]["amount"][:50]
    )
    assert any("left out pivot" in note for note in dataset.notes)
    book["customers"]["B9"] = "=1+1"
    book.save(path)
    with pytest.raises(InputError, match="line 9: column 'age' has a formula"):
        load(path)
    load(path, ReadOptions(ignore="age"))
