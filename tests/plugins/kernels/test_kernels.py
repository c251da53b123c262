"""Each fast path against its plain torch form, in values and gradients."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from helpers import build, graphs, normal
from hypothesis import given
from hypothesis import strategies as st

from cp_plugins import Operator
from cp_plugins.backbones import elastic
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.backbones.gprgnn import GPRGNN
from cp_plugins.graph.synthetic import generate
from cp_plugins.kernels import tiles
from cp_plugins.kernels.buffers import recycling, scratch
from cp_plugins.kernels.polynomial import polynomial
from cp_plugins.kernels.runtime import reference
from cp_plugins.nn.layers import Dropout

PATHS = {
    "default": nullcontext,
    "rows": lambda: patch.object(tiles, "MAX_ROWS", 0),
    "recompute": lambda: patch.object(elastic, "RECOMPUTE_ABOVE", 0),
    # What other devices run.
    "torch": lambda: patch("cp_plugins.kernels.runtime.FUSED_TYPES", ()),
}
BACKBONES = {"appnp": APPNP, "gprgnn": GPRGNN, "elastic": lambda: elastic.Elastic(8, 4, 0.7)}
widths = st.sampled_from([1, 5, 16, 37, 149])


def value_and_gradients(model, x, graph):
    x = x.clone().requires_grad_()
    h = model(x, graph)
    direction = normal(*h.shape, seed=7).to(h.dtype)
    return [h, *torch.autograd.grad((h * direction).sum(), [x, *model.parameters()])]


def assert_same_as_reference(model, x, graph, **tolerance):
    with reference():
        expected = value_and_gradients(model, x, graph)
    torch.testing.assert_close(value_and_gradients(model, x, graph), expected, **tolerance)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", BACKBONES)
@given(case=graphs(), width=widths, zeros=st.booleans())
def test_backbones(name, path, case, width, zeros):
    x = normal(case[2], width)
    if zeros:  # an edge between two such nodes starts with a dual row of zeros
        x[: case[2] * 2 // 3 + 1] = 0
    with PATHS[path]():
        assert_same_as_reference(Cascade(BACKBONES[name]()).double(), x, build(case))


@pytest.mark.parametrize("path", ["default", "rows"])
@pytest.mark.parametrize("name", BACKBONES)
def test_single_precision_over_many_blocks_and_threads(name, path):
    graph, x = generate(1500, 4, degree=12).graph, normal(1500, 20).float() / 4
    model, threads, results = Cascade(BACKBONES[name]()), torch.get_num_threads(), []
    with PATHS[path](), recycling():
        assert_same_as_reference(model.double(), x.double(), graph.to("cpu", torch.float64))
        exact = value_and_gradients(model, x.double(), graph.to("cpu", torch.float64))[0]
        try:
            for count in (1, 2):
                torch.set_num_threads(count)
                results.append(value_and_gradients(model.float(), x, graph)[:2])
                assert torch.get_num_threads() == count
        finally:
            torch.set_num_threads(threads)
    torch.testing.assert_close(results[0][0].double(), exact, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(results[0], results[1], atol=0, rtol=0)


def test_recomputation_on_other_devices():
    graph = generate(20, 2).graph.to("cpu", torch.float64)
    with PATHS["torch"](), PATHS["recompute"]():
        checkpointed = value_and_gradients(elastic.Elastic(), normal(20, 3), graph)
    torch.testing.assert_close(
        checkpointed, value_and_gradients(elastic.Elastic(), normal(20, 3), graph)
    )


@given(st.integers(1, 30), st.integers(1, 30), widths, st.sampled_from([0, 0.1, 0.9]))
def test_products_of_any_shape(rows, columns, width, density):
    matrix = sp.random(rows, columns, density, random_state=0)
    operator = Operator.from_scipy(matrix, torch.device("cpu"), torch.float64)
    h, grad = normal(width, columns).T.requires_grad_(), normal(rows, width)
    for op, dense in ((operator, matrix), (operator.with_values(2 * operator.values), 2 * matrix)):
        out = op @ h
        np.testing.assert_allclose(out.detach(), dense @ h.detach().numpy(), atol=1e-12)
        np.testing.assert_allclose(
            torch.autograd.grad(out, h, grad)[0], dense.T @ grad.numpy(), atol=1e-12
        )


@pytest.mark.parametrize("path", ["default", "rows", "torch"])
@pytest.mark.parametrize("degree", [0, 1, 4])
def test_polynomial_of_an_unsymmetric_operator(path, degree):
    operator = Operator.from_scipy(
        sp.random(6, 6, 0.5, random_state=0), torch.device("cpu"), torch.float64
    )
    given = (normal(6, 2).requires_grad_(), normal(degree + 1).requires_grad_())
    with PATHS[path]():
        assert torch.autograd.gradcheck(lambda x, c: polynomial(operator, x, c), given)
        assert torch.autograd.gradcheck(
            lambda x: polynomial(operator, x, [0.0] * degree + [2.0]), given[:1]
        )


@pytest.mark.parametrize("name", BACKBONES)
def test_a_wrong_shape_never_reaches_a_kernel(name):
    with pytest.raises(ValueError, match="cannot multiply"):
        BACKBONES[name]()(torch.ones(9, 2), generate(10, 2).graph)


@pytest.mark.parametrize("make", [APPNP, GPRGNN])
def test_what_a_linear_backbone_keeps_does_not_grow_with_depth(make):
    def kept(steps):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.append(t.shape) or t, lambda t: t
        ):
            make(steps)(torch.ones(50, 4, requires_grad=True), generate(50, 2).graph)
        return sizes.count((50, 4))

    assert kept(30) == kept(2) <= 1


def test_an_array_is_recycled_only_after_its_last_view_is_gone():
    like = torch.empty(0)
    with recycling():
        view = scratch(like, 1000, 128)[3:]
        address = view.untyped_storage().data_ptr()
        other = scratch(like, 1000, 128)
        assert other.data_ptr() != address
        del view
        assert scratch(like, 1000, 128).data_ptr() == address


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    out = Dropout(rate)(torch.ones(50001, 4))
    np.testing.assert_allclose((out == 0).float().mean(0), rate, atol=0.01)
    assert out.max() == pytest.approx(1 / (1 - rate))
