import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from cp_plugins import ConfigError, DivergedError, GraphAdapter, InputError, TooLargeError
from cp_plugins.graph.labels import hold_out
from cp_plugins.graph.synthetic import generate, shifted_pair

BACKBONES = ["appnp", "gprgnn", "elastic"]


@pytest.fixture
def data(pair):
    return [side.to_pyg() for side in pair]


def quick(params=None, **choices):
    return GraphAdapter(
        params={"epochs": 12, "hidden": 16, **(params or {})}, **{"device": "cpu", **choices}
    )


def changed(graph, **fields):
    return Data(**{**graph.to_dict(), **fields})


def test_alignment_undoes_the_synthetic_shift():
    source, target = shifted_pair(600)
    scores = [
        (GraphAdapter(align=align).fit(source, target).predict(target) == target.y).mean()
        for align in ("none", "mmd")
    ]
    assert scores[1] > 0.85
    assert scores[1] > scores[0] + 0.1


@pytest.mark.parametrize("backbone", BACKBONES)
def test_target_labels_change_nothing_and_a_seed_repeats(data, backbone):
    source, target = data
    expected = quick(backbone=backbone).fit(source, target).predict_proba(target)
    for y in (target.y.flip(0), None, "never read"):
        again = quick(backbone=backbone).fit(source, changed(target, y=y)).predict_proba(target)
        np.testing.assert_array_equal(again, expected)
    other = quick(backbone=backbone, seed=1).fit(source, target).predict_proba(target)
    assert not np.array_equal(other, expected)


def test_validation_labels_are_not_trained_on(data):
    seen = []

    def spy(method, step):
        seen.append(step.labels)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cp_plugins.methods.plain.Plain.prepare", spy)
        quick().fit(*data)
    held = hold_out(data[0].y.numpy(), 0.2, 0)
    assert abs(len(held) - 40) <= 1
    np.testing.assert_array_equal(np.flatnonzero(seen[0] < 0), held)


def test_the_kept_epoch_is_the_best_one_after_the_warm_up(data):
    logits = {}

    def watch(epoch):
        if epoch.evidence:
            logits[epoch.number] = epoch.evidence.logits("target")

    model = quick({"epochs": 30, "warmup": 8, "eval_every": 2, "lr": 0.3, "defaults": "paper"}).fit(
        *data, [watch]
    )
    history = model.history_
    assert history.candidates == list(range(8, 31, 2))
    assert history.best_epoch == max(zip(history.scores, history.candidates, strict=True))[1] < 30
    np.testing.assert_array_equal(model.decision_function(data[1]), logits[history.best_epoch])


def test_the_oracle_is_marked_and_needs_labels(data, tmp_path):
    model = quick(select="oracle").fit(*data)
    accuracy = (model.predict(data[1]) == data[1].y.numpy()).mean()
    assert model.history_.best_score == pytest.approx(accuracy)
    model.save(tmp_path / "m.pt")
    assert GraphAdapter.load(tmp_path / "m.pt").oracle_
    with pytest.raises(InputError, match=r"oracle.*no labels"):
        quick(select="oracle").fit(data[0], changed(data[1], y=None))


def test_it_follows_scikit_learn(data):
    model = quick(backbone="elastic", cascade=2, align="mmd,coral")
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(data[1])
    state = torch.get_rng_state()
    assert model.fit(*data) is model
    assert torch.equal(state, torch.get_rng_state())
    assert set(model.history_.losses) == {"classification", "mmd", "coral"}
    copied = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copied.predict(data[1]), model.predict(data[1]))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_it_predicts_on_the_graph_that_it_is_given(data, backbone):
    model = quick({"epochs": 80, "lr": 0.03}, backbone=backbone).fit(
        data[0]
    )  # domain generalisation
    unseen = generate(90, 16, 3, homophily=0.9, seed=5).to_pyg()
    assert (model.predict(unseen) == unseen.y.numpy()).mean() > 0.8
    order = torch.randperm(90)
    shuffled = Data(x=unseen.x[order], edge_index=order.argsort()[unseen.edge_index])
    np.testing.assert_allclose(
        model.predict_proba(shuffled), model.predict_proba(unseen)[order], atol=1e-5
    )
    by_embedding = model.model_.head(torch.from_numpy(model.embed(unseen))).detach()
    np.testing.assert_allclose(by_embedding, model.decision_function(unseen), atol=1e-4)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_awkward_graphs_work(data, backbone):
    source, target = data
    y = source.y.clone()
    y[y == 1], y[:20] = -1, -1  # a class is missing, and some nodes are unlabelled
    source = changed(source, y=y, edge_index=source.edge_index[:, :40])  # most are isolated
    target = changed(target, edge_index=torch.empty(2, 0, dtype=torch.long))
    model = quick(backbone=backbone).fit(source, target)
    probabilities = model.predict_proba(target)
    assert probabilities.shape == (240, 2)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)
    assert set(model.predict(target)) <= set(model.classes_) == {0, 2}


def test_the_form_of_the_input_does_not_matter(data):
    source, target = (changed(d, x=d.x * (d.x > 1.8)) for d in data)
    expected = quick().fit(source, target).predict_proba(target)
    once = source.edge_index[:, source.edge_index[0] < source.edge_index[1]]
    edges = torch.cat([once, once[:, :9], torch.tensor([[3], [3]])], dim=1)
    other = changed(
        source, x=source.x.double().to_sparse(), edge_index=edges, y=source.y[:, None].float()
    )
    np.testing.assert_array_equal(quick().fit(other, target).predict_proba(target), expected)


@pytest.mark.parametrize(
    ("side", "change", "message"),
    [
        (
            0,
            lambda d: {"x": d.x.index_fill(0, torch.tensor([7]), torch.nan)},
            "source.*NaN.*node 7",
        ),
        (1, lambda d: {"x": d.x / 0}, "target.*infinite"),
        (1, lambda d: {"x": d.x[:, :5]}, "widths differ.* 5 .* 16"),
        (1, lambda d: {"edge_index": torch.tensor([[0], [240]])}, "target.*out of range.*240"),
        (0, lambda d: {"edge_index": torch.tensor([[-1], [2]])}, "out of range"),
        (0, lambda d: {"edge_weight": -torch.ones(d.num_edges)}, "not negative"),
        (0, lambda d: {"y": None}, "no labels"),
        (0, lambda d: {"y": d.y * 0}, "two classes"),
        (0, lambda d: {"y": d.y[:5]}, "one label for each"),
        (0, lambda d: {"y": d.y / 2}, "whole class numbers"),
    ],
)
def test_bad_graphs_are_refused_by_name(data, side, change, message):
    data[side] = changed(data[side], **change(data[side]))
    with pytest.raises(InputError, match=message):
        quick().fit(*data)


def test_divergence_is_an_error(data):
    with pytest.raises(DivergedError, match="Lower lr"):
        quick({"lr": 1e30}).fit(*data)


def test_a_job_that_cannot_fit_is_refused_before_it_allocates(data):
    with pytest.raises(TooLargeError, match=r"needs about [\d.]+ GB.*Lower hidden"):
        quick({"hidden": 10**10}, align="adversarial").fit(*data)
    with pytest.raises(TooLargeError):
        quick({"memory_gb": 1e-5}).fit(*data)


def test_a_missing_device_is_named(data):
    with pytest.raises(ConfigError, match="cuda:99 is not available"):
        quick(device="cuda:99").fit(*data)


def test_a_saved_model_is_versioned_and_holds_no_graph_or_code(data, tmp_path):
    path, model = tmp_path / "m.pt", quick(backbone="gprgnn").fit(*data)
    model.save(path)
    loaded = GraphAdapter.load(path, "cpu")
    np.testing.assert_array_equal(loaded.predict_proba(data[1]), model.predict_proba(data[1]))
    assert loaded.history_ == model.history_
    content = torch.load(path, weights_only=True)
    # Only the held-out scores, of two models for three classes, their labels and the labelled rows'
    # hashes have more rows.
    large = {key: tuple(t.shape) for key, t in content["state"].items() if max((1, *t.shape)) > 25}
    assert all(key.startswith(("reference:", "trained:")) for key in large)
    assert set(large.values()) == {
        (2, 200, 3),
        (200,),
        (40, 3),
        (40,),
        (2 * 16 + 1, 16),
    }  # and regressions
    torch.save({**content, "format_version": 99}, path)
    with pytest.raises(InputError, match="version 99"):
        GraphAdapter.load(path)


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    torch.save({"format": "cpgda-model", "state": Trap()}, tmp_path / "m.pt")
    with pytest.raises(InputError, match="not a cpgda model"):
        GraphAdapter.load(tmp_path / "m.pt")
    assert not (tmp_path / "sprung").exists()
