"""Several tables: what is understood of them, and what each row may see."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shops import LABEL, START, open_from, shop

from cp_benchmark import label
from cp_benchmark.data import features as made
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.tables.history import History
from cp_benchmark.data.task import load_task
from cp_plugins.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"epochs": 4}


def links(tables, **options):
    found = load(tables, ReadOptions(**options))
    return {link.start: link.end for link in found.database.links}, found.notes


def features(tables, **options):
    options = ReadOptions(label_column=options.pop("label_column", LABEL), **options)
    task = load_task(tables, options=options)
    dataset, labels = load(tables, task.options), np.asarray(task.source.y)
    dataset = made.derived(dataset, task.schema, labels >= 0)
    return pd.DataFrame(made.with_labels(dataset, task.schema, labels, task.classes).columns)


@given(
    st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 6), st.integers(-9, 9)), max_size=25),
    st.integers(1, 4),
)
def test_a_history_agrees_with_a_loop(events, last):
    owners, times, values = np.array(events, float).reshape(-1, 3).T
    history = History(owners.astype(int), times)
    asked, moments = np.divmod(np.arange(-8, 40), 8)
    span = history.before(asked, moments)
    totals = history.totals(history.running(values), span, history.latest(span, last))
    for owner, moment, (total, count) in zip(asked, moments, totals, strict=True):
        earlier = (owners == owner) & (owners >= 0) & (times < moment)
        kept = earlier & (times >= np.sort(times[earlier])[-last:].min(initial=99))
        assert (total, count) == (values[kept].sum(), kept.sum())


def test_aggregates_agree_with_pandas():
    tables = open_from(shop(), 399)
    found = features(tables)
    payments, orders = tables["payments"], tables["orders"]
    for row, order in orders[100:390:37].iterrows():
        own, others = (
            t[(t["customer_id"] == order["customer_id"]) & (t["date"] < order["date"])]
            for t in (payments, orders)
        )
        recent = own[own["date"] >= own["date"][-3:].min()]
        expected = {
            "number of its customer's payments": len(own),
            "days since the last of its customer's payments": (
                order["date"] - own["date"].max()
            ).days
            - 1,  # a date without a clock counts from the end of its day
            "mean amount of the last 3 of its customer's payments": recent["amount"].mean(),
            "age of its customer": tables["customers"]["age"][order["customer_id"]],
            "number of labels among orders that share its customer": len(others),
        }
        assert found.loc[row, list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_frozen_tables_are_as_if_cut_off():
    tables = open_from(shop())
    date = tables["orders"]["date"][300]
    cut = tables | {"payments": tables["payments"].query("date < @date")}
    frozen, short = (
        features(own, as_of=date).filter(like="payments")[300:] for own in (tables, cut)
    )
    pd.testing.assert_frame_equal(frozen, short)
    assert not frozen.equals(features(tables).filter(like="payments")[300:])


@pytest.fixture(scope="module")
def fitted():
    return label(open_from(shop()), label_column=LABEL, params=QUICK)


def test_a_database_is_labelled_and_explained(fitted):
    truth = shop()["orders"]
    assert (
        fitted.predictions[["id", "label"]].values.tolist()
        == truth[["id", "returned"]].values.tolist()
    )
    assert fitted.predict(open_from(shop())).equals(fitted.predictions)
    assert any("customers: no time" in note for note in fitted.result["notes"])
    assert " " in fitted.explain(open_from(shop()), "o399")["features"][0]["name"]


@pytest.mark.parametrize("time", ["date", ""])
def test_with_shuffled_labels_held_out_scores_are_at_chance(time):
    tables = shop(orders=900)
    tables["orders"]["returned"] = np.random.default_rng(0).choice(["yes", "no"], 900)
    schema = {"tables": {"orders": {"time": time}}}
    result = label(
        open_from(tables, 700),
        label_column=LABEL,
        schema=schema,
        params=QUICK | {"validation": 0.4},
    ).result
    assert max(own["accuracy"] for own in result["held_out"]["models"].values()) < 60


def test_a_folder_sqlite_and_a_written_schema_give_the_frames_result(cli, fitted, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        for name, table in open_from(shop()).items():
            table.to_sql(name, file, index=False)
            table.to_csv(folder / f"{name}.csv", index=False)
    assert (
        cli.json("data", folder, "--write-schema", tmp_path / "s.toml")["database"]["tables"][
            "orders"
        ]["time"]
        == "date"
    )
    for number, own in enumerate(
        [(folder, "--schema", tmp_path / "s.toml"), (tmp_path / "shop.db",)]
    ):
        out = tmp_path / str(number)
        cli("label", *own, "--label-column", LABEL, "--set", "epochs=4", "--out", out)
        np.testing.assert_allclose(
            pd.read_csv(out / "predictions.csv")["p_yes"], fitted.predictions["p_yes"], atol=1e-6
        )
    assert "An arrow leads" in (out / "report" / "report.html").read_text("utf-8")


def test_entities_see_their_later_events_in_a_second_database_too():
    def customers(seed):
        tables = shop(seed)
        own = tables["customers"].assign(
            joined=START - pd.to_timedelta(range(40), "D"),
            spent=np.arange(40) % 2 * 100 + np.arange(40) / 7,
        )
        return {"customers": own, "payments": tables["payments"]}

    target = customers(1)
    truth = target["customers"].pop("spent")
    result = label(customers(0), target, label_column="customers.spent", params=QUICK)
    assert "when the tables end" in result.result["moment"]
    assert (result.predictions["label"] - truth).abs().mean() < 15  # a constant has 50


def test_a_row_without_an_id_is_named_by_its_key_and_time():
    tables = open_from(shop())
    tables["orders"] = tables["orders"].drop(columns="id")
    found = label(tables, label_column=LABEL, params=QUICK).predictions
    assert list(found)[:3] == ["customer_id", "date", "label"]
    pd.testing.assert_frame_equal(
        found[["customer_id", "date"]], tables["orders"][["customer_id", "date"]], check_dtype=False
    )


def test_composite_double_and_dangling_keys_and_a_time_through_a_key():
    days = pd.date_range("2024-01-01", periods=6).astype(str)
    tables = {
        "airports": pd.DataFrame({"faa": ["AAA", "BBB", "CCC"], "height": [1.5, 2, 3]}),
        "weather": pd.DataFrame(
            {"origin": ["AAA", "BBB", "CCC"] * 6, "day": days.repeat(3), "wind": 0.5}
        ),
        "flights": pd.DataFrame(
            {
                "flight_id": range(36),
                "origin": ["AAA", "BBB", "CCC"] * 12,
                "dest": [*["BBB", "CCC", "AAA"] * 11, "AAA", "AAA", "ZZZ"],
                "day": days.repeat(6),
            }
        ),
        "bags": pd.DataFrame({"flight_id": [0, 0, 35], "kilos": [1.5, 2, 3]}),
    }
    found, notes = links(tables)
    assert found == {
        "bags.flight_id": "flights.flight_id",
        "flights.origin": "airports.faa",
        "flights.dest": "airports.faa",
        "flights.origin+day": "weather.origin+day",
        "weather.origin": "airports.faa",
    }
    assert any(note.startswith("1 values of flights.dest are not") for note in notes)
    bags = load(tables).database.sheets["bags"]
    assert (bags.time, np.ptp(bags.times)) == ("flights.day", 5)


def test_an_ambiguous_key_is_named_and_a_schema_settles_it():
    people = pd.DataFrame({"id": range(5), "age": [3, 3, 4, 4, 5]})
    tables = {"staff": people, "guests": people, "calls": pd.DataFrame({"caller_id": [0, 1, 4, 4]})}
    found, notes = links(tables)
    assert not found
    assert any("could refer to guests.id or staff.id" in note for note in notes)
    schema = {"tables": {"calls": {"links": {"caller_id": "staff.id"}}}}
    assert links(tables, schema=schema)[0] == {"calls.caller_id": "staff.id"}


def test_nodes_of_several_kinds_are_tables():
    rng = np.random.default_rng(0)
    users, films = rng.integers(60, size=1500), np.arange(1500) % 300
    good = np.arange(300) % 2
    nodes = pd.DataFrame(
        {
            "id": [*(f"f{k}" for k in range(300)), *(f"u{k}" for k in range(60))],
            "kind": ["film"] * 300 + ["user"] * 60,
            "label": [*np.where(good, "good", "bad")[:220], *[None] * 140],
        }
    )
    edges = pd.DataFrame(
        {
            "source": [f"u{k}" for k in users],
            "target": [f"f{k}" for k in films],
            "stars": rng.normal(2 + 2 * good[films]).round(1),
        }
    )
    result = label((nodes, edges), params=QUICK)
    assert result.predictions["id"].tolist() == nodes["id"][:300].tolist()
    assert ((result.predictions["label"] == "good") == good).mean() > 0.98
    assert result.predict((nodes, edges)).equals(result.predictions)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--label-column TABLE.COLUMN"),
        ({"label_column": "orders.retruned"}, "orders.returned"),
        ({"label_column": "date"}, "both orders.date and payments.date"),
        ({"label_column": LABEL, "as_of": "soon"}, "needs a date"),
        ({"label_column": LABEL, "ignore": "amuont"}, "amount"),
        ({"label_column": LABEL, "schema": {"tables": {"order": {}}}}, "orders"),
        (
            {"label_column": LABEL, "schema": {"tables": {"orders": {"time": "id"}}}},
            "neither dates",
        ),
    ],
)
def test_a_wrong_option_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        label(open_from(shop()), **options)


@pytest.mark.parametrize(
    ("task", "rows", "test"), [("dnf", 11_977, 702), ("top3", 1941, 726), ("position", 7952, 760)]
)
@pytest.mark.slow
def test_formula_1_has_relbenchs_rows(real, task, rows, test):
    later = (
        real(f"f1-{task}").database.labelled.times >= (pd.Timestamp("2010") - pd.Timestamp(0)).days
    )
    assert ((~later).sum(), later.sum()) == (rows, test)


@pytest.mark.parametrize(
    ("above", "below", "words"),
    [("", "Total,,21\n", "line 8.*totals"), (",,EUR\n", "", "line 2.*units")],
)
def test_a_row_of_totals_or_units_is_named(above, below, words, tmp_path):
    rows = "".join(f"{k},{k % 2},{k}\n" for k in range(1, 7))
    (tmp_path / "orders.csv").write_text(f"id,shop_id,amount\n{above}{rows}{below}")
    (tmp_path / "shops.csv").write_text("id,size\n0,5\n1,7\n")
    with pytest.raises(InputError, match=f"orders.csv, {words}"):
        load(tmp_path)
