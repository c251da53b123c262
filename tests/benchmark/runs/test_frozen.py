"""A prediction is a function of the fitted state, and of the part of the graph that reaches it."""

import numpy as np
import pandas as pd
import pytest
import torch
from customers import COLUMNS, FEW, codes, fitted, part, table, together, unlabelled, written
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from cp_benchmark import Labels, label
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.runs.applying import Applied
from cp_plugins import Graph, GraphAdapter, LabelledGraph
from cp_plugins.graph.synthetic import shifted_pair


def fraud(result, graph):
    applied = Applied.to(result.model, graph, ReadOptions())
    p = applied.model.predict_proba(applied.graph)[:, applied.classes.index("fraud")]
    return pd.Series(p, graph[0].id)


@pytest.mark.parametrize("kind", [*COLUMNS, "none"])
@pytest.mark.parametrize(
    "method", ["auto", pytest.param("cp-plus", marks=pytest.mark.slow), "plain"]
)
def test_a_component_is_answered_alike_alone_among_others_and_after_any_call(method, kind):
    kinds = [kind] * (kind != "none")
    halves = table(1, 80, kinds, 1), table(2, 40, kinds, 1, share=0.9)
    result = fitted(method, table(0, 120, kinds), together(*halves))
    schema = result.model.metadata_["schema"]
    read_as = schema["fields"][0]["kind"] if kinds else "none"
    assert read_as in kind
    in_fit = result.predictions.set_index("id").p_fraud
    for half in halves:
        np.testing.assert_allclose(fraud(result, half), in_fit[half[0].id], atol=1e-4)

    @settings(max_examples=3)
    @given(st.integers(3, 99), st.integers(5, 200), st.sampled_from([0.05, 0.5, 0.95]))
    def holds(seed, count, share):
        component, others = table(seed, 30, kinds, 1), table(seed + 100, count, kinds, 1, share)
        alone = fraud(result, component)
        nodes, edges = together(others, component)
        among = fraud(result, (nodes.sample(frac=1, random_state=seed), edges))
        np.testing.assert_allclose(among[alone.index], alone, atol=1e-4)
        result.predict(others, adapt=True)
        np.testing.assert_array_equal(fraud(result, component), alone)

    holds()


def test_older_rows_keep_their_labels_after_saving_and_a_later_graph_needs_adapting(tmp_path, cli):
    def members(seed, start):
        nodes, edges = table(seed, 200, [])
        days = np.random.default_rng(seed).integers(300, size=200)
        joined = (pd.Timestamp(start) + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
        return nodes.assign(joined=joined, label=np.where(days > 150, "new", "old")), edges

    target = members(1, "2023-01-01")
    label(members(0, "2021-01-01"), target, params=FEW).save(tmp_path / "out")
    result = Labels.load(tmp_path / "out")
    older = result.predict(part(target, target[0].label == "old"))
    assert (older.label == "old").mean() > 0.9

    later = written(tmp_path / "later", members(2, "2025-01-01"))
    command = "predict", tmp_path / "out", later, "--out", tmp_path / "p.csv", "--overwrite"
    frozen, adapted = cli.json(*command), cli.json(*command, "--adapt")
    assert "--adapt" in codes(frozen)["unlike-target"]["text"]
    assert frozen["micro_f1"] < 60 and frozen["estimate"]["low"] < 60
    assert adapted["micro_f1"] > 90 and not adapted["warnings"]


def test_adapting_to_the_target_again_changes_nothing():
    target = table(1, kinds=["later date", "group"], later=1, share=0.8)
    result = fitted("auto", table(0, kinds=["later date", "group"]), target)
    again = result.predict(target, adapt=True)
    np.testing.assert_allclose(again.p_fraud, result.predictions.p_fraud, atol=1e-5)


def test_a_part_keeps_the_targets_order_of_day_and_month():
    def dated(seed, form):
        nodes, edges = table(seed, kinds=["date"])
        return nodes.assign(x0=pd.to_datetime(nodes.x0).dt.strftime(form)), edges[:0]

    target = dated(1, "%m/%d/%Y")
    result = fitted("plain", dated(0, "%d/%m/%Y"), target)
    unclear = target[0].x0.str[3:5].astype(int) <= 12
    expected = result.predictions.p_fraud[unclear]
    np.testing.assert_allclose(fraud(result, part(target, unclear)), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "cp-plus"])
def test_stated_shares_are_the_labels_shares_and_outlast_an_edit(method):
    nodes, edges = target = unlabelled(table(1, 200, share=0.8))
    result = fitted(method, table(0, 200, share=0.3), target, shares={"fraud": 0.8})
    assert (result.predictions.label == "fraud").mean() == pytest.approx(0.8, abs=0.01)
    edited = result.predict((nodes.assign(x0=nodes.x0 + 0.01 * (nodes.index == 0)), edges))
    assert (edited.label == result.predictions.label).mean() > 0.99
    for found in (result.result, edited.attrs):
        assert found["estimate"]["shares"]["fraud"] == pytest.approx(0.8, abs=0.02)


def test_stated_shares_hold_for_edges():
    def payments(seed):
        nodes, edges = unlabelled(table(seed, 60))
        y = np.random.default_rng(seed).integers(2, size=len(edges))
        amounts = y + np.random.default_rng(seed + 9).normal(size=len(y))
        return nodes, edges.assign(label=np.array(["ok", "fraud"])[y], amount=amounts)

    result = label(payments(0), payments(1), head="edge", shares={"fraud": 0.2}, params=FEW)
    assert (result.predictions.label == "fraud").mean() == pytest.approx(0.2, abs=0.01)


def test_reversed_edges_are_another_graph():
    def senders(seed, reverse=False):
        rng = np.random.default_rng(seed)
        y = rng.permutation(120) % 2
        ends = np.stack([rng.choice(np.flatnonzero(y == side), 400) for side in (1, 0)])
        graph = Graph(np.ones((120, 1)), ends[::-1].copy() if reverse else ends)
        return LabelledGraph(graph, 1 - y if reverse else y)

    model = GraphAdapter("auto", params=FEW).fit(senders(0), senders(1))
    assert min(model.score(senders(1)), model.score(senders(1, reverse=True))) > 0.9


def test_the_callers_tensors_may_change_after_the_fit():
    def estimate(spoil):
        pair = shifted_pair(100, 4, 2)
        source, target = (
            Data(
                torch.tensor(side.graph.matrix),
                torch.tensor(np.stack(side.graph.links.nonzero())).long(),
                y=torch.tensor(side.y),
            )
            for side in pair
        )
        model = GraphAdapter(params=FEW).fit(source, target)
        if spoil:
            for tensor in (source.x, source.y, target.x):
                tensor.zero_()
        return model.assess(pair[1])

    assert estimate(spoil=True) == estimate(spoil=False)
