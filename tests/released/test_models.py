"""The models, pickles and checkpoints that record.py wrote at each release open whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import scenes

from cp_plugins import Graph, GraphAdapter, InputError, migrations, storage
from cp_plugins.ensemble.estimate import FEWEST_HELD
from cp_plugins.migrations import pickles

HERE = Path(__file__).parent


def recorded(pattern):
    paths = sorted(HERE.glob(f"*/{pattern}"))
    assert paths
    return [pytest.param(path, id=path.relative_to(HERE).as_posix()) for path in paths]


def check_plugin_model(model, release, name):
    graph = Graph(*np.load(release / "graph.npz").values())
    expected = np.load(release / "probabilities.npz")[name]
    np.testing.assert_allclose(model.predict_proba(graph), expected, atol=1e-4)
    assert model.predict(graph).tolist() == (2 * expected.argmax(1) + 1).tolist()


def held_labels(state):
    return state.truth if hasattr(state, "truth") else state.labels


def check_scene(model, release, name):
    expected = np.load(release / "scenes.npz")
    estimates = json.loads((release / "estimates.json").read_bytes())
    for number, graph in enumerate(scenes.graphs_of(release, scenes.FITS[name][0])):
        key = f"{name} {number}"
        np.testing.assert_allclose(model.predict_proba(graph), expected[key], atol=2e-3)
        estimate = model.assess(graph)["estimate"]
        loose = name == "auto-graph"  # so few graphs that its optimum moves with the processor
        margins = {"accuracy": 0.2, "mae": 2e-3, "shares": 0.02 if loose else 2e-3}
        reference = model.reference()
        if reference and len(held_labels(reference.state)) < FEWEST_HELD:
            assert estimate.get("accuracy") is estimate.get("mae") is None
            del margins["accuracy"], margins["mae"]
        if model.one_graph_:  # its shares now move only as far as it has shown skill
            del margins["shares"]
        for part in margins.keys() & estimates[key].keys():
            assert estimate[part] == pytest.approx(estimates[key][part], abs=margins[part])


@pytest.mark.parametrize("path", recorded("models/*.pt"))
def test_a_model_of_each_plugin_predicts_as_it_did(path):
    check_plugin_model(GraphAdapter.load(path, "cpu"), path.parents[1], path.stem)


@pytest.mark.parametrize("path", recorded("scenes/*.pt"))
def test_a_model_predicts_and_estimates_as_it_did_also_when_saved_again(path, tmp_path):
    model = GraphAdapter.load(path, "cpu")
    model.save(tmp_path / "again.pt")
    for own in (model, GraphAdapter.load(tmp_path / "again.pt", "cpu")):
        check_scene(own, path.parents[1], path.stem)


@pytest.mark.slow
def test_earlier_pickles_become_models_that_predict_as_they_did(root, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_BUILD_ISOLATION", "0")  # which pip reads as: use this setuptools
    copies = {
        path: Path(shutil.copy(path, tmp_path / f"{number}.pickle"))
        for number, path in enumerate(sorted(HERE.glob("*/*/*.pickle")))
    }
    assert {path.parts[-3] for path in copies} == {"f6400e1", "1b45a7a", "0dd0d3b"}
    arguments = [*map(str, copies.values()), "--clone", str(root)]
    pickles.main(arguments)
    for path, copy in copies.items():
        check = check_scene if path.parent.name == "scenes" else check_plugin_model
        check(GraphAdapter.load(copy.with_suffix(".pt"), "cpu"), path.parents[1], path.stem)
    with pytest.raises(SystemExit):  # the models exist now
        pickles.main(arguments)


def test_an_earlier_pickle_names_the_way_out():
    with pytest.raises(InputError, match=r"migrations\.pickles"):
        GraphAdapter().__setstate__({"method": "plain", "model_": None})


def test_a_pickle_names_no_class_but_the_public_one(tmp_path):
    model = GraphAdapter.load(HERE / "0dd0d3b" / "scenes" / "auto-candidate.pt", "cpu")
    (tmp_path / "m.pickle").write_bytes(pickle.dumps(model))
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    with (tmp_path / "m.pickle").open("rb") as file:
        check_scene(Watching(file).load(), HERE / "0dd0d3b", "auto-candidate")
    assert {name for name in named if not name.startswith("numpy")} == {"cp_plugins.GraphAdapter"}


@pytest.mark.parametrize("path", recorded("*.checkpoint"))
def test_a_checkpoint_resumes(path, tmp_path):
    copy, seen = shutil.copy(path, tmp_path), []
    model = scenes.batched(
        path.parent, path.stem, copy, [lambda epoch: seen.append(epoch.number)], defaults="paper"
    )
    assert seen[0] == scenes.KILLED_AT + 1
    epochs = scenes.SMALL["epochs"]
    for term, values in json.loads(path.with_name("losses.json").read_bytes())[path.stem].items():
        assert model.history_.losses[term][:epochs] == pytest.approx(values[:epochs], abs=1e-3)


def test_each_version_of_a_migrated_format_has_its_step():
    for kind, steps in migrations.STEPS.items():
        assert len(steps) == storage.VERSIONS[kind] - 1, kind
