"""The layers in a plain PyG loop, and what the conformance kit refuses."""

import re

import pytest
import torch
from helpers import normal
from torch_geometric import nn as pyg

from cp_plugins import (
    APPNP,
    GPRGNN,
    MMD,
    AlignmentSpec,
    BackboneSpec,
    Cascade,
    Elastic,
    FromPyG,
    Graph,
    GraphAdapter,
)
from cp_plugins.alignments.adversarial import Adversarial
from cp_plugins.backbones import listed
from cp_plugins.errors import ConfigError
from cp_plugins.registry import make_registry
from cp_plugins.testing import check_alignment, check_backbone

ONCE = torch.tensor([[0, 0, 1, 2, 3], [1, 2, 2, 3, 4]])
ENDS = torch.cat([ONCE, ONCE.flip(0)], 1)
WEIGHTS = (1 + normal(5).abs()).repeat(2)


def test_the_readmes_example_is_pygs_layer_applied_twice(root):
    blocks = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text("utf-8"), re.S)
    (code,) = (block for block in blocks if "Cascade" in block)
    x = normal(6, 3)
    names = {"h_source": x, "h_target": 2 * x, "source_edges": ENDS, "target_edges": ONCE}
    exec(code, names)
    layer = pyg.APPNP(8, 0.1)
    torch.testing.assert_close(names["source"], layer(layer(x, ENDS), ENDS))
    torch.testing.assert_close(names["target"], layer(layer(2 * x, ONCE), ONCE))
    assert names["gap"] > 0


def test_cascade_wraps_pygs_own_layer_on_either_form_of_graph():
    x, layer = normal(6, 3), pyg.APPNP(4, 0.2)
    expected = layer(layer(x, ENDS, WEIGHTS), ENDS, WEIGHTS)
    graph = Graph(x, ENDS, WEIGHTS).to("cpu", torch.float64)
    for found in (
        Cascade(layer)(x, ENDS, WEIGHTS),
        Cascade(layer)(x, graph),
        Cascade(APPNP(4, 0.2))(x, ENDS, edge_weight=WEIGHTS),
    ):
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("inner", [APPNP(3), GPRGNN(3).double(), Elastic(3, 2, 0.3)], ids=type)
def test_listed_edges_match_the_kernels_and_have_gradients_of_two_orders(inner):
    layer, x = Cascade(inner), normal(6, 2)
    torch.testing.assert_close(
        layer(x, ENDS, WEIGHTS), layer(x, Graph(x, ENDS, WEIGHTS).to("cpu", torch.float64))
    )
    inputs = x.requires_grad_(), WEIGHTS.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, w: layer(x, ENDS, w), inputs)
    assert torch.autograd.gradgradcheck(lambda x, w: layer(x, ENDS, w), inputs)


def test_autocast_and_a_second_gradient_of_mmd():
    encoder, x = torch.nn.Linear(3, 4), normal(6, 3).float()
    with torch.autocast("cpu"):
        low = MMD()(Cascade(APPNP())(encoder(x), ENDS), encoder(x))
    torch.testing.assert_close(
        low, MMD()(Cascade(APPNP())(encoder(x), ENDS), encoder(x)), rtol=0.1, atol=0
    )
    (slope,) = torch.autograd.grad(low, encoder.weight, create_graph=True)
    assert torch.autograd.grad(slope.square().sum(), encoder.weight)[0].abs().sum() > 0


@pytest.mark.parametrize(
    "wrong", [lambda x, g: x + 0, lambda x, g: 0.1 * x, lambda x, g: -0.5 * (g.adjacency @ x)]
)
def test_the_kit_refuses_a_forward_that_does_not_descend(wrong):
    backbone = type("Wrong", (APPNP,), {"forward": lambda self, x, graph: wrong(x, graph)})
    with pytest.raises(AssertionError, match="does not descend"):
        check_backbone(BackboneSpec("wrong", backbone))


@pytest.mark.parametrize(("name", "kind"), [("mmd", MMD), ("adversarial", Adversarial)])
def test_the_kit_refuses_a_negated_loss(name, kind):
    def reversed_slope(h):
        return 2 * h.detach() - h

    def forward(self, source, target, context):
        if kind is MMD:
            return -kind.forward(self, source, target, context)
        return kind.forward(self, reversed_slope(source), reversed_slope(target), context)

    wrong = type("Wrong", (kind,), {"forward": forward})
    spec = AlignmentSpec("wrong", wrong, params=make_registry().get("alignment", name).params)
    with pytest.raises(AssertionError, match=r"rises as the domains meet|drives the domains apart"):
        check_alignment(spec)


def test_attention_with_four_heads_passes_and_gets_no_cp():
    def attention(width):
        return FromPyG(pyg.GPSConv(width, pyg.GCNConv(width, width), heads=4))

    spec = BackboneSpec("gps", attention, unfolded=False)
    check_backbone(spec)
    with pytest.raises(ConfigError, match="not an unfolded model"):
        GraphAdapter(backbone="gps", transform="cascade", plugins=[spec]).recipe()


@pytest.mark.parametrize("edges", [ENDS, ONCE], ids=["undirected", "directed"])
def test_the_kernels_give_pygs_outputs_and_gradients_of_two_orders(edges):
    x, ours, peer = normal(6, 3).requires_grad_(), Cascade(APPNP(4, 0.2)), pyg.APPNP(4, 0.2)
    assert isinstance(listed.graph_of(x, edges, None), listed.FusedGraph)
    found, wanted = ours(x, edges), peer(peer(x, edges), edges)
    torch.testing.assert_close(found, wanted)
    slopes = (torch.autograd.grad(h, x, normal(6, 3, seed=1)) for h in (found, wanted))
    torch.testing.assert_close(*slopes)
    assert torch.autograd.gradgradcheck(lambda x: ours(x, edges), x)


def test_operators_are_reused_only_while_the_edges_are_unchanged():
    x, edges, weights = normal(6, 3), ENDS.clone(), WEIGHTS.clone()
    assert listed.graph_of(x, edges, weights) is listed.graph_of(x, edges, weights)
    for change in (lambda: edges.numpy().put(0, 5), lambda: weights.data[1:3].mul_(4)):
        change()  # neither of which torch counts as a new version
        wanted = pyg.APPNP(3, 0.1)(x, edges, weights)
        torch.testing.assert_close(APPNP(3, 0.1)(x, edges, weights), wanted)


def test_adj_t_is_the_transposed_list():
    x = normal(6, 3)
    adj_t = torch.sparse_coo_tensor(ONCE.flip(0), WEIGHTS[:5], (6, 6)).to_sparse_csr()
    torch.testing.assert_close(APPNP(3)(x, adj_t), pyg.APPNP(3, 0.1)(x, ONCE, WEIGHTS[:5]))


def test_a_wrapped_layers_cache_does_not_give_the_target_the_sources_edges():
    x, layer, plain = normal(6, 3), Cascade(pyg.APPNP(2, 0.1, cached=True)), pyg.APPNP(2, 0.1)
    layer(x, ENDS)
    torch.testing.assert_close(layer(x, ONCE), plain(plain(x, ONCE), ONCE))


def test_reset_parameters_restores_learnt_weights():
    layer = Cascade(GPRGNN(3))
    (weights,) = layer.parameters()
    start = weights.detach().clone()
    weights.data.add_(1)
    layer.reset_parameters()
    torch.testing.assert_close(weights.detach(), start)


def test_it_compiles_whole():
    x, layer = normal(6, 3), Cascade(APPNP(3))
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(x, ENDS), layer(x, ENDS))
