"""Training on samples, and what else changes on a large graph."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from fits import METHODS, SPECS, TINY, tiny
from helpers import build, dense_operators, normal
from tables import customers, save
from threadpoolctl import threadpool_info, threadpool_limits

from cp_plugins import (
    AdaptationWarning,
    ConfigError,
    GraphAdapter,
    InputError,
    LabelledGraph,
    Parts,
    Split,
    Step,
)
from cp_plugins.backbones.appnp import APPNP, pagerank_weights
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.backbones.gprgnn import GPRGNN
from cp_plugins.backbones.walked import coefficients, guide, is_polynomial, propagated, reliability
from cp_plugins.graph import Graph, inputs, large
from cp_plugins.graph.deferred import Deferred
from cp_plugins.graph.items import Items, distinct_edges
from cp_plugins.graph.sampling import Roots, neighbourhood
from cp_plugins.graph.synthetic import generate, shifted_pair
from cp_plugins.methods.plain import Plain
from cp_plugins.training import batches, checkpoint

EDGES = np.array([[0, 0, 0, 1, 2, 4], [1, 2, 3, 2, 4, 5]])


@pytest.fixture
def all_is_large(monkeypatch):
    def switch():
        monkeypatch.setattr(large, "LARGE", 100)
        monkeypatch.setattr(large, "CHUNK", 64)
        monkeypatch.setattr(large, "_SHARE", 0)

    return switch


@pytest.fixture
def faint(all_is_large, monkeypatch):
    """Two graphs on which the paper's 16 steps leave little but the mean."""
    all_is_large()
    monkeypatch.setattr(batches, "_MEASURED", 100)
    return [generate(1500, 16, 4, degree=10, homophily=0.6, signal=1, seed=k) for k in (0, 1)]


@pytest.mark.parametrize("weights", [np.ones(6), np.array([1, 0.2, 3, 2, 0.5, 4])])
def test_walks_average_to_the_dense_polynomial(weights):
    case, x = (EDGES, weights, 7), normal(7, 2)
    graph, a = build(case).with_features(x), dense_operators(case)[0]
    once = sum(w * np.linalg.matrix_power(a, k) for k, w in enumerate(pagerank_weights(0.2, 3)))
    roots = Roots(graph, np.array([0, 3, 5, 6]), 20_000, seed=0)
    found = propagated(Cascade(APPNP(3, 0.2)), lambda part: part.x, roots)
    np.testing.assert_allclose(found, (once @ once @ x.float().numpy())[roots.nodes], atol=0.02)


def test_a_batchs_rows_are_encoded_on_one_blas_thread_and_the_rest_are_given_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def doubled(part):
        seen.append(threads())
        return 2 * part.matrix

    seen, graph, nodes = [], generate(30, 2, 2).graph, np.array([3, 7])
    with threadpool_limits(2, "blas"):
        before = threads()
        rows = Deferred(graph, doubled).rows(nodes)
        assert seen[-1] <= {1}
        assert threads() == before
    np.testing.assert_array_equal(rows.matrix, 2 * graph.matrix[nodes])


def test_a_cascades_weights_are_a_convolution_and_keep_their_gradient():
    inner, graph = GPRGNN(2), TINY[0].graph
    found, gamma = coefficients(Cascade(inner), graph), inner.gamma.detach().numpy()
    np.testing.assert_allclose(found.detach()[:6], [*np.convolve(gamma, gamma), 0], atol=1e-7)
    np.testing.assert_allclose(torch.autograd.grad(found.sum(), inner.gamma)[0], 2 * gamma.sum())


def test_a_linear_backbone_on_another_operator_gets_no_walks():
    class Summing(APPNP):
        def forward(self, x, graph):
            return graph.operator("sum", lambda: graph.looped) @ x

    assert is_polynomial(APPNP(), TINY[0].graph)
    assert not is_polynomial(Summing(), TINY[0].graph)


def test_a_neighbourhood_keeps_its_size_and_its_inner_nodes_neighbours():
    graph = generate(3000, 2, 2).graph
    nodes, inner = neighbourhood(graph, np.arange(5), 300, np.random.default_rng(0))
    assert 200 < len(nodes) <= 300
    assert set(range(5)) < set(nodes[inner])
    assert set(graph.links[nodes[inner]].indices) <= set(nodes)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_in_batches_or_says_why_not(method):
    if SPECS[method].no_batches:
        with pytest.raises(ConfigError, match="cannot train in batches"):
            tiny(method, sampling="batches").recipe()
        return
    source, target = (generate(120, 6, 2, homophily=0.95, signal=5, seed=k) for k in (0, 1))
    short = {"epochs": 20, "lr": 0.03, "xi": 0.01, "dropout": 0.0, "hidden": 16, "batch_nodes": 64}
    model = tiny(method, sampling="batches", **short).fit(source, target, known={0: target.y[0]})
    assert model.history_.sampling == (
        "walks" if method in ("plain", "cp-plus", "auto") else "subgraphs"
    )
    assert model.score(target) > 0.85


@pytest.mark.parametrize("head", ["edge", "link"])
@pytest.mark.parametrize(
    ("method", "sampling"), [("cp-plus", "walks"), ("auto", "walks"), ("gcn", "subgraphs")]
)
def test_a_large_graphs_pairs_are_learnt_in_batches_as_on_whole_graphs(
    all_is_large, head, method, sampling
):
    source, target = (generate(400, 8, 3, homophily=0.7, signal=4, seed=k) for k in (0, 1))
    size = 256 if sampling == "walks" else 2048  # 128 pairs either way
    short = {"epochs": 30, "lr": 0.03, "xi": 0.01, "batch_nodes": size, "head": head}
    full = tiny(method, **short).fit(source, target)
    all_is_large()
    batched = tiny(method, **short).fit(source, target)
    assert (full.history_.sampling, batched.history_.sampling) == ("full", sampling)
    assert batched.score(target) > max(full.score(target) - 0.04, 0.8 if head == "edge" else 0.58)


@pytest.mark.parametrize("sampling", ["batches", "subgraphs"])
@pytest.mark.parametrize("head", ["edge", "edge-number"])
def test_one_graphs_edges_are_learnt_in_batches(head, sampling):
    graph = generate(300, 4, 2).graph
    pairs = distinct_edges(graph)
    y = graph.matrix[pairs, 0].sum(0)
    data = LabelledGraph(graph.with_items(pairs=pairs), (y > 0) * 1 if head == "edge" else y)
    late = np.arange(len(y)) % 4 == 0
    model = tiny("auto", head=head, sampling=sampling, epochs=10, batch_nodes=64)
    assert model.fit(data, Split(late)).history_.sampling != "full"
    assert model.score(data) > 0.9


@pytest.mark.parametrize("sampling", ["batches", "subgraphs"])
def test_a_batch_of_edges_has_its_ends_labels_and_no_others(sampling):
    data = generate(200, 4, 3)
    pairs = distinct_edges(data.graph)
    items = Items(
        data.graph.with_items(pairs=pairs), Graph(pairs.T + 0.5, None)
    )  # a row names its ends
    model = tiny("plain", head="edge", sampling=sampling, batch_nodes=64)
    parts = Parts(model.recipe(), 4, 2, False)
    labels = torch.zeros(pairs.shape[1], dtype=torch.long)
    whole = Step(items, None, labels, node_labels=torch.arange(200)[:, None])
    ((_, step),) = next(batches.Batches(Plain(parts), parts, items).epochs(whole, 0))
    ends, nodes = step.source.matrix.T.astype(int), step.source.base
    np.testing.assert_array_equal(step.node_labels[:, 0].numpy()[nodes.pairs], ends)
    np.testing.assert_array_equal(nodes.matrix[nodes.pairs], data.graph.matrix[ends])
    assert (step.node_labels >= 0).sum() == len(np.unique(ends))


@pytest.mark.parametrize("backbone", ["appnp", "elastic", "heat"])
def test_batches_learn_what_whole_graphs_do(backbone, heat):
    source, target = (generate(500, 16, 3, homophily=0.85, seed=seed) for seed in (0, 1))
    small = {"hidden": 16, "epochs": 40, "lr": 0.02, "steps": 4, "samples": 100, "xi": 0.05}
    full, batched = (
        GraphAdapter(backbone=backbone, params=small | more, plugins=[heat], select="oracle").fit(
            [source] * copies, target
        )
        for copies, more in ((1, {}), (2, {"sampling": "batches", "batch_nodes": 128}))
    )
    assert batched.history_.sampling == ("subgraphs" if backbone == "elastic" else "walks")
    assert batched.score(target) > full.score(target) - 0.04 > 0.8


def test_a_large_graphs_predictions_are_exact(all_is_large):
    model = tiny("auto").fit(*shifted_pair(200, 8, 3))
    expected = model.predict_proba(shifted_pair(200, 8, 3)[1])
    ends = np.array([[0, 1, 2, 2, 150], [1, 0, 2, 9, 3]])
    links = inputs.links(ends, None, 200)
    all_is_large()
    np.testing.assert_allclose(model.predict_proba(shifted_pair(200, 8, 3)[1]), expected, atol=2e-3)
    assert (inputs.links(ends, None, 200) != links).nnz == 0
    assert inputs.links(ends, None, 200).nnz == 6


def test_label_on_large_parquet_tables(all_is_large, cli, tmp_path):
    for seed, name in enumerate(("old", "new")):
        nodes, edges = customers(seed, 300)
        nodes["id"], edges = "=" + nodes.id, "=" + edges
        (tmp_path / name).mkdir()
        nodes.to_parquet(tmp_path / name / "nodes.parquet")
        edges.to_parquet(tmp_path / name / "edges.parquet")
    all_is_large()
    out, short = tmp_path / "out", ("--set", "epochs=5", "--set", "batch_nodes=64")
    result = cli.json("label", tmp_path / "old", tmp_path / "new", "--out", out, *short)
    assert result["runs"][0]["sampling"] == "walks"
    assert result["micro_f1"] > 88
    cli("predict", out, tmp_path / "new", "--out", tmp_path / "p.parquet")
    typed, text = pd.read_parquet(tmp_path / "p.parquet"), pd.read_csv(out / "predictions.csv")
    assert typed.id.tolist() == nodes.id.tolist()
    pd.testing.assert_frame_equal(
        typed.assign(id="'" + typed.id), text, atol=1e-5, check_dtype=False
    )
    assert (
        cli.json("explain", out, tmp_path / "new", "=n1-0")["nodes"][0]["label"] == typed.label[0]
    )


def test_a_killed_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    def fit(callback, **changes):
        params = {
            "sampling": "batches",
            "batch_nodes": 16,
            "epochs": 8,
            "eval_every": 1,
            "dropout": 0.3,
        }
        return tiny("plain", **params | changes).fit(
            *TINY, [callback], checkpoint=tmp_path / "state"
        )

    def kill(epoch):
        if epoch.number == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    whole, seen = fit(lambda _: None), []
    with pytest.raises(KeyboardInterrupt):
        fit(kill)
    with pytest.raises(InputError, match="other data or settings"):
        fit(kill, lr=0.1)
    resumed = fit(lambda epoch: seen.append(epoch.number))
    assert seen == [6, 7, 8]
    assert resumed.history_ == replace(whole.history_, resumed=5)
    np.testing.assert_array_equal(resumed.predict_proba(TINY[1]), whole.predict_proba(TINY[1]))
    assert not (tmp_path / "state").exists()


@pytest.mark.slow
def test_two_processes_reach_ones_accuracy(cli, tmp_path):
    old, new = (
        save(tmp_path / str(seed), customers(seed, 400, homophily=0.85, signal=1.5))
        for seed in (0, 1)
    )
    settings = (
        "sampling=batches",
        "batch_nodes=128",
        "hidden=8",
        "epochs=40",
        "lr=0.03",
        "xi=0.05",
    )
    run = ["run", "--source", old, "--target", new, *(f"--set={s}" for s in settings)]
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = [
        sys.executable,
        "-m",
        *launch,
        "-m",
        "cp_benchmark",
        *run,
        "--out",
        tmp_path / "out",
        "--json",
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    two, one = json.loads(done.stdout), cli.json(*run)
    assert two["runs"][0]["processes"] == 2
    assert two["micro_f1"] > one["micro_f1"] - 3 > 85


def test_reliability_is_the_share_of_an_estimates_variance_that_is_exact():
    graph, backbone = generate(600, 16, 2, degree=10, signal=0).graph, APPNP(4, 0.3)
    graph = graph.with_features(graph.matrix - graph.matrix.mean(0))
    estimate = propagated(backbone, lambda part: part.x, Roots(graph, np.arange(600), 4, seed=7))
    share = backbone(graph.x, graph).square().sum() / estimate.square().sum()
    assert reliability(backbone, graph, 4) == pytest.approx(float(share), abs=0.04)


@pytest.mark.parametrize(
    ("params", "sampling", "words"),
    [({}, "full", "whole graphs"), ({"sampling": "batches"}, "walks", "erratic")],
)
def test_noisy_walks_with_no_guide_give_way_to_whole_graphs_or_are_named(
    params, sampling, words, faint
):
    model = GraphAdapter(
        backbone="gprgnn", params={"epochs": 2, "hidden": 4, "defaults": "paper", **params}
    )
    with pytest.warns(AdaptationWarning) as caught:
        model.fit(faint[0], faint[1].graph)
    assert model.history_.sampling == sampling
    assert any(words in str(warning.message) for warning in caught)


def test_guided_walks_are_exact_for_a_linear_encoder():
    graph, backbone = generate(300, 4, 2, degree=10).graph, Cascade(APPNP())
    x = np.column_stack([graph.matrix + 3, 2 * graph.matrix[:, 0], np.ones(300)])  # two are idle
    graph, weight = graph.with_features(x), normal(6, 3).float().requires_grad_()
    nodes = np.arange(0, 300, 5)
    roots = Roots(graph, nodes, 2, seed=0, guide=guide(backbone, graph, 2))
    found = propagated(backbone, lambda part: part.x @ weight + 1, roots)
    exact = backbone(graph.x @ weight + 1, graph)[nodes]
    torch.testing.assert_close(found, exact, atol=1e-4, rtol=1e-4)
    slopes = (torch.autograd.grad(h.square().sum(), weight)[0] for h in (found, exact))
    torch.testing.assert_close(*slopes, atol=1e-2, rtol=1e-3)


def test_a_guide_takes_most_of_the_noise_from_a_rectified_encoder():
    graph, backbone = generate(3000, 8, 2, degree=10, homophily=0.6).graph, Cascade(APPNP())
    nodes = np.arange(1000)
    exact = backbone(graph.x.relu(), graph)[nodes]

    def error(*walks):
        found = propagated(backbone, lambda part: part.x.relu(), Roots(graph, nodes, *walks))
        return float((found - exact).square().mean())

    assert error(4, 0, guide(backbone, graph, 4)) < error(32, 0) / 30


def test_the_papers_model_learns_a_faint_signal_in_batches(faint):
    source, target = faint
    params = {"epochs": 50, "hidden": 64, "lr": 0.01, "weight_decay": 0, "batch_nodes": 512}
    full, batched = (
        GraphAdapter(align="none", params={**params, "sampling": how}).fit(source, target.graph)
        for how in ("full", "auto")
    )
    assert batched.history_.sampling == "walks"
    assert batched.score(target) > full.score(target) - 0.03 > 0.4  # unguided, it scores 0.34
