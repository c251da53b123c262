"""Estimates, drift checks, known labels, sets and explanations, from Python."""

import pickle
import re

import numpy as np
import pytest
import torch
from fits import METHODS, TINY, tiny
from scipy.special import softmax

from cp_plugins import ConfigError, DivergedError, GraphAdapter, InputError, LabelledGraph
from cp_plugins.analysis.drift import LEVELS, in_other_units
from cp_plugins.analysis.sets import conformal
from cp_plugins.backbones.appnp import pagerank_weights
from cp_plugins.graph.synthetic import generate


def world(seed, **options):
    return generate(
        **{"nodes": 400, "features": 6, "classes": 3, "homophily": 0.6, "signal": 2.5, "seed": seed}
        | options
    )


@pytest.fixture(scope="module", params=["auto", "gcn"])
def model(request):
    return GraphAdapter(request.param, params={"epochs": 30, "hidden": 16}).fit(world(0), world(1))


def test_the_interval_holds_the_truth_and_widens_with_the_shift(model):
    like, weak = world(2), world(2, signal=0.7, shift=1.0)
    near, far = (model.assess(graph) for graph in (like, weak))
    assert near["estimate"]["low"] < 100 * model.score(like) < near["estimate"]["high"]
    assert near["warnings"] == []
    assert far["estimate"]["accuracy"] < near["estimate"]["accuracy"] - 10
    widths = [found["estimate"]["high"] - found["estimate"]["low"] for found in (near, far)]
    assert widths[1] > 1.5 * widths[0]


def changed(change):
    graph = world(2).graph
    x = graph.matrix.copy()
    change(x)
    return graph.with_features(x)


@pytest.mark.parametrize(
    ("graph", "warning"),
    [
        (changed(lambda x: np.multiply(x[:, 2], 100, out=x[:, 2])), "feature 2: .*other units"),
        (changed(lambda x: x[:, 4].fill(0)), "feature 4: .*blank"),
        (changed(lambda x: np.add(x[:80], 6, out=x[:80])), "may be a new class"),
        (world(2, degree=0), "has no edges"),
        (world(2, degree=40), "far more edges"),
        (world(2, degree=1), "far fewer edges"),
    ],
)
def test_each_drift_is_named(model, graph, warning):
    assert re.search(warning, model.assess(graph)["warnings"][0])


def test_a_saved_or_pickled_model_assesses_alike_and_holds_no_graph(model, tmp_path):
    model.save(tmp_path / "m.pt")
    for other in (GraphAdapter.load(tmp_path / "m.pt"), pickle.loads(pickle.dumps(model))):
        assert other.assess(world(2)) == model.assess(world(2))
    assert b"cp_plugins.graph.graph" not in pickle.dumps(model)


def test_output_that_is_not_finite_is_refused(pair):
    huge = pair[1].graph.with_features(np.full((240, 16), 3e38))
    with pytest.raises(DivergedError, match="not finite"):
        tiny("plain", defaults="paper").fit(*pair).predict(huge)


def test_text_labels_and_score(pair, tmp_path):
    names = np.array(["ant", "bee", "cat"])
    source, target = (side.to_pyg() for side in pair)
    source.y, target.y = [None, "", np.nan, *names[pair[0].y[3:]]], names[pair[1].y]
    model = tiny("plain").fit(source, target)
    numbered = tiny("plain").fit(
        LabelledGraph(pair[0].graph, np.r_[[-1] * 3, pair[0].y[3:]]), target
    )
    model.save(tmp_path / "m.pt")
    labels = GraphAdapter.load(tmp_path / "m.pt").predict(target)
    assert labels.tolist() == names[numbered.predict(target)].tolist()
    assert model.score(target) == (labels == target.y).mean() == numbered.score(pair[1])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_on_known_labels_and_never_contradicts_them(method, tmp_path):
    source, target = TINY
    known = {k: 1 - int(target.y[k]) for k in range(6)} | {7: 5}
    model = tiny(method).fit(source, target, known=known)
    model.save(tmp_path / "m.pt")
    loaded = GraphAdapter.load(tmp_path / "m.pt")
    labels = loaded.predict(target)
    assert labels[list(known)].tolist() == list(known.values())
    assert loaded.n_known_ == loaded.assess(target)["known"] == 7
    assert loaded.score(target) == np.delete(labels == target.y, list(known)).mean()
    assert not set(loaded.ask(target, 9)) & set(known)
    other = tiny(method).fit(source, target, known=known | {0: 5})
    assert not np.allclose(model.predict_proba(source), other.predict_proba(source))


@pytest.mark.parametrize("method", ["auto", "cp-plus"])
def test_known_labels_teach_a_new_class(method):
    source, target = world(0, signal=4, prior=(0.5, 0.5, 0)), world(1, signal=4)
    model = GraphAdapter(method).fit(source, target, known=dict(enumerate(target.y[:40])))
    assert (model.predict(target)[40:] == 2)[target.y[40:] == 2].mean() > 0.8
    assert model.score(target) > 0.85


@pytest.mark.parametrize("known", [{99: 0}, {-1: 0}, {0: "cat"}, [0, 1], {0: 0.5}])
def test_wrong_known_labels_are_refused(known):
    with pytest.raises(InputError, match="known"):
        tiny("plain").fit(*TINY, known=known)


def test_asked_nodes_are_distinct_and_doubtful(model):
    target = world(1)
    asked, right = model.ask(target, 40), model.predict(target) == target.y
    assert len(set(asked)) == 40
    sure = model.predict_proba(target).max(1)
    assert sure[asked].max() < np.median(sure) and right[asked].mean() < right.mean()
    with pytest.raises(ConfigError, match="count must be at most 400"):
        model.ask(target, 401)


def test_conformal_sets_by_hand_and_their_coverage():
    calibration = np.column_stack([np.arange(1, 10) / 10, 1 - np.arange(1, 10) / 10])
    p = np.array([[0.2, 0.8], [0.19, 0.81]])
    assert conformal(p, calibration, np.zeros(9, int), 0.8, True).tolist() == [[1, 1], [0, 1]]
    assert "too few" in conformal(p, calibration, np.zeros(9, int), 0.95, True).note
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20000, 4))
    y, p = (logits + rng.gumbel(size=logits.shape)).argmax(1), softmax(5 * logits, axis=1)
    sets = conformal(p[2000:], p[:2000], y[:2000], 0.9, True)
    assert sets[np.arange(18000), y[2000:]].mean() == pytest.approx(0.9, abs=0.015)


def test_sets_say_which_case_holds(model):
    target = world(1)
    plain, drawn = (
        model.predict_sets(target),
        model.predict_sets(target, 0.9, dict(enumerate(target.y[:200]))),
    )
    assert (plain.guaranteed, drawn.guaranteed) == (False, True)
    assert "not guaranteed" in plain.note
    p = model.predict_proba(target)[:200]
    true = p[np.arange(200), target.y[:200]]
    expected = (true >= np.sort(true)[19]) | (true == p.max(1))  # 181 = ⌈201 × 0.9⌉ are kept
    assert np.array_equal(drawn[np.arange(200), target.y[:200]], expected)
    with pytest.raises(InputError, match="among the known"):
        model.with_known(target, {3: 0}).predict_sets(target, 0.9, {3: 0})


def test_neighbours_shares_are_the_terms_of_the_dense_formula(pair):
    model, graph = tiny("plain", steps=3, defaults="paper").fit(*pair), pair[1].graph
    found, network = model.explain(graph, 5), model.model_
    a = graph.adjacency.to_scipy().toarray()
    once = sum(w * np.linalg.matrix_power(a, k) for k, w in enumerate(pagerank_weights(0.1, 3)))
    with torch.no_grad():
        votes = (network.encode(graph) @ network.head.weight).numpy()
    assert found.exact
    lead = votes[:, found.label] - votes[:, found.rival]
    np.testing.assert_allclose(found.nodes, (once @ once)[5] * lead, atol=1e-5)
    bias = network.head.bias.tolist()
    assert found.bias == pytest.approx(bias[found.label] - bias[found.rival], abs=1e-5)


@pytest.mark.parametrize("method", ["plain", "cp-plus", "gcn", "logistic"])
def test_a_features_part_is_the_slope_of_scaling_it(method, pair):
    model, graph = tiny(method, defaults="paper").fit(*pair), pair[1].graph
    found = model.explain(graph, 5)

    def lead(factor):
        x = graph.matrix.copy()
        centre = model.encoding_.state.centre[3] if method == "logistic" else 0
        x[:, 3] = centre + factor * (x[:, 3] - centre)
        logits = model.decision_function(graph.with_features(x))[5]
        return logits[found.label] - logits[found.rival]

    slope = (lead(1.002) - lead(0.998)) / 0.004
    assert found.own[3] + found.around[3] == pytest.approx(slope, rel=0.05, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_explained_or_says_why_not(method):
    model = tiny(method).fit(*TINY)
    if method in ("deepwalk", "node2vec", "lightgbm", "label-propagation"):
        with pytest.raises(ConfigError, match="cannot be explained"):
            model.explain(TINY[1], 0)
    else:
        found = model.explain(TINY[1], 0)
        assert found.label == model.predict(TINY[1])[0]
        assert np.abs(found.own).sum() + np.abs(found.around).sum() > 0


def test_a_common_value_or_a_flag_is_not_a_change_of_units():
    even = np.linspace(0, 100, 500)
    crowded = np.where(np.arange(500) % 3, 50, even)
    for source, values in ((even, crowded), (np.zeros(500), np.ones(500))):
        assert not in_other_units(np.quantile(source, LEVELS), values)
    assert in_other_units(np.quantile(even, LEVELS), 50 + even / 100)
