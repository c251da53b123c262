"""The backbone for several relations, and graphs with several kinds of node."""

import numpy as np
import pytest
import torch
from helpers import normal
from torch_geometric.data import HeteroData

from cp_plugins import Graph, GraphAdapter
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.backbones.relational import Relational
from cp_plugins.errors import ConfigError
from cp_plugins.graph.relations import Relations, arcs_between
from cp_plugins.graph.split import Split

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")


def related(causal=False):
    ends = np.random.default_rng(0).integers(12, size=(2, 2, 20))
    ends = -np.sort(-ends, axis=1) if causal else ends
    graph = Graph(np.ones((12, 1)), None if causal else np.hstack(ends))
    arcs = {name: arcs_between(*own, 12) for name, own in zip("ab", ends, strict=True)}
    graph.relations = Relations(arcs, causal)
    return graph.to("cpu", torch.float64)


def test_it_reaches_the_minimum_of_its_energy_written_densely():
    graph, x = related(), normal(12, 3)
    backbone = Relational(steps=400, alpha=0.3).double()
    backbone.log_weights.data[:4] = normal(4)
    weights = backbone.log_weights.detach().exp().numpy() * 0.7 / 4
    arcs = [own.toarray().astype(float) for own in graph.relations.arcs.values()]
    system = 0.3 * np.eye(12)
    for weight, a in zip(weights, [*arcs, *(a.T for a in arcs)], strict=False):
        means = a / a.sum(1, keepdims=True).clip(1)
        both = (means + means.T) / 2
        system += weight * (np.diag(both.sum(1)) - both)
    best = np.linalg.solve(system, 0.3 * x.numpy())
    h = backbone(x, graph).detach()
    np.testing.assert_allclose(h, best, atol=1e-6)
    least = np.trace(best.T @ system @ best) - 0.6 * np.sum(best * x.numpy()) + 0.3 * (x**2).sum()
    assert backbone.energy(h, x, graph).item() == pytest.approx(least.item())


def test_gradients_reach_the_relations_weights():
    graph, x, backbone = related(), normal(12, 2), Relational().double()

    def smoothed(weights):
        return torch.func.functional_call(backbone, {"log_weights": weights}, (x, graph))

    assert torch.autograd.gradcheck(smoothed, normal(64).requires_grad_())


@pytest.mark.parametrize("backbone", [Relational().double(), APPNP()])
def test_causal_relations_carry_nothing_to_earlier_nodes(backbone):
    graph, x = related(causal=True), normal(12, 2)
    changed = x + (torch.arange(12) == 4)[:, None]
    moved = (Cascade(backbone)(changed, graph) - Cascade(backbone)(x, graph)).abs().sum(1) > 0
    assert not moved[:4].any()
    assert moved[5:].any()


def shop(seed):
    """A user buys only the items of their class, and views any."""
    torch.manual_seed(seed)
    data = HeteroData()
    data["item"].x = 3.0 * (torch.arange(20) % 2)[:, None]
    data["user"].num_nodes = 150
    data["user"].y = y = torch.randint(2, (150,))
    users = torch.arange(150)
    data["user", "buys", "item"].edge_index = torch.stack(
        [users, 2 * torch.randint(10, (150,)) + y]
    )
    data["user", "views", "item"].edge_index = torch.stack([users, torch.randint(20, (150,))])
    return data


def test_hetero_data_is_labelled_by_the_relation_that_matters(tmp_path):
    params = {"epochs": 60, "lr": 0.02, "hidden": 8, "burn_in": 1.0, "defaults": "paper"}
    model = GraphAdapter("plain", "relational", 0, "none", params).fit(shop(0), shop(1))
    used = model.history_.effective
    assert used["weight of user buys item"] > 3 * used["weight of user views item"]
    model.save(tmp_path / "model.pt")
    target = shop(1)
    truth = target["user"].pop("y").numpy()
    assert GraphAdapter.load(tmp_path / "model.pt").predict(target).tolist() == truth.tolist()


def test_auto_splits_the_labelled_kind_alone():
    data = shop(0)
    model = GraphAdapter("auto", "relational", params={"epochs": 40})
    model.fit(data, Split(np.arange(150) >= 110))
    assert model.score(data) > 0.9
    assert model.predict_sets(data).shape == (150, 2)
    assert set(model.ask(data, 40)) == set(range(110, 150))
    with pytest.raises(ConfigError, match="one graph and a Split"):
        GraphAdapter("auto").fit(data, shop(1))
