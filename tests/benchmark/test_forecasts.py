"""``forecast``: its labels, its blindness to the future, its figures and its next run."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cp_benchmark import Labels, forecast
from cp_benchmark.data.forecasts.wording import What
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.runs.answers import Amount
from cp_benchmark.runs.question import forecast_options
from cp_plugins.errors import CpgdaError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
START, AT = pd.Timestamp("2024-01-01"), "2024-11-01"
BUYS = {"each": "sales.CustomerID", "what": "count(sales) > 0", "horizon": "30d"}


def sales(seed=0, customers=200, days=365):
    """Each customer buys at a steady rate of their own."""
    rng = np.random.default_rng(seed)
    rates = rng.choice([0.2, 3], customers) / 30
    who = np.repeat(np.arange(customers), rng.poisson(rates * days))
    minutes = rng.integers(days * 24 * 60, size=len(who))
    table = {
        "CustomerID": 1000 + who,
        "sold": START + pd.to_timedelta(minutes, "min"),
        "units": rng.lognormal(1, 1.3, len(who)).round(),
    }
    return pd.DataFrame(table).sort_values("sold", ignore_index=True)


@pytest.fixture(scope="module")
def buys():
    return forecast(sales(), **BUYS, at=AT)


@given(
    st.integers(0, 10**6),
    st.sampled_from(["count", "sum", "mean", "min", "max"]),
    st.sampled_from(["", "> 3", "<= 2", "!= 1"]),
    st.booleans(),
    st.sampled_from([None, 9]),
    st.sampled_from([1, 6, 24]),
)
def test_the_labels_are_those_of_an_sql_query(seed, function, sign, where, active, hours):
    """Events fall on a coarse grid, so that many lie on a window's very edge."""
    rng = np.random.default_rng(seed)
    hour = rng.integers(60 * 24 // hours, size=500) * hours
    log = pd.DataFrame({"user_id": rng.integers(25, size=500), "hour": hour})
    log["v"] = np.where(rng.random(500) < 0.1, np.nan, rng.integers(-2, 6, 500))
    log["kind"] = rng.choice(["a", "b"], 500)
    tables = {"log": log.drop(columns="hour").assign(at=START + pd.to_timedelta(hour, "h"))}
    what = f"{function}({'log' if function == 'count' else 'log.v'}) {sign}"
    question = forecast_options("log.user_id", what, "7d", ["kind=a"] * where, active)
    found = load(tables, ReadOptions(**question, at="2024-02-15"))

    term = {"count": "count(*)", "sum": "total(v)", "mean": "avg(v)"}.get(
        function, f"{function}(v)"
    )
    counts = "user_id = u.user_id" + " AND kind = 'a'" * where
    query = f"""
        SELECT user_id, (SELECT {term} {sign} FROM log
            WHERE {counts} AND hour >= :at AND hour < :at + 7 * 24)
        FROM log u WHERE hour < :at AND (:active IS NULL OR EXISTS (SELECT 1 FROM log
            WHERE {counts} AND hour < :at AND hour >= :at - :active * 24))
        GROUP BY user_id
    """
    labels = found.numbers if found.labels is None else np.asarray(found.labels == "yes", float)
    labels = labels if found.labels is None else np.where(pd.isna(found.labels), np.nan, labels)
    hours_in = np.round((found.database.labelled.times - 19723) * 24)
    assert hours_in[~found.asked].max() == (45 - 7) * 24
    with closing(sqlite3.connect(":memory:")) as file:
        log.to_sql("log", file)
        for at in np.unique(hours_in):
            rows = hours_in == at
            expected = dict(file.execute(query, {"at": at, "active": active}))
            expected = pd.Series(expected, dtype=float)
            ours = pd.Series(labels[rows], found.keys["user_id"][rows].astype(int)).sort_index()
            pd.testing.assert_series_equal(ours, expected if at == 45 * 24 else expected.dropna())


def test_nothing_from_the_date_on_changes_a_prediction(buys):
    before = sales().query("sold < @AT")
    later = sales(1, customers=300).query("sold >= @AT").assign(units=1e9)
    for log in (before, pd.concat([before, later])):
        assert forecast(log, **BUYS, at=AT).predictions.equals(buys.predictions)


def test_it_finds_the_steady_buyers_and_says_how_well(buys):
    found, table = buys.result["forecast"], buys.predictions
    assert list(table) == ["CustomerID", "label", "p_yes", "p_no"]
    assert table["p_yes"].is_monotonic_decreasing
    bought = table["CustomerID"].isin(
        sales().query("'2024-11-01' <= sold < '2024-12-01'")["CustomerID"]
    )
    assert found["happened"]["actual"] == pytest.approx(bought.mean())
    assert (
        found["level"]["low"] < bought.mean() < found["level"]["high"] < found["level"]["low"] + 0.3
    )
    assert found["happened"]["ours"] > 85
    assert [own["dates"] for own in found["backtest"]] == ["2024-08-03", "2024-09-02", "2024-10-02"]
    assert found["skill"]["score"] == pytest.approx(found["happened"]["ours"], abs=6)


def test_on_chance_events_the_back_test_claims_nothing():
    log = sales().assign(
        CustomerID=lambda own: np.random.default_rng(0).integers(5000, size=len(own))
    )
    assert forecast(log, **BUYS).result["forecast"]["skill"]["score"] == pytest.approx(50, abs=6)


def test_the_means_add_up_where_the_medians_do_not():
    log = sales(customers=500)
    result = forecast(log, **BUYS | {"what": "sum(sales.units)"}, at=AT)
    table, total = result.predictions, result.result["forecast"]["total"]
    assert list(table) == ["CustomerID", "label", "low", "high", "mean"]
    sold = log.query("'2024-11-01' <= sold < '2024-12-01'")["units"].sum()
    assert table["label"].sum() < 0.85 * sold
    assert table["mean"].sum() == pytest.approx(total["total"]) == pytest.approx(sold, rel=0.15)
    assert total["low"] < sold < total["high"]


def test_a_lucky_bin_of_the_back_test_does_not_raise_the_total():
    bins = [[1, 2, 50], [10, 30, 50], [11, 10, 100], [12, 14, 50]]
    medians, outcomes, sizes = np.array(bins).T
    means = Amount(What.parse("sum(sales.units)")).expected(medians, bins)
    assert means.tolist() == pytest.approx([2, 16, 16, 16])
    assert means @ sizes == pytest.approx(outcomes @ sizes)


def test_a_saved_question_is_asked_again_and_explained(buys, cli, tmp_path):
    buys.save(tmp_path / "result")
    page = (tmp_path / "result/report/report.html").read_text("utf-8")
    top = str(buys.predictions["CustomerID"][0])
    assert "will it have any sales in the 30 days from 2024-11-01?" in page
    assert f"<td>{top}</td>" in page and "(high)" in page and "Lift" in page
    cli("report", tmp_path / "result", "--out", tmp_path / "again")
    assert f"<td>{top}</td>" in (tmp_path / "again/report.html").read_text("utf-8")

    sales().to_csv(path := tmp_path / "sales.csv", index=False)
    again = cli.json("predict", tmp_path / "result", path, "--out", tmp_path / "next.csv")
    assert again["forecast"]["at"].startswith("2024-12-30")
    assert len(pd.read_csv(tmp_path / "next.csv")) == sales()["CustomerID"].nunique()
    assert "number of sales" in cli("explain", tmp_path / "result", path, top)

    few = buys.predictions.iloc[[0, 90, -1]].reset_index(drop=True)
    history = sales().query("sold < @AT and CustomerID in @few.CustomerID")
    scored = Labels.load(tmp_path / "result").predict({"sales": history})
    pd.testing.assert_frame_equal(scored, few, atol=1e-6)


def test_events_two_keys_below_a_table_whose_total_knows_the_future(cli, tmp_path):
    orders = sales().rename(columns={"CustomerID": "customer_id"}).rename_axis("id")
    lines = pd.DataFrame({"order_id": orders.index, "units": orders.pop("units")})
    customers = orders.groupby("customer_id").size().rename("n").rename_axis("id").reset_index()
    for name, table in {
        "orders": orders.reset_index(),
        "lines": lines,
        "customers": customers,
    }.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    question = "--each", "customers", "--what", "sum(lines.units) > 2", "--horizon", "4w"
    found = cli.json("forecast", tmp_path, *question, "--out", tmp_path / "result")
    assert found["forecast"]["skill"]["score"] > 80
    assert list(found["left_out"]) == ["customers.n"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"horizon": "200d"}, "history is too short"),
        ({"horizon": "soon"}, "a span such as"),
        ({"what": "median(sales.units)"}, "count\\(TABLE\\)"),
        ({"what": "sum(sales.unit)"}, "Did you mean 'units'"),
        ({"what": "count(sale) > 0"}, "Did you mean 'sales'"),
        ({"what": "count(sales) > 1000"}, "is no: nothing can be learnt"),
        ({"each": "sales.customer"}, "Did you mean 'customerid'"),
        ({"where": "colour=red"}, "unknown column 'colour'"),
        ({"at": "2020-01-01"}, "no event before"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(change, cause):
    with pytest.raises(CpgdaError, match=cause):
        forecast({"sales": sales()}, **BUYS | change)
