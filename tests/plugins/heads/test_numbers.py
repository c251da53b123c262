"""The label type number."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from cp_plugins import GraphAdapter, LabelledGraph
from cp_plugins.ensemble.blend import Solver
from cp_plugins.ensemble.scales import Values
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph.split import Split
from cp_plugins.graph.synthetic import generate
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.migrations.labels import as_values, as_whole_numbers

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"epochs": 6}


def numbered(seed, nodes=400, offset=0.0):
    graph = generate(nodes, 3, 2, seed=seed).graph
    noise = np.random.default_rng(seed).normal(size=nodes)
    return LabelledGraph(graph, 5 * graph.matrix[:, 0] - 20 + noise + offset)


@pytest.fixture(scope="module")
def fitted():
    return GraphAdapter("auto", head="number", params=QUICK).fit(numbered(0), numbered(1).graph)


@given(st.lists(st.floats(allow_infinity=False, allow_subnormal=False), min_size=1))
def test_a_number_as_earlier_releases_stored_it(values):
    codes = as_whole_numbers(np.array(values))
    assert ((codes >= 0) == ~np.isnan(values)).all()
    np.testing.assert_allclose(as_values(codes), values, rtol=1e-15)


@pytest.mark.parametrize("values", [np.linspace(-9, 3, 50), np.geomspace(1, 1e9, 50)])
def test_the_standard_scale_and_the_loss(values):
    head = Numbers()
    head.fit(None, values, None)
    z = head.standardised(values)
    assert (z.mean(), z.std(), np.abs(z).max() < 2) == (pytest.approx(0), pytest.approx(1), True)
    np.testing.assert_allclose(head.outputs(z), values, atol=1e-9)
    labels = torch.as_tensor(np.append(values, np.nan))
    logits = torch.as_tensor(np.append(z + 2, 99))[:, None]
    assert head.loss(logits, labels).item() == pytest.approx(2 - 0.25)
    assert np.bincount(head.coarse(labels) + 1).tolist() == [1, 17, 16, 17]


def test_weights_have_the_least_absolute_error():
    rng = np.random.default_rng(0)
    members = rng.normal(size=(3, 3000, 1))
    y = members[..., 0].T @ [0.7, 0.3, 0] + (np.arange(3000) < 100) * 1e2
    weights, _ = Solver(Values(), y, np.ones(3000), np.ones(1))(members, [1 / 3] * 3, 0.02)
    np.testing.assert_allclose(weights, [0.7, 0.3, 0], atol=0.03)


def test_predictions_intervals_and_the_estimate_on_a_like_graph(fitted):
    target = numbered(1)
    error = np.abs(fitted.predict(target) - target.y).mean()
    assert error < 1  # the noise alone has 0.8
    assert fitted.score(target) > 0.9
    low, high = fitted.predict_interval(target).T
    assert 0.83 < np.mean((low <= target.y) & (target.y <= high)) < 0.97
    estimate = fitted.assess(target)["estimate"]
    assert estimate["low"] < error < estimate["high"] < estimate["constant_mae"]


def test_calibration_covers_a_shifted_target_and_known_labels_correct_it(fitted):
    target = numbered(1, offset=6)
    drawn = dict(enumerate(target.y[:200]))
    intervals = fitted.predict_interval(target, 0.9, drawn)
    low, high = intervals[200:].T
    assert intervals.guaranteed
    assert 0.83 < np.mean((low <= target.y[200:]) & (target.y[200:] <= high)) < 0.97
    corrected = fitted.with_known(target, drawn).predict(target)
    np.testing.assert_allclose(corrected[:200], target.y[:200], rtol=1e-14)
    assert np.abs(corrected - target.y)[200:].mean() < 1.1


def test_an_explanation_adds_up_and_names_the_feature(fitted):
    graph = numbered(1).graph
    found = fitted.explain(graph, int(graph.matrix[:, 0].argmax()))
    assert found.label - found.rival == pytest.approx(found.nodes.sum() + found.bias)
    assert found.own.argmax() == 0


def test_a_saved_model_keeps_its_known_labels_and_intervals(fitted, tmp_path):
    target = numbered(1, offset=6)
    model = fitted.with_known(target, dict(enumerate(target.y[:30])))
    model.save(tmp_path / "model.pt")
    loaded = GraphAdapter.load(tmp_path / "model.pt")
    np.testing.assert_allclose(loaded.predict_interval(target), model.predict_interval(target))


def test_residuals_spread_on_one_graph_and_the_targets_labels_play_no_part():
    data = generate(400, 2, 4, degree=10, homophily=0.98, signal=0)
    y, late = -10.0 * data.y, np.arange(400) >= 300
    first, second = (
        GraphAdapter("auto", head="number", params=QUICK)
        .fit(LabelledGraph(data.graph, own), Split(late))
        .predict(data.graph)
        for own in (y, np.where(late, 1e6, y))
    )
    np.testing.assert_array_equal(first, second)
    assert np.abs(first - y)[late].mean() < 2  # a constant has 10


@pytest.mark.parametrize("backbone", ["appnp", "gprgnn", "elastic"])
def test_any_backbone_learns_with_cp_and_a_loss(backbone):
    data = generate(200, 4, 2, homophily=0.95, signal=3)
    source = LabelledGraph(data.graph, 100.0 - 30 * data.y)
    params = {"epochs": 40, "hidden": 16, "lr": 0.02, "xi": 0.01}
    model = GraphAdapter(
        "plain", backbone, align="coral", head="number", params=params, select="iwv"
    )
    assert model.fit(source, data.graph).score(source) > 0.6


def test_edges_and_graphs_take_numbers():
    torch.manual_seed(0)
    ends = torch.randint(60, (2, 300))
    size = torch.randn(300, 1)
    edges = Data(
        x=torch.randn(60, 2), edge_index=ends, edge_attr=size, edge_label=3 * size[:, 0] - 5
    )
    model = GraphAdapter("auto", head="edge-number", params=QUICK)
    assert model.fit(edges, Split(np.arange(240, 300))).score(edges) > 0.9
    path = torch.tensor([[0, 1], [1, 2]])
    graphs = [Data(x=x, edge_index=path, y=x.mean() - 2) for x in torch.randn(120, 3, 1)]
    model = GraphAdapter("auto", head="graph-number", params=QUICK)
    assert model.fit(graphs[:90], graphs[90:]).score(graphs[90:]) > 0.8


@pytest.mark.parametrize(
    ("choices", "name"),
    [
        ({"select": "infomax"}, "rule infomax"),
        ({"align": "cmmd"}, "loss cmmd"),
        ({"method": "dgsda"}, "dgsda cannot"),
        ({"method": "trees"}, "trees cannot"),
        ({"method": "auto", "params": {"candidates": "logistic"}}, "candidate logistic"),
    ],
)
def test_what_needs_classes_is_refused_by_name(choices, name):
    with pytest.raises(ConfigError, match=name):
        GraphAdapter(head="number", **choices).recipe()


@pytest.mark.parametrize(
    ("y", "cause"), [(1.0, "must differ"), (np.inf, "infinite"), ("a", "text")]
)
def test_labels_that_cannot_be_learnt_are_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        GraphAdapter(head="number").fit(LabelledGraph(numbered(0).graph, np.full(400, y)))
