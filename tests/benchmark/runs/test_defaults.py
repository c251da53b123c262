"""With no option given: no future, no leak, an estimate that holds, and nothing given away."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import LABEL, START, open_from, shop

from cp_benchmark import label
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.task import load_task
from cp_plugins.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"params": {"epochs": 3}}
NAMES = ("date", "created_at", "z")


def members(count=300, seed=0):
    """Nodes in the order in which they joined, their edges, and True for the older ones."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"M{k}" for k in range(count)])
    joined = START + pd.to_timedelta(np.sort(rng.integers(730, size=count)), "D")
    nodes = pd.DataFrame({"id": ids, "joined": joined, "x": rng.normal(size=count).round(3)})
    edges = pd.DataFrame(
        ids[rng.integers(count, size=(3 * count, 2))], columns=["source", "target"]
    )
    return nodes, edges, np.arange(count) < 0.75 * count


def dated_graph(seed):
    nodes, edges, old = members(seed=seed)
    nodes["joined"] = members()[0]["joined"]
    began = np.maximum(*(edges[end].map(nodes.set_index("id")["joined"]) for end in edges))
    rng = np.random.default_rng(seed)
    edges["date"] = began + pd.to_timedelta(rng.integers(-20, 10, len(edges)), "D")
    edges["amount"] = rng.normal(size=len(edges)).round(2)
    nodes["label"] = np.where(old, np.where(nodes["x"] > 0, "yes", "no"), None)
    return {"nodes": nodes.rename(columns={"joined": "date"}), "edges": edges}


def database(seed):
    tables = open_from(shop(seed))
    orders = tables["orders"]
    later = orders["date"] + pd.to_timedelta(np.arange(400) % 3, "D")
    return tables | {"votes": pd.DataFrame({"order_id": orders["id"], "date": later, "up": seed})}


def as_given(tables, name):
    tables = {key: table.rename(columns={"date": name}) for key, table in tables.items()}
    return tuple(tables.values()) if "nodes" in tables else tables


@cache
def fitted(make, name):
    options = {"label_column": LABEL} if make is database else {}
    return label(as_given(make(0), name), **options, **QUICK)


@pytest.mark.parametrize("make", [database, dated_graph])
@settings(max_examples=6)
@given(st.sampled_from(NAMES), st.integers(1, 10**6), st.floats(0.8, 0.97))
def test_what_comes_after_a_rows_moment_changes_nothing_for_it(make, name, seed, place):
    tables, other, result = make(0), make(seed), fitted(make, name)
    main = "orders" if make is database else "nodes"
    row = int(place * len(tables[main]))
    moment = tables[main]["date"][row]
    for key in tables.keys() - {"customers", main}:
        parts = tables[key].query("date < @moment"), other[key].query("date >= @moment")
        tables[key] = pd.concat(parts, ignore_index=True)
    later = tables[main]["date"] > moment
    changed = "customer_id" if make is database else "x"
    tables[main].loc[later, changed] = other[main][changed]
    # An entity's moment is the end of the tables, which --as-of moves.
    frozen = {"as_of": moment} if make is dated_graph else {}
    before, after = (result.predict(as_given(own, name), **frozen) for own in (make(0), tables))
    pd.testing.assert_frame_equal(after[: row + 1], before[: row + 1], atol=1e-5)
    assert not after.equals(before) or make is dated_graph


def left_out(tables, **options):
    task = load_task(tables, options=ReadOptions(label_column=LABEL, **options))
    return set(task.schema.get("left_out", ())), task


def test_a_leaking_column_total_or_table_is_left_out_and_keep_brings_it_back():
    tables, rng = shop(orders=900), np.random.default_rng(0)
    orders = tables["orders"].assign(x=rng.normal(size=900))
    yes = rng.logistic(size=900) < 1.5 * orders["x"]
    orders["returned"] = np.where(yes, "yes", "no")
    clean = open_from(tables | {"orders": orders}, 700)
    assert not left_out(clean)[0]
    known = yes & (orders.index < 700)
    reason = clean | {"orders": clean["orders"].assign(refund=known * 9.5)}
    assert left_out(reason)[0] == {"orders.refund"}
    assert not left_out(reason, keep="refund")[0]
    assert left_out(clean | {"returns": pd.DataFrame({"order_id": orders["id"][known]})})[0] == {
        "returns"
    }
    total = known.groupby(orders["customer_id"]).sum()
    assert left_out(clean | {"customers": clean["customers"].assign(n=total)})[0] == {"customers.n"}


def test_a_gap_before_the_rows_to_label_is_their_labels_delay():
    tables = open_from(shop())
    tables["orders"].loc[300:, "date"] += pd.Timedelta(days=30)
    assert left_out(tables)[1].split.delay == pytest.approx(30, abs=2)
    assert left_out(open_from(shop()))[1].split.delay == 0


def test_finished_cohorts_are_judged_on_as_much_history_as_the_running_one():
    rng = np.random.default_rng(0)
    passed, new = rng.random(600) < 0.5, np.arange(600) >= 400
    of, day = np.repeat(np.arange(600), 4), np.tile([20, 50, 100, 130], 600)
    score = rng.normal(65, 5, 2400) + 30 * (day > 60) * passed[of]
    work = pd.DataFrame({"student_id": of, "day": day, "score": score})[~(new[of] & (day > 60))]
    students = pd.DataFrame({"id": range(600), "passed": pd.Series(passed).where(~new)})
    result = label({"students": students, "work": work}, label_column="students.passed", **QUICK)
    assert result.estimate["accuracy"] < 70  # the early work says nothing


def test_probabilities_and_shares_are_calibrated_although_close_calls_favour_the_rare_class():
    nodes, edges, old = members(1500)
    p = 1 / (1 + np.exp(1.6 - 0.8 * nodes["x"]))
    truth = np.where(np.random.default_rng(1).random(1500) < p, "yes", "no")
    result = label((nodes.assign(label=np.where(old, truth, None)), edges), **QUICK)
    found = result.predictions[~old]
    assert found["p_yes"].mean() == pytest.approx(p[~old].mean(), abs=0.04)
    assert (found["label"] == "yes").sum() > (found["p_yes"] > 0.5).sum()
    low, high = result.estimate["share_ranges"]["yes"]
    assert low < p[~old].mean() < high < low + 0.25


def test_a_dozen_labels_give_no_estimate():
    nodes, edges, _ = members()
    for labels in (nodes["x"], (nodes["x"] > 0).map(str)):
        assert label((nodes.assign(label=labels[:12]), edges), **QUICK).estimate["low"] is None


def test_intervals_hold_under_growth():
    nodes, edges, old = members(800)
    days = (nodes["joined"] - START).dt.days
    truth = 100 * np.exp(
        days / 500 + 0.2 * nodes["x"] + np.random.default_rng(1).normal(0, 0.05, 800)
    )
    found = label((nodes.assign(label=truth.where(old)), edges), **QUICK).predictions
    assert ((found["low"] <= truth) & (truth <= found["high"]))[~old].mean() >= 0.8


@pytest.mark.parametrize("case", ["one is wild", "many digits", "counts"])
def test_odd_numbers_are_predicted_as_plain_ones_are(case):
    nodes, edges, old = members()
    truth = (15 + 4 * nodes["x"]).round().clip(0) + 1.7e9 * (case == "many digits")
    labels = truth.where(old).mask((nodes.index == 5) & (case == "one is wild"), 999_999)
    found = label((nodes.assign(label=labels), edges), **QUICK).predictions
    assert (found["label"] - truth)[~old].abs().mean() < 1


def test_a_model_holds_no_label_and_next_months_rows_are_predicted_anew(tmp_path):
    nodes, edges, old = members()
    salary = (50_000 + 9000 * nodes["x"] + np.random.default_rng(1).normal(0, 500, 300)).round(2)
    result = label((nodes.assign(label=salary.where(old)), edges), **QUICK)
    assert not (result.predict((nodes, edges))["label"] - salary).abs().lt(0.005).any()
    later = result.predict((nodes.assign(x=-nodes["x"]), edges))
    assert later["label"].corr(salary) < -0.9


def test_a_model_names_no_customer_and_refuses_rows_without_their_history(tmp_path):
    tables = open_from(shop())
    address = "someone{}@example.org".format
    for name, column in (
        ("customers", "id"),
        ("orders", "customer_id"),
        ("payments", "customer_id"),
    ):
        tables[name][column] = tables[name][column].clip(upper=30).map(address)
    result = label(tables | {"customers": tables["customers"][:31]}, label_column=LABEL, **QUICK)
    result.save(tmp_path)
    assert b"someone" not in (tmp_path / "model.pt").read_bytes()
    with pytest.raises(InputError, match="lacks the earlier rows"):
        result.predict(tables | {"orders": tables["orders"][300:]})


def test_links_between_two_kinds_of_node_are_proposed_between_those():
    rng = np.random.default_rng(0)
    buyers = rng.integers(120, size=900)
    goods = buyers % 4 * 10 + rng.integers(10, size=900)
    edges = pd.DataFrame({"source": [f"c{k}" for k in buyers], "target": [f"p{k}" for k in goods]})
    found = label(edges, head="link", **QUICK).predictions
    assert (found["source"].str[0] != found["target"].str[0]).all()


def test_a_measurement_that_grows_with_time_is_no_leak(root):
    task = load_task(root / "examples" / "members")
    assert not task.schema.get("left_out")


def test_labels_of_a_class_that_is_recorded_sooner_are_kept_and_not_trained_on():
    """A yes is recorded within 60 days, and a no only after 75."""
    rng = np.random.default_rng(0)
    days, x = np.sort(rng.uniform(0, 365, 900)), rng.normal(size=900)
    yes = rng.logistic(size=900) < x - 0.5
    recorded = (days < 290) | (yes & (days + rng.uniform(0, 60, 900) < 365))
    orders = pd.DataFrame({"id": range(900), "customer_id": rng.integers(60, size=900), "x": x})
    orders["date"] = START + pd.to_timedelta(days.astype(int), "D")
    orders["label"] = np.where(recorded, np.where(yes, "yes", "no"), None)
    tables = {"orders": orders, "customers": pd.DataFrame({"id": range(60), "size": x[:60]})}
    result = label(tables, **QUICK)
    trained = np.asarray(result.prediction.task.source.y) >= 0
    assert trained[days < 280].all() and not trained[days > 300].any()
    assert result.estimate["shares"]["yes"] == pytest.approx(yes[~recorded].mean(), abs=0.15)
    for frame in (result.predictions, result.predict(tables)):
        assert frame["label"][recorded].equals(orders["label"][recorded])
        assert frame["p_yes"][~recorded].mean() < yes.mean()
