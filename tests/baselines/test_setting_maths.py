"""The formulas of the source-free baselines and Pair-Align, against direct ones."""

import numpy as np
import pytest
import torch
from helpers import normal
from scipy.optimize import minimize

from cp_baselines.common.banks import Bank
from cp_baselines.methods.graphata import sparsemax
from cp_baselines.methods.graphcta import within_budget
from cp_baselines.methods.matcha import scatter_ratio
from cp_baselines.methods.pair_align import message_weights, ratios
from cp_baselines.methods.soga import contrast
from cp_plugins import GraphAdapter
from cp_plugins.graph.synthetic import generate


def least(objective, size, kind, constraint, high=None):
    rules = {"bounds": [(0, high)] * size, "constraints": {"type": kind, "fun": constraint}}
    return minimize(objective, np.full(size, 0.1), tol=1e-12, **rules).x


def test_projections_are_the_nearest_points():
    x = normal(6)

    def distance(p):
        return ((p - x.numpy()) ** 2).sum()

    np.testing.assert_allclose(
        sparsemax(x[None])[0], least(distance, 6, "eq", lambda p: p.sum() - 1), atol=1e-5
    )
    for budget in (0.4, 5):
        expected = least(distance, 6, "ineq", lambda p, budget=budget: budget - p.sum(), 1)
        np.testing.assert_allclose(within_budget(x, budget), expected, atol=1e-5)


def test_pair_aligns_ratios_solve_its_problem():
    confusion, wanted = (
        np.array([[5, 1, 0], [1, 6, 1], [0, 1, 5]]) / 20,
        np.array([0.8, 0.19, 0.01]),
    )
    expected = least(
        lambda w: ((confusion @ w - wanted) ** 2).sum() + 0.005 * ((w - 1) ** 2).sum(),
        3,
        "eq",
        lambda w: w @ confusion.sum(0) - 1,
    )
    np.testing.assert_allclose(ratios(confusion, wanted, 0.005), expected, atol=1e-4)


def test_with_true_classes_messages_get_the_targets_mix():
    source, target = generate(300, 2, 2, homophily=0.8), generate(300, 2, 2, homophily=0.3, seed=1)
    q, p = np.eye(2)[source.y], np.eye(2)[target.y]
    then, now = (y.T @ (data.graph.links @ y) for y, data in ((q, source), (p, target)))
    expected = (now / now.sum(1, keepdims=True)) / (then / then.sum(1, keepdims=True))
    found = message_weights(source.graph, source.y, q, target.graph, p, 0)
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_matchas_ratio_and_sogas_contrast_are_their_sums():
    z, q = normal(7, 4), normal(7, 3, seed=1).softmax(1)
    centres = q.T @ z / q.sum(0)[:, None]
    within = sum(q[i, c] * (z[i] - centres[c]).square().sum() for i in range(7) for c in range(3))
    assert scatter_ratio(z, q) == pytest.approx(within / (z - z.mean(0)).square().sum())
    pairs, negatives = torch.tensor([[0, 2], [1, 3]]), torch.tensor([[4, 5], [6, 1]])
    terms = [
        -q[i] @ q[j] + sum((q[i] @ q[m]).exp() for m in others).log()
        for (i, j), others in zip(pairs.T, negatives, strict=True)
    ]
    assert contrast(q, pairs, negatives) == pytest.approx(sum(terms) / 2)


def test_a_banks_nearest_rows_are_those_of_the_dense_search():
    z = normal(20, 5)
    alike = torch.cosine_similarity(z[:, None], z[None], dim=2).fill_diagonal_(-2)
    assert Bank(z, normal(20, 2)).nearest(z, 3).tolist() == alike.topk(3).indices.tolist()


def test_matchas_base_gives_the_same_labels_at_any_scale_of_its_hop_weights(pair):
    fitted = GraphAdapter("gprgnn", params={"epochs": 10}).fit(pair[0])
    network, graph = fitted.model_.eval(), fitted.model_input(pair[1].graph)
    before = network.logits(graph, "target").detach()
    network.filter.gamma.data *= 0.01
    torch.testing.assert_close(100 * network.logits(graph, "target").detach(), before)
