"""Each backbone against the paper's equations, in dense NumPy."""

import numpy as np
import pytest
import torch
from helpers import build, dense_operators, graphs, normal
from hypothesis import given
from hypothesis import strategies as st

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.backbones.elastic import Elastic
from cp_plugins.backbones.gprgnn import GPRGNN

K = 5
passes = st.integers(0, 2)


@given(graphs())
def test_operators_match_their_definitions(case):
    graph, (a, _) = build(case), dense_operators(case)
    delta = graph.incidence.to_scipy().toarray()
    np.testing.assert_allclose(graph.adjacency.to_scipy().toarray(), a, atol=1e-12)
    np.testing.assert_allclose(delta.T @ delta, np.eye(len(a)) - a, atol=1e-12)


@given(graphs(), passes, st.floats(0, 1))
def test_appnp_is_eq_12(case, extra, alpha):
    a, x = dense_operators(case)[0], normal(case[2], 3)
    h = x.numpy()
    for _ in range(extra + 1):
        anchor = h
        for _ in range(K):
            h = (1 - alpha) * a @ h + alpha * anchor
    np.testing.assert_allclose(Cascade(APPNP(K, alpha), extra)(x, build(case)), h, atol=1e-10)


@given(graphs(), passes)
def test_gprgnn_is_eq_13(case, extra):
    a, x, model = dense_operators(case)[0], normal(case[2], 3), GPRGNN(K).double()
    model.gamma.data = normal(K + 1, seed=1)
    h = x.numpy()
    for _ in range(extra + 1):
        h = sum(g * np.linalg.matrix_power(a, k) @ h for k, g in enumerate(model.gamma.tolist()))
    np.testing.assert_allclose(Cascade(model, extra)(x, build(case)).detach(), h, atol=1e-9)


@given(graphs(), passes, st.sampled_from([0, 3, 9]), st.sampled_from([0, 0.2, 3]))
def test_elastic_is_eqs_15_and_16(case, extra, smooth, tv):
    (a, delta), x = dense_operators(case), normal(case[2], 3)
    gamma = 1 / (1 + smooth)
    h = x.numpy()
    for _ in range(extra + 1):
        anchor, z = h, np.zeros((len(delta), 3))
        for _ in range(K):
            y = gamma * anchor + (1 - gamma) * a @ h
            z = z + delta @ (y - gamma * delta.T @ z) / (2 * gamma)
            for row in z:
                if (length := np.linalg.norm(row)) > 0:
                    row *= min(length, tv) / length
            h = y - gamma * delta.T @ z
    np.testing.assert_allclose(Cascade(Elastic(K, smooth, tv), extra)(x, build(case)), h, atol=1e-9)


@given(graphs())
def test_appnp_converges_to_its_closed_form(case):
    a, x = dense_operators(case)[0], normal(case[2], 2)
    exact = 0.2 * np.linalg.solve(np.eye(len(a)) - 0.8 * a, x.numpy())
    np.testing.assert_allclose(APPNP(120, 0.2)(x, build(case)), exact, atol=1e-9)


@given(graphs(), st.floats(0.01, 0.9))
def test_gprgnn_starts_as_appnp(case, alpha):
    x, graph = normal(case[2], 3), build(case)
    start = GPRGNN(8, alpha).double()(x, graph).detach()
    np.testing.assert_allclose(start, APPNP(8, alpha)(x, graph), atol=1e-6)


@given(graphs())
def test_objectives_are_eqs_2_and_11(case):
    (a, delta), graph = dense_operators(case), build(case)
    h, x = normal(case[2], 3), normal(case[2], 3, seed=1)
    fidelity = ((h - x).numpy() ** 2).sum()
    trace = np.trace(h.numpy().T @ (np.eye(len(a)) - a) @ h.numpy())
    variation = np.linalg.norm(delta @ h.numpy(), axis=1).sum()
    assert APPNP(8, 0.3).energy(h, x, graph) == pytest.approx(0.3 * fidelity + 0.7 * trace)
    expected = fidelity / 2 + 4 / 2 * trace + 2 * variation
    assert Elastic(8, 4, 2).energy(h, x, graph) == pytest.approx(expected)


@given(graphs())
def test_elastic_converges_to_a_minimiser_of_its_objective(case):
    graph, x, model = build(case), normal(case[2], 2), Elastic(3000, 3, 0.3)
    h = model(x, graph)
    for seed in range(5):
        nearby = h + 0.01 * normal(*h.shape, seed=seed)
        assert model.energy(h, x, graph) <= model.energy(nearby, x, graph)


@pytest.mark.parametrize(
    "backbone", [APPNP(8, 0.1), APPNP(200, 0.5), Elastic(8), Elastic(500, 3, 1)]
)
@given(case=graphs(), seed=st.integers(0, 99))
def test_theorem_1(backbone, case, seed):
    graph, x = build(case), normal(case[2], 3, seed=seed)
    values = [
        model.energy(*model.solve(x, graph), graph) for model in (backbone, Cascade(backbone))
    ]
    assert values[1] <= values[0] + 1e-9


def test_a_cascade_is_not_the_same_as_twice_the_steps():
    graph, x = build((np.array([[0, 1], [1, 2]]), np.ones(2), 3)), normal(3, 2)
    assert not torch.allclose(Cascade(APPNP(8))(x, graph), APPNP(16)(x, graph), atol=1e-3)
