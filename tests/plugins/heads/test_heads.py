"""Edges, links, graphs and several labels."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from fits import METHODS, REGISTRY, SPECS, tiny
from helpers import normal
from scipy.special import softmax

from cp_plugins import ConfigError, Graph, GraphAdapter, Head, HeadSpec, hookimpl, testing
from cp_plugins.candidates.subtrees import colours
from cp_plugins.graph.items import Items, distinct_edges
from cp_plugins.graph.synthetic import generate, graph_set, pair_for
from cp_plugins.heads.labels.base import f1_scores
from cp_plugins.heads.labels.several import label_matrix
from cp_plugins.heads.units import measures
from cp_plugins.heads.units import pairs as link
from cp_plugins.heads.units.edges import ByClasses, agreement

HEADS = {"multilabel": "labels", "edge": "edges", "link": "pairs", "graph": "graphs"}


@pytest.mark.parametrize("head", [*REGISTRY.names("head"), "focal"])
def test_every_head_conforms(head, heat):
    testing.check_head(head, [heat])


@pytest.mark.parametrize("method", ["wl", "adamic-adar", "cosine"])
def test_the_baselines_for_one_head_conform(method):
    testing.check_method(method)


def test_the_check_catches_a_loss_on_unlabelled_rows():
    class Careless(Head):
        def loss(self, logits, labels):
            return super().loss(logits, labels.clamp(min=0))

    plugin = SimpleNamespace(cp_heads=hookimpl(lambda: [HeadSpec("careless", Careless)]))
    with pytest.raises(AssertionError, match="have no label"):
        testing.check_head("careless", [plugin])


@pytest.mark.parametrize("head", ["edge", "link", "graph"])
def test_the_rule_that_reads_edges_takes_other_items(head):
    source, target = pair_for(HEADS[head], 40)
    model = tiny("plain", head=head).set_params(select="guarded-ami").fit(source, target)
    assert 0 <= model.history_.best_score <= 1  # items have no edges to add to it


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.slow
def test_every_method_takes_the_head_or_is_refused_by_name(head):
    source, target = pair_for(HEADS[head], 40)
    if head == "link":  # so that it is scored on the pairs that it trained on
        source = link.hide(source.graph, link.TO_TRAIN, "source")
    for method in SPECS:
        if SPECS[method].no_head and HEADS[head] not in SPECS[method].items:
            with pytest.raises(ConfigError, match=f"{method} cannot take the head {head}"):
                GraphAdapter(method, head=head).recipe()
        elif method in METHODS:
            short = {"epochs": 8, "lr": 0.01, "dropout": 0.0, "xi": 0.01, "validation": 0}
            model = tiny(method, head=head, **short).fit(source, target)
            if losses := model.history_.losses:
                fitting = np.sum([losses.get(k, [0] * 8) for k in ("classification", "nodes")], 0)
                assert fitting[-1] < fitting[0], method
            else:  # it has no epochs
                assert model.score(source) > 0.7, method
            assert np.ptp(model.predict_proba(target), axis=0).all(), method


@pytest.mark.parametrize("head", HEADS)
def test_cp_and_the_loss_reach_every_head(head):
    source, target = pair_for(HEADS[head], 40)
    off, on = (tiny("plain", "elastic", k, "cmd", head=head).fit(source, target) for k in (0, 1))
    assert all(on.history_.losses["cmd"])
    assert not np.allclose(off.predict_proba(target), on.predict_proba(target))


def test_a_loss_for_exclusive_classes_is_refused_with_several_labels():
    with pytest.raises(ConfigError, match="infomax needs classes that exclude"):
        GraphAdapter(align="infomax", head="multilabel").recipe()


def test_lists_and_matrices_are_the_same_labels():
    lists = SimpleNamespace(y=[["a", "c"], [], None, ["b"]])
    classes, matrix = label_matrix(lists, 4, "source")
    assert classes.tolist() == ["a", "b", "c"]
    assert matrix.tolist() == [[1, 0, 1], [0, 0, 0], [-1, -1, -1], [0, 1, 0]]
    assert label_matrix(SimpleNamespace(y=matrix), 4, "source")[1].tolist() == matrix.tolist()
    assert agreement(matrix, np.array([[0, 0, 0], [0, 3, 2]])).tolist() == [1, 0, -1]


def test_edges_by_their_ends_classes_are_the_dense_sum():
    table, outputs = softmax(normal(3, 3, 2).numpy(), axis=2), normal(4, 3).float()
    pairs = np.array([[0, 1, 3], [1, 2, 0]])
    items = Items(
        Graph(np.ones((4, 1)), pairs).with_items(pairs=pairs), Graph(np.ones((3, 1)), None)
    )
    q = outputs.softmax(1).numpy()
    expected = np.einsum("ea,eb,abk->ek", q[pairs[0]], q[pairs[1]], table)
    found = ByClasses(table.tolist())(outputs, items).softmax(1).detach()
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_likeness_is_networkxs_and_hidden_edges_are_gone():
    graph = generate(60, 4, 2).graph
    hidden = link.hide(graph, 0.2, "source")
    pairs, left = hidden.graph.pairs, hidden.graph.links
    assert (graph.links[tuple(pairs)] > 0).tolist() == (hidden.y == 1).tolist()
    assert not left[tuple(pairs)].any()
    assert not left[tuple(pairs[::-1])].any()
    assert hidden.graph.num_edges == graph.num_edges - hidden.y.sum()
    expected = nx.adamic_adar_index(nx.from_scipy_sparse_array(left), pairs.T.tolist())
    found = measures.likeness(hidden.graph, pairs)[:, measures.ADAMIC_ADAR]
    np.testing.assert_allclose(found, [score for *_, score in expected], atol=1e-6)
    assert not graph.links[tuple(link.candidates(graph))].any()


def test_colours_split_nodes_as_networkx_does():
    graph = graph_set(12).graph
    other = nx.Graph(distinct_edges(graph).T.tolist())
    nx.set_node_attributes(other, dict(enumerate(map(str, graph.matrix.argmax(1)))), "type")
    hashes = nx.weisfeiler_lehman_subgraph_hashes(other, node_attr="type", iterations=2)
    ours, theirs = (
        colours(graph, np.arange(3), 2)[2],
        np.array([hashes[k][1] for k in sorted(other)]),
    )
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


def test_a_set_of_graphs_may_be_a_list_or_a_batch():
    from torch_geometric.data import Batch, Data

    def listed(data):
        graph = data.graph
        return [
            Data(
                torch.tensor(graph.matrix[rows]),
                torch.tensor(np.array(graph.links[rows][:, rows].nonzero())),
                y=torch.tensor([label]),
            )
            for k, label in enumerate(data.y)
            for rows in [np.flatnonzero(graph.members == k)]
        ]

    source, target = pair_for("graphs")
    model = tiny("auto", head="graph", **{"graph.batch": 16}).fit(listed(source), listed(target))
    assert model.score(listed(target)) > 0.95
    expected = model.predict_proba(target)
    np.testing.assert_allclose(model.predict_proba(Batch.from_data_list(listed(target))), expected)


def test_f1_from_the_counts_of_a_large_graph_is_that_of_its_rows(monkeypatch):
    truth, predicted = np.random.default_rng(0).integers(-2, 4, (2, 500))
    by_row = f1_scores(truth, predicted.clip(0))
    monkeypatch.setattr("cp_plugins.graph.large.LARGE", 100)
    assert f1_scores(truth, predicted.clip(0)) == pytest.approx(by_row)
