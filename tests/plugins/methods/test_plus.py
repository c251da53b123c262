"""The parts of cp-plus, each against an independent computation, and its guard."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfTransformer

from cp_plugins import AdaptationWarning, Context, Graph, GraphAdapter, LabelledGraph, testing
from cp_plugins.alignments.infomax import Infomax
from cp_plugins.analysis.collapse import doubts
from cp_plugins.encodings.shared_basis import LENGTH, Shared, smooth_basis
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.synthetic import generate, shifted_pair
from cp_plugins.methods.plus import safe_cascades


def documents(seed, nodes=150):
    """Sparse word counts, in which only the graph with seed 0 has the first word."""
    data = generate(nodes, 80, 3, signal=4, seed=seed)
    words = (data.graph.matrix > 1.8) * np.random.default_rng(seed).integers(1, 3, (nodes, 80))
    words[:, 0] = seed == 0
    return LabelledGraph(data.graph.with_features(words), data.y)


@pytest.mark.parametrize("homophily", [0.1, 0.9])
def test_adjusted_homophily_is_assortativity_among_the_labelled(homophily):
    data = generate(200, 2, homophily=homophily)
    labels = np.where(np.arange(200) < 150, data.y, -1)
    reference = nx.from_scipy_sparse_array(data.graph.links[:150][:, :150])
    nx.set_node_attributes(reference, dict(enumerate(labels[:150])), "y")
    expected = nx.attribute_assortativity_coefficient(reference, "y")
    assert adjusted_homophily(data.graph, torch.tensor(labels)) == pytest.approx(expected)


def test_depth_and_infomax_follow_the_homophily_and_are_saved(tmp_path):
    def fit(homophily):
        source, target = (generate(300, 8, homophily=homophily, signal=4, seed=s) for s in (0, 1))
        model = GraphAdapter("cp-plus", params={"epochs": 20}).fit(source, target)
        model.save(tmp_path / "m.pt")
        loaded = GraphAdapter.load(tmp_path / "m.pt").model_
        return loaded.backbone.alpha, loaded.cascade, any(model.history_.losses["infomax"])

    assert fit(0.95) == (0.1, 2, True)
    assert fit(0.05) == (1, 0, False)


def test_infomax_equals_its_formula():
    logits, labels = np.random.default_rng(0).normal(size=(9, 3)), [0, 0, 0, 2, -1]
    p = softmax(logits, axis=1)
    information = entropy(p.mean(0)) - entropy(p, axis=1).mean()
    expected = 2 * entropy([0.75, 0, 0.25], p.mean(0)) - information
    context = Context(1, None, torch.tensor(logits), torch.tensor(labels))
    assert Infomax(anchor=2)(None, None, context).item() == pytest.approx(expected)


@pytest.mark.parametrize("many_rows", [0, 1000])
def test_the_basis_spans_the_leading_eigenvectors(many_rows, monkeypatch):
    monkeypatch.setattr("cp_plugins.encodings.shared_basis._MANY_ROWS", many_rows)
    graphs = [generate(80, 10, 3, signal=4, seed=seed).graph for seed in (0, 1)]
    smoothed = np.vstack([g.adjacency.to_scipy().toarray() @ g.matrix for g in graphs])
    leading = np.linalg.svd(smoothed)[2][:3]
    basis = smooth_basis([g.matrix for g in graphs], graphs, 3)
    np.testing.assert_allclose(basis @ basis.T, leading.T @ leading, atol=1e-3)


def test_words_get_tfidf_and_are_damped_if_one_graph_lacks_them():
    graphs, encoding = [documents(seed).graph for seed in (0, 1)], Shared(80, rank=5)
    assert all(sp.issparse(graph.matrix) for graph in graphs)
    encoding.fit(graphs)
    counts = np.array([(g.matrix.toarray() > 0).sum(0) + 0.5 for g in graphs])
    shares = counts / counts.sum(1, keepdims=True)
    damping = (np.sqrt(shares.prod(0)) / shares.mean(0)) ** 4
    assert damping[0] < 0.001 < damping[1:].min()
    lengths = [np.linalg.norm(g.matrix.toarray(), axis=1).mean() for g in graphs]
    tfidf = [
        length * TfidfTransformer().fit_transform(g.matrix).toarray()
        for length, g in zip(lengths, graphs, strict=True)
    ]
    x = tfidf[0] * damping * LENGTH / np.linalg.norm(tfidf, axis=2).mean()
    expected = np.hstack([x, 2.2 * x @ encoding.basis.numpy()])
    np.testing.assert_allclose(encoding(graphs[0]).toarray(), expected, atol=1e-4)


def test_the_units_of_dense_features_do_not_matter():
    pair = shifted_pair(100, 6, 2, shift=0.5)
    scaled = [LabelledGraph(s.graph.with_features(1024 * s.graph.matrix), s.y) for s in pair]
    first, second = (GraphAdapter("cp-plus").fit(*p).predict_proba(p[1]) for p in (pair, scaled))
    np.testing.assert_allclose(first, second, atol=1e-3)


@pytest.mark.parametrize("method", ["plain", "udagcn", "acdne", "a2gnn"])
def test_other_methods_can_use_the_encoding(method):
    testing.check_method(method, features="shared", rank=4)
    params = {"features": "shared", "rank": 4, "epochs": 2}
    model = GraphAdapter(method, params=params).fit(documents(0), documents(1))
    assert model.model_input(documents(2, 40)).num_features == 84
    assert model.predict(documents(2, 40)).shape == (40,)


def test_a_graph_that_mixes_fast_gets_no_cascade():
    ring = np.stack([np.arange(300), (np.arange(300) + 1) % 300])
    assert safe_cascades(Graph(np.ones((300, 1)), ring), 2) == 2
    assert safe_cascades(generate(300, 1, degree=30, homophily=0.25).graph, 2) == 0


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ([0.5, 0.3, 0.2], [0.45, 0.3, 0.25], None),
        ([0.98, 0.02, 0.0], [0.97, 0.03, 0.0], None),
        ([0.5, 0.3, 0.2], [0.55, 0.44, 0.01], "almost vanished"),
        ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5], "differs by 30%"),
        ([1.0, 0.0, 0.0], [1.0, 0.0, 0.0], "one class"),
    ],
)
def test_doubts(source, target, expected):
    found = doubts(torch.tensor(source), torch.tensor(target))
    assert expected in found[0] if expected else not found


def test_a_collapse_is_reported_without_target_labels(cli):
    source, target = shifted_pair()
    assert not GraphAdapter("cp-plus").fit(source, target.graph).history_.warnings
    with pytest.warns(AdaptationWarning, match="collapse"):
        GraphAdapter("cp-plus", align="none").fit(source, target.graph)
    result = cli.json("run", "--method", "cp-plus", "--align", "none")
    assert any(warning.startswith("seed 0: collapse") for warning in result["warnings"])
    assert cli.err.count("collapse:") == 1


def test_an_encodings_parameters_are_set_and_replayed_from_the_command_line(cli, tmp_path):
    settings = ("--set", "rank=3", "--set", "features=shared", "--set", "epochs=2")
    first = cli.json("run", *settings, "--out", tmp_path)
    assert first["config"]["params"]["shared.rank"] == 3
    replay = ("run", "--config", tmp_path / "result.json")
    assert cli.json(*replay)["confidence"] == first["confidence"]
    assert "shared.rank" not in cli.json(*replay, "--set", "features=raw")["config"]["params"]
    cli("predict", tmp_path, "synthetic-target", "--out", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "predictions.csv").read_text()


def test_the_basis_of_very_wide_features_is_the_same_up_to_signs(monkeypatch):
    graphs = [side.graph for side in shifted_pair(80, 30, 3)]
    arguments = [graph.matrix for graph in graphs], graphs, 4
    narrow = smooth_basis(*arguments)
    monkeypatch.setattr("cp_plugins.encodings.shared_basis._TALL", 0)
    np.testing.assert_allclose(abs(narrow.T @ smooth_basis(*arguments)), np.eye(4), atol=1e-3)
