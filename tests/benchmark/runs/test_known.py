"""Known labels stay with their rows, and sets cover what they promise."""

import numpy as np
import pandas as pd
import pytest
from customers import FEW, codes, fitted, part, table, together, unlabelled, written

from cp_benchmark import Labels, label
from cp_plugins.errors import InputError


def flipped(labels):
    return labels.map({"ok": "fraud", "fraud": "ok"})


@pytest.mark.parametrize("numbered", [False, True])
def test_known_labels_follow_their_ids(tmp_path, numbered):
    nodes, edges = table(1)
    if numbered:
        numbers = dict(zip(nodes.id, range(len(nodes)), strict=True))
        nodes, edges = nodes.assign(id=nodes.id.map(numbers)), edges.map(numbers.get)
    known = nodes[:20].assign(label=flipped(nodes.label))[["id", "label"]]
    label(table(0), (nodes, edges), known=known, params=FEW).save(tmp_path)
    result = Labels.load(tmp_path)

    edited = nodes.assign(x0=nodes.x0 + (nodes.index == 3)).sample(frac=1, random_state=0)
    graph = part((edited, edges), edited.index >= 2)
    for adapt in (False, True):
        frame = result.predict(graph, adapt=adapt)
        assert frame[frame.known].sort_index().set_index("id").label.to_dict() == dict(
            known.values[2:]
        )
        assert frame.attrs["scored"] == 100
    assert not set(result.ask(graph, 100).id) & set(known.id)
    assert result.explain(graph, known.id[3])["known"]
    assert result.adapt(graph).result["known"] == 18


def test_row_numbers_of_another_graph_are_other_rows():
    def counted(seed):
        nodes, edges = table(seed, prefix="0")
        return nodes.assign(id=nodes.id.astype(int)), edges.astype(int)

    result = label(counted(0), counted(1), known={0: "ok", 1: "fraud"}, params=FEW)
    other = result.predict(counted(2)).attrs
    assert (result.result["known"], other["known"], other["scored"]) == (2, 0, 120)
    assert "known-elsewhere" in codes(other, "note")


@pytest.mark.parametrize("method", ["auto", "plain"])
@pytest.mark.parametrize("kinds", [["number"], ["later date"], []])
def test_a_trained_label_is_never_scored_contradicted_or_asked_for(method, kinds):
    source = table(0, 100, kinds)
    grown = together(source, table(1, 150, kinds, later=1))
    result = fitted(method, source, grown)
    assert (result.result["scored"], result.result["known"]) == (150, 100)
    assert result.predictions.label[:100].tolist() == source[0].label.tolist()
    right = (result.predictions.label == grown[0].label)[100:].mean()
    assert result.result["micro_f1"] == pytest.approx(100 * right)
    assert not set(result.ask(grown, 150).id) & set(source[0].id)


def test_the_sources_rows_are_recognised_in_a_later_graph():
    source = table(0)
    result = fitted("auto", source, table(1))
    frame = result.predict(together(table(2, 50), source))
    assert (frame.attrs["scored"], frame.attrs["known"]) == (50, 120)
    assert frame.label[50:].tolist() == source[0].label.tolist()


def test_the_same_ids_with_other_features_are_other_rows():
    found = fitted("plain", table(0, prefix="n"), table(1, prefix="n")).result
    assert (found["scored"], found["known"]) == (120, 0)
    assert any("120 ids are in both graphs" in note for note in found["notes"])


def test_handing_over_the_sources_own_labels_changes_no_held_out_score():
    nodes, edges = table(0, 200)
    graph = nodes.assign(label=nodes.label[:150]), edges
    plain, handed = (fitted("auto", graph, graph, known).result for known in (None, nodes[:150]))
    assert plain["held_out"] == handed["held_out"]


def test_a_misspelt_label_is_questioned_and_reaches_no_further_than_its_evidence():
    target = table(1, 200)
    result = label(table(0, 200), target, known={"s1-0": "fruad"}, params=FEW)
    assert codes(result.result)["known-misspelt"]["values"]["near"] == "fraud"
    assert (result.predictions.label == "fruad").mean() < 0.03
    assert abs(result.estimate["accuracy"] - result.result["micro_f1"]) < 15
    with pytest.raises(InputError, match="Did you mean 'ok'"):
        result.predict(target, known={"s1-1": "okk"})


def payments(seed, ids):
    nodes, edges = unlabelled(table(seed, 40))
    edges = pd.concat([edges.drop_duplicates()] * 2, ignore_index=True)
    y = (edges.index >= len(edges) / 2).astype(int)
    amounts = y + np.random.default_rng(seed).normal(size=len(y))
    edges = edges.assign(label=np.array(["ok", "fraud"])[y], amount=amounts)
    return nodes, edges.assign(id=edges.index + 1000 * (1 + seed)) if ids else edges


@pytest.mark.parametrize("ids", [True, False])
def test_parallel_edges_have_their_own_ids_which_outlast_sorting(ids):
    nodes, edges = payments(1, ids)
    result = label(payments(0, ids), (nodes, edges), head="edge", params=FEW)
    assert result.predictions.id.is_unique
    assert not ids or result.predictions.id.tolist() == edges.id.tolist()
    truth = pd.Series(edges.label.to_numpy(), result.predictions.id)
    asked = result.ask((nodes, edges), 20).id
    frame = result.predict((nodes, edges[::-1]), known=truth[asked])
    assert frame.known.sum() == 20
    assert (frame.label == edges.label[::-1].to_numpy())[frame.known].all()
    with pytest.raises(InputError, match="several edges are"):
        result.predict((nodes, edges), known={f"{edges.source[0]} -> {edges.target[0]}": "ok"})


@pytest.mark.parametrize("method", ["auto", "cp-plus", "plain"])
@pytest.mark.parametrize("columns", [1, 12])
def test_sets_cover_a_like_target_overall_and_by_class(method, columns):
    source, target = (table(seed, 1500, ["number"] * columns, share=0.12) for seed in (0, 1))
    result = fitted(method, source, target, epochs=30)
    for per_class in (False, True):
        sets = result.predict(target, coverage=0.9, per_class=per_class).set
        covered = pd.Series(
            [y in s.split(" | ") for y, s in zip(target[0].label, sets, strict=True)]
        )
        assert (sets != "").all() and covered.mean() >= 0.87
    assert covered.groupby(target[0].label).mean().min() >= 0.87
    assert (sets.str.count(r"\|") == 0).mean() > 0.2  # since full sets would cover too


def test_the_flag_for_each_class_asks_for_sets(tmp_path, cli):
    graphs = (written(tmp_path / str(seed), table(seed)) for seed in (0, 1))
    found = cli.json("label", *graphs, "--per-class", "--set", "epochs=3", "--out", tmp_path / "o")
    assert "90% of each class" in found["sets"]["note"]
