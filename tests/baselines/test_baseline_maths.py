"""The baselines' cheaper forms against their dense definitions."""

from math import comb
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import build, graphs, normal
from hypothesis import given
from torch_geometric.nn import GATConv

from cp_baselines.common import ppmi
from cp_baselines.common.walks import random_walks
from cp_baselines.methods.a2gnn import safe_steps, smoothing_graph
from cp_baselines.methods.acdne import pair_loss
from cp_baselines.methods.asn import reconstruction
from cp_baselines.methods.dgsda import Bernstein
from cp_baselines.methods.source_only import GraphAttention
from cp_baselines.methods.specreg import spectral_basis
from cp_plugins import Graph, GraphAdapter, LabelledGraph, Step
from cp_plugins.graph.synthetic import generate, shifted_pair

DATA = generate(30, 4, degree=3)
GRAPH = DATA.graph.to("cpu", torch.float64)
A = GRAPH.links.toarray()


def rn(m):
    sums = m.sum(1, keepdims=True)
    return m / np.where(sums > 1e-12, sums, 1)


def dense_step_ppmi(a):
    p = rn(a)
    m = p + p @ p / 2 + p @ p @ p / 3
    np.fill_diagonal(m, 0)
    m = rn(m)
    return np.log(np.maximum(len(a) * m / np.maximum(m.sum(0), 1e-300), 1))


@given(graphs())
def test_three_step_ppmi(case):
    links = build(case).links
    np.testing.assert_allclose(
        ppmi.step_ppmi(links).toarray(), dense_step_ppmi(links.toarray()), atol=1e-9
    )


def test_three_step_ppmi_in_blocks_keeps_each_rows_largest(monkeypatch):
    monkeypatch.setattr(ppmi, "_BLOCK_ENTRIES", 50)
    np.testing.assert_allclose(ppmi.step_ppmi(GRAPH.links).toarray(), dense_step_ppmi(A), atol=1e-9)
    capped = np.sort(ppmi.step_ppmi(GRAPH.links, 3).toarray())
    np.testing.assert_allclose(capped[:, -3:], np.sort(dense_step_ppmi(A))[:, -3:], atol=1e-9)
    assert not capped[:, :-3].any()


@given(graphs())
def test_walk_ppmi(case):
    counts = ppmi.visit_counts(build(case).links)
    r = rn(counts.toarray())
    c = r.sum(0)
    m = np.log(np.maximum((c > 0).sum() * r / np.maximum(10 * c, 1e-300), 1))
    m += np.diag(np.diag(r) == 0)
    d = np.where(m.sum(1) > 0, m.sum(1), np.inf)
    np.testing.assert_allclose(
        ppmi.walk_ppmi(counts).toarray(), (m / np.sqrt(np.outer(d, d))).T, atol=1e-9
    )


def test_visits_approach_their_expectation(monkeypatch):
    monkeypatch.setattr(ppmi, "WALKS", 20000)
    weighted = Graph(np.ones((4, 1)), [[0, 0, 1], [1, 2, 2]], [1.0, 5.0, 2.0]).links
    p = rn(weighted.toarray())
    expected = sum((11 - k) * np.linalg.matrix_power(p, k) for k in range(1, 11))
    np.testing.assert_allclose(rn(ppmi.visit_counts(weighted).toarray()), rn(expected), atol=0.01)


def test_node2vec_transitions():
    links = Graph(np.ones((4, 1)), [[0, 0, 1, 1], [1, 2, 2, 3]]).links
    walks = random_walks(links, np.zeros(40000, int), 3, seed=0, p=2, q=0.25)
    after = np.bincount(walks[walks[:, 1] == 1, 2], minlength=4)
    np.testing.assert_allclose(after / after.sum(), np.array([0.5, 0, 1, 4]) / 5.5, atol=0.01)


def test_attention_equals_pyg():
    ours, theirs = GraphAttention(4, 3, 2, 0.0).double(), GATConv(4, 3, 2).double()
    theirs.lin.weight.data = ours.linear.weight.data.T
    theirs.att_dst.data, theirs.att_src.data = ours.attention.data[None].chunk(2, dim=1)
    x = normal(30, 4).requires_grad_()
    torch.testing.assert_close(ours(x, GRAPH), theirs(x, DATA.to_pyg().edge_index))
    assert torch.autograd.gradcheck(lambda x: ours(x, GRAPH), [x])


def test_bernstein_filter():
    model, x = Bernstein(8).double(), normal(30, 2)
    torch.testing.assert_close(model(x, GRAPH), x)
    model.theta.data = normal(9)
    d = np.maximum(A.sum(1), 1)
    lap, power = np.eye(30) - A / np.sqrt(np.outer(d, d)), np.linalg.matrix_power
    dense = sum(
        max(theta, 0) * comb(8, k) * power(2 * np.eye(30) - lap, 8 - k) @ power(lap, k)
        for k, theta in enumerate(model.theta.tolist())
    )
    np.testing.assert_allclose(model(x, GRAPH).detach(), dense @ x.numpy() / 2**8, atol=1e-9)


def test_acdne_pair_term():
    rows, e = np.random.default_rng(0).permutation(30)[:12], normal(12, 3)
    q = rn(dense_step_ppmi(A)[np.ix_(rows, rows)])
    expected = (q * torch.cdist(e, e).square().numpy()).sum() / 12
    assert pair_loss(e, rows, GRAPH).item() == pytest.approx(expected)
    with patch("cp_baselines.methods.acdne._DENSE_PAIRS", 0):
        assert pair_loss(e, rows, GRAPH).item() == pytest.approx(expected)


@pytest.mark.parametrize("size", [2, 150])
def test_an_acdne_batch_equals_those_rows_of_the_whole_graph(size):
    source, target = shifted_pair(200, 6, 2)
    model, rows = (
        GraphAdapter("acdne", params={"epochs": 1}, device="cpu").fit(source, target),
        np.arange(size),
    )
    outputs = model.model_._on_batches([source.graph, target.graph], [rows[1:], rows])
    for output, side, part in zip(outputs, (source, target), (rows[1:], rows), strict=True):
        np.testing.assert_allclose(output.embedding.detach(), model.embed(side)[part], atol=1e-5)


def test_asn_reconstruction_estimates_the_dense_loss():
    torch.manual_seed(0)
    y = normal(30, 3)
    s, linked, m = (y @ y.T).numpy(), (A + np.eye(30)) > 0, A.sum()
    expected = np.logaddexp(0, -s[linked]).sum() / (2 * m) + np.logaddexp(0, s[~linked]).sum() / (
        2 * (900 - m)
    )
    assert reconstruction(y, GRAPH, 400_000).item() == pytest.approx(expected, rel=0.01)


def test_spectral_basis_holds_the_highest_frequencies():
    laplacian, basis = np.diag(A.sum(1)) - A, spectral_basis(GRAPH, 8)
    highest = np.linalg.eigvalsh(laplacian)[::-1][:8]
    np.testing.assert_allclose(basis @ laplacian @ basis.T, np.diag(highest), atol=1e-3)
    assert (basis.max(1) >= -basis.min(1)).all()


def test_tdss_links_only_nodes_within_a_walk():
    s = smoothing_graph(GRAPH.links, 4, 3).toarray()
    np.testing.assert_allclose(s, s.T)
    assert np.diag(s).all()
    assert (
        30 < np.count_nonzero(s) == np.count_nonzero(s * np.linalg.matrix_power(A + np.eye(30), 2))
    )


def test_walks_end_at_a_hub():
    leaves = np.arange(1, 200_001)  # all pairs of them would never finish
    star = Graph(np.ones((len(leaves) + 1, 1)), np.stack([0 * leaves, leaves]))
    assert ppmi.step_ppmi(star.links)[1:, 1:].nnz == 0


def test_a_backbone_in_acdne_gets_the_summed_gradient_of_the_batches_that_share_its_pass():
    source, target = shifted_pair(60, 8, 3)
    params = {"epochs": 1, "batch": 20, "dropout": 0}
    model = GraphAdapter("acdne", "gprgnn", params=params, device="cpu").fit(source, target).model_
    step = Step(source.graph.to("cpu"), target.graph.to("cpu"), torch.as_tensor(source.y))

    def slopes(shared):
        model.zero_grad()
        torch.manual_seed(0)
        with patch("cp_baselines.methods.acdne._SHARED", shared):
            for terms in model.losses(step):
                sum(terms.values()).backward()
        return [p.grad.clone() for part in (model.near, model.backbone) for p in part.parameters()]

    for apart, together in zip(slopes(1), slopes(4), strict=True):
        torch.testing.assert_close(together, apart, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("method", ["udagcn", "acdne", "a2gnn"])
def test_the_main_baselines_defaults_work_on_the_demo_pair(method):
    source, target = shifted_pair()
    assert GraphAdapter(method).fit(source, target.graph).score(target) > 0.7


@pytest.mark.parametrize("width", [1, 22, 30, 45])
def test_a2gnns_depth_leaves_room_for_its_heads_step(width):
    """On a ring, Â's spectrum gives what k steps leave of noise in closed form."""
    nodes, reach = np.arange(120), np.arange(1, width + 1)
    ends = np.stack([nodes.repeat(width), (nodes[:, None] + reach).ravel() % 120])
    spectrum = (1 + 2 * np.cos(2 * np.pi * nodes[1:, None] * reach / 120).sum(1)) / (2 * width + 1)
    left = np.array([np.linalg.norm(spectrum**k) for k in range(1, 12)])
    safe = (left > left[0] / 3).sum()
    graph = Graph(np.ones((120, 1)), ends)
    assert safe_steps(graph) == pytest.approx(min(safe, 10), abs=1)
    assert safe_steps(graph, later=1) == (10 if safe > 10 else max(safe_steps(graph) - 1, 1))


@pytest.mark.parametrize(("method", "steps"), [("a2gnn", 1), ("tdss", 2)])
def test_the_depth_on_a_graph_that_mixes_fast(method, steps):
    source, target = shifted_pair()
    model = GraphAdapter(method, params={"epochs": 1}).fit(source, target.graph)
    assert model.model_.effective == {"target_steps": steps}


@pytest.mark.parametrize("seed", range(3))
def test_acdnes_steps_stay_bounded_on_dense_unscaled_features(seed, pair):
    source, target = (side.graph.with_features(30 * side.graph.matrix) for side in pair)
    model = GraphAdapter("acdne", params={"hidden": 16, "embedding": 16}, seed=seed)
    model.fit(LabelledGraph(source, pair[0].y), target)
    assert all(weight.abs().max() < 20 for weight in model.model_.parameters())
