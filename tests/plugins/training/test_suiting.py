import numpy as np
import pytest
import torch

from cp_plugins import APPNP, Cascade, GraphAdapter, Split
from cp_plugins.backbones.bands import Bands
from cp_plugins.backbones.twirls import TWIRLS
from cp_plugins.backbones.walked import read_out
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.synthetic import generate

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
DENSE = [generate(200, 8, 3, degree=40, homophily=0.35, signal=3.0, seed=seed) for seed in (0, 1)]


def chain(prior=(0.5, 0.5), nodes=400):
    """It mixes slowly, and its edges follow the classes."""
    y = (np.arange(nodes) >= prior[0] * nodes).astype(int)
    x = 2 * y[:, None] + np.random.default_rng(nodes).normal(size=(nodes, 4))
    return LabelledGraph(Graph(x, [np.arange(nodes - 1), np.arange(1, nodes)]), y)


def test_bands_minimise_the_objective_with_an_alpha_for_each_channel():
    graph = generate(30, 4, 2).graph.to("cpu", torch.float64)
    x = graph.place(graph.matrix)
    a = graph.adjacency @ torch.eye(30, dtype=torch.float64)
    found = Bands(APPNP(steps=300, alpha=0.2), own=1)(x, graph)
    for channel, alpha in enumerate([1, 0.2, 0.2, 0.2]):
        expected = torch.linalg.solve(torch.eye(30) - (1 - alpha) * a, alpha * x[:, channel])
        torch.testing.assert_close(found[:, channel], expected)


def test_the_head_commutes_with_bands():
    graph = generate(30, 4, 2).graph
    backbone, weight = Bands(Cascade(APPNP()), own=1), torch.randn(4, 3)
    found = read_out(backbone, lambda part: part.x, weight, graph)
    torch.testing.assert_close(found, backbone(graph.x, graph) @ weight)


def test_twirls_reaches_a_stationary_point_and_is_appnp_for_a_large_tau():
    graph = generate(30, 4, 2).graph.to("cpu", torch.float64)
    x, backbone = graph.place(graph.matrix), TWIRLS(steps=2000, lambda_smooth=2.0, tau=0.5)
    h = backbone(x, graph).requires_grad_()
    assert torch.autograd.grad(backbone.energy(h, x, graph), h)[0].abs().max() < 1e-6
    torch.testing.assert_close(TWIRLS(8, 9.0, 1e12)(x, graph), APPNP(8, 0.1)(x, graph))


def test_the_default_model_learns_a_dense_graph_and_the_papers_does_not():
    suited = GraphAdapter().fit(*DENSE)
    paper = GraphAdapter(params={"defaults": "paper"}).fit(*DENSE)
    assert suited.score(DENSE[1]) > 0.85 > 0.7 > paper.score(DENSE[1])
    assert suited.history_.effective["own_channels"] == suited.config_.params["own_channels"] == 0.5
    assert (paper.config_.cascade, paper.config_.params["steps"]) == (1, 8)


def test_what_is_stated_is_obeyed_and_a_stored_config_leaves_nothing_open():
    stated = {"steps": 5, "xi": 2.0, "own_channels": 0.25, "epochs": 2}
    model = GraphAdapter(cascade=2, params=stated).fit(*DENSE)
    assert model.config_.cascade == 2 and stated.items() <= model.config_.params.items()
    assert not GraphAdapter(**model.config_.to_dict()).recipe().open


def test_a_graph_like_the_papers_gets_its_settings_unless_the_balance_has_changed():
    def config(target, **params):
        return GraphAdapter(params={"epochs": 1, **params}).fit(chain(), target).config_

    alike, paper = config(chain(nodes=420)), config(chain(nodes=420), defaults="paper")
    assert alike.params == paper.params | {"defaults": "graph"} and alike.cascade == 1
    assert config(chain((0.92, 0.08), 420)).params["xi"] == 0.1


def test_known_labels_are_fixed_points_on_one_graph():
    data = generate(300, 4, 3, degree=12, homophily=0.95, signal=0.0)
    late = np.arange(300) >= 240
    model = GraphAdapter(params={"epochs": 5}).fit(data, Split(late))
    assert (model.predict(data) == data.y)[late].mean() > 0.85
