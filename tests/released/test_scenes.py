"""The models, checkpoints and result folder of commit 1b45a7a open whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scenes

from cp_benchmark import Labels
from cp_plugins import GraphAdapter

RELEASE = Path(__file__).with_name("1b45a7a")


@pytest.mark.parametrize("form", ["pt", "pickle"])
@pytest.mark.parametrize("name", scenes.FITS)
def test_a_model_predicts_and_estimates_as_it_did_and_can_be_saved_again(name, form, tmp_path):
    path = RELEASE / "scenes" / f"{name}.{form}"
    model = pickle.loads(path.read_bytes()) if form == "pickle" else GraphAdapter.load(path, "cpu")
    model.save(tmp_path / "again.pt")
    again = GraphAdapter.load(tmp_path / "again.pt", "cpu")
    expected = np.load(RELEASE / "scenes.npz")
    estimates = json.loads((RELEASE / "estimates.json").read_bytes())
    for number, graph in enumerate(scenes.graphs_of(RELEASE, scenes.FITS[name][0])):
        found, key = model.predict_proba(graph), f"{name} {number}"
        np.testing.assert_allclose(found, expected[key], atol=2e-3)
        np.testing.assert_allclose(again.predict_proba(graph), found, atol=1e-6)
        estimate = model.assess(graph)["estimate"]
        assert estimate["accuracy"] == pytest.approx(estimates[key]["accuracy"], abs=0.2)
        loose = name == "auto-graph"  # so few graphs that its optimum moves with the processor
        expected_shares = pytest.approx(estimates[key]["shares"], abs=0.02 if loose else 2e-3)
        assert estimate["shares"] == expected_shares


@pytest.mark.parametrize("method", ["plain", "auto"])
def test_a_checkpoint_resumes(method, tmp_path):
    path, seen = shutil.copy(RELEASE / f"{method}.checkpoint", tmp_path), []
    model = scenes.batched(RELEASE, method, path, [lambda epoch: seen.append(epoch.number)])
    assert seen[0] == scenes.KILLED_AT + 1
    epochs = scenes.SMALL["epochs"]
    for term, values in json.loads((RELEASE / "losses.json").read_bytes())[method].items():
        assert model.history_.losses[term][:epochs] == pytest.approx(values[:epochs], abs=1e-3)


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE / "tables", tmp_path / "tables"))


@pytest.mark.parametrize(
    ("graph", "written"), [("new", "result/predictions.csv"), ("later", "later.csv")]
)
def test_a_result_with_dates_and_text_predicts_as_it_did(cli, tables, graph, written):
    cli("predict", "result", graph, "--out", "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(written), atol=2e-3)


def test_a_result_is_loaded_reported_explained_and_replayed(cli, tables):
    loaded = Labels.load("result")
    assert loaded.predictions.known.sum() == loaded.result["known"] == 2
    cli("report", "result")
    assert "Estimated accuracy" in Path("result/report/report.html").read_text(encoding="utf-8")
    (node,) = cli.json("explain", "result", "new", "c1-5")["nodes"]
    assert node["label"] == loaded.predictions.label[5]
    again = cli.json("run", "--config", "result/result.json")
    assert again["config"] == loaded.result["config"]
    assert again["data_hashes"] == loaded.result["data_hashes"]
