"""Faults that keep a column's range, and what they do to the estimate."""

import numpy as np
import pytest
from customers import FEW, codes, fitted, table, unlabelled, written

from cp_benchmark import label
from cp_plugins.errors import ConfigError


def feed(seed, share=0.5):
    """``x0`` matters most, and is centred so that its negative has the same range."""
    nodes, edges = table(seed, 500, ["number"] * 3, share=share)
    return nodes.assign(x0=nodes.x0 + 2 * (nodes.label == "fraud") - 1.5), edges


@pytest.fixture(scope="module", params=["auto", "logistic"])
def result(request):
    return fitted(request.param, feed(0), feed(1), epochs=30)


def test_a_like_graph_gets_no_warning_and_the_strongest_column_matters_most(result):
    assert not result.warnings and not result.predict(feed(2)).attrs["warnings"]
    importance = result.result["importance"]
    assert next(iter(importance)) == "x0" and importance["x0"] > 2 * importance["x1"]


def test_a_flipped_sign_is_named_and_the_estimate_withheld(result):
    nodes, edges = feed(2)
    found = result.predict((nodes.assign(x0=-nodes.x0), edges)).attrs
    assert found["micro_f1"] < 50 and found["estimate"]["accuracy"] is None
    assert "x0" in codes(found)["column-reversed"]["values"]["columns"]


def test_a_column_joined_to_the_wrong_rows_widens_the_estimate(result):
    nodes, edges = feed(2)
    found = result.predict((nodes.assign(x0=nodes.x0.to_numpy()[::-1]), edges)).attrs
    assert "x0" in codes(found)["column-unrelated"]["values"]["columns"]
    assert found["estimate"]["low"] <= found["micro_f1"] < 85


LATER = {
    "constant": lambda y: "open",
    "seldom filled in yet": lambda y: np.where(y & (y.index % 10 == 0), "closed", "open"),
    "unrelated": lambda y: np.where(y.index % 2, "closed", "open"),
}


@pytest.mark.parametrize("later", LATER)
def test_a_column_that_gives_the_label_away_is_named_if_it_is_kept(later):
    (nodes, edges), (others, links) = feed(0), feed(1)
    source = nodes.assign(case=np.where(nodes.label == "fraud", "closed", "open")), edges
    target = others.assign(case=LATER[later](others.label == "fraud")), links
    found = label(source, target, keep=["case"], params={"epochs": 6}).result
    assert codes(found)["column-leak"]["values"]["columns"] == ["case"]
    assert found["estimate"]["accuracy"] is None


def test_a_decisive_column_is_no_leak_when_only_the_class_balance_moves():
    def decided(seed, share):
        nodes, edges = feed(seed, share)
        return nodes.assign(x0=nodes.x0 + 9 * (nodes.label == "fraud")), edges

    found = fitted("auto", decided(0, 0.5), decided(1, 0.75)).result
    assert not found["warnings"] and "column-decides" in codes(found, "note")


def test_an_edges_column_in_other_units_is_named():
    def payments(seed):
        nodes, edges = unlabelled(table(seed, 60))
        amounts = np.random.default_rng(seed).normal(5, size=len(edges))
        return nodes, edges.assign(label=np.where(amounts > 5, "big", "small"), amount=amounts)

    nodes, edges = payments(2)
    result = label(payments(0), payments(1), head="edge", params=FEW)
    found = result.predict((nodes, edges.assign(amount=100 * edges.amount))).attrs
    assert codes(found)["column-range"]["values"]["column"] == "amount"


@pytest.mark.parametrize("head", ["link", "multilabel"])
def test_a_head_gives_no_advice_that_it_refuses(head, tmp_path):
    result = label(table(0, kinds=[]), table(1, 60, [], share=0.9), head=head, params=FEW)
    result.save(tmp_path)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "no-features" in codes(result.result)
    assert not [advice for advice in ("--known", "--shares", "cpgda ask") if advice in page]


@pytest.mark.parametrize(
    "choices",
    [
        {"head": "link", "coverage": 0.9},
        {"head": "multilabel", "per_class": True},
        {"head": "multilabel", "shares": "estimate"},
        {"head": "edge", "params": {"balance": 0.1}},
    ],
)
def test_what_a_head_would_ignore_is_refused_before_anything_is_read(choices):
    with pytest.raises(ConfigError, match=f"the head {choices['head']}"):
        label("nowhere", "nowhere", **choices)


def test_the_command_refuses_it_too(tmp_path, cli):
    graphs = [written(tmp_path / str(seed), table(seed)) for seed in (0, 1)]
    options = "--head", "link", "--out", tmp_path / "o"
    assert "no prediction sets" in cli.fails("label", *graphs, *options, "--coverage", "0.9")
    assert "takes no shares" in cli.fails("label", *graphs, *options, "--shares", "link=0.1")


def test_groups_of_other_sizes_are_no_reversed_column():
    def branches(seed, large):
        nodes, edges = feed(seed)
        counts = np.where(nodes.label == large, 3, 40)
        codes = np.random.default_rng(seed).integers(counts)
        return nodes.assign(branch=[f"{seed}-{code}" for code in codes]), edges

    found = fitted("auto", branches(0, "ok"), branches(1, "fraud")).result
    assert "column-reversed" not in {finding["code"] for finding in found["findings"]}


def test_a_part_of_a_large_graph_shows_the_same_importance(result, monkeypatch):
    monkeypatch.setattr("cp_plugins.analysis.importance._NODES", 300)
    found = result.model.importance(result.prediction.task.target)
    assert found == pytest.approx(result.result["importance"], abs=0.12)
    assert found != result.result["importance"]
