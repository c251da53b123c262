"""Several sources, and none."""

import numpy as np
import pytest
from fits import SOURCE_FREE, TINY, tiny

from cp_plugins import AdaptationWarning, ConfigError, Graph, GraphAdapter, LabelledGraph, testing
from cp_plugins.graph.synthetic import generate


def world(seed, nodes=240, **changes):
    return generate(nodes, 16, 3, **{"homophily": 0.9, "signal": 2, "seed": seed} | changes)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (np.random.default_rng(0).permutation, "hardly be learnt"),
        (lambda y: (y + 1) % 3, "contradicts"),
    ],
)
def test_a_misleading_source_changes_nothing(spoil, reason):
    first, second, third, target = map(world, range(4))
    without = tiny("plain").fit([first, second], target)
    with pytest.warns(AdaptationWarning, match=f"source 2 was left out.*{reason}"):
        model = tiny("plain").fit(
            [first, LabelledGraph(third.graph, spoil(third.y)), second], target
        )
    assert model.history_.source_weights[1] == 0
    assert sum(model.history_.source_weights) == pytest.approx(1)
    np.testing.assert_allclose(
        model.predict_proba(target), without.predict_proba(target), atol=0.02
    )


def test_each_source_brings_its_classes():
    first, second = world(0, prior=(0.5, 0.5, 0), signal=4), world(1, prior=(0, 0.5, 0.5), signal=4)
    target = world(2, signal=4)
    assert GraphAdapter("cp-plus").fit([first, second], target).score(target) > 0.85


@pytest.mark.parametrize("method", SOURCE_FREE)
def test_source_free_methods_conform_and_keep_known_labels(method):
    testing.check_method(method)
    source, target = TINY
    known = {k: 1 - int(target.y[k]) for k in range(4)}
    model = tiny(method).fit(source, target, known=known)
    assert model.predict(target)[:4].tolist() == list(known.values())


def test_adapting_mends_a_shift_and_leaves_the_model_as_it_was(tmp_path):
    target = world(1, 600, shift=3, degree=4)
    GraphAdapter("gcn").fit(world(0, 600, degree=4)).save(tmp_path / "m.pt")
    model = GraphAdapter.load(tmp_path / "m.pt")
    before = model.predict_proba(target)
    adapted = model.adapt(target.graph)
    assert adapted.score(target) > model.score(target) + 0.05
    np.testing.assert_array_equal(model.predict_proba(target), before)
    assert adapted.assess(target)["estimate"]["accuracy"] > 50


def test_adapting_leaves_a_heterophilous_graph_alone():
    target = world(1, homophily=0.1, signal=4)
    model = GraphAdapter("logistic", params={"neighbours": False}).fit(world(0, signal=4))
    with pytest.warns(AdaptationWarning, match="left as they are"):
        adapted = model.adapt(target)
    assert adapted.predict(target).tolist() == model.predict(target).tolist()


def test_labels_that_are_left_alone_keep_their_close_calls(tmp_path):
    source, target = (world(seed, homophily=0.1, signal=1) for seed in (0, 1))
    rare = LabelledGraph(source.graph, (source.labels == 0).astype(int))
    model = tiny("auto").fit(rare, target.graph)
    labels = model.predict(target.graph)
    assert (labels != model.predict_proba(target.graph).argmax(1)).any()
    with pytest.warns(AdaptationWarning, match="left as they are"):
        model.adapt(target.graph).save(tmp_path / "model.pt")
    assert GraphAdapter.load(tmp_path / "model.pt").predict(target.graph).tolist() == list(labels)


def test_released_models_adapt(root):
    folder = root / "tests" / "released" / "f6400e1"
    graph = Graph(*np.load(folder / "graph.npz").values())
    first, other = (GraphAdapter.load(folder / "models" / f"{n}.pt") for n in ("plain", "gcn"))
    adapted = first.adapt(graph, [other], known={0: 3}, params={"gate": 0, "epochs": 3})
    assert adapted.predict(graph)[0] == 3
    assert adapted.history_.source_weights == [0.5, 0.5]


@pytest.mark.parametrize(
    ("method", "reason"), [("graphcta", "method gcn"), ("plain", "needs a source")]
)
def test_what_cannot_adapt_a_model_says_so(method, reason):
    with pytest.raises(ConfigError, match=reason):
        tiny("plain").fit(TINY[0]).adapt(TINY[1], method=method)
