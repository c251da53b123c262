"""The result folders, study, suite and schema that record.py wrote at each release open whole."""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import scenes

from cp_benchmark import Labels
from cp_benchmark.data.download import UnavailableError
from cp_benchmark.data.text_model import TextModel

HERE = Path(__file__).parent
FOLDERS = [("1b45a7a", "result"), *(("0dd0d3b", name) for name in scenes.RESULTS)]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def copy(release, name=""):
        monkeypatch.chdir(shutil.copytree(HERE / release / "tables", tmp_path / "tables"))
        if name == "text-model":
            monkeypatch.setenv("CPGDA_CACHE", str(tmp_path / "cache"))
            try:
                TextModel.find("all-MiniLM-L6-v2", download=True)
            except UnavailableError as error:
                pytest.skip(str(error))

    return copy


def assert_same_table(now, then):
    pd.testing.assert_frame_equal(pd.read_csv(now), pd.read_csv(then), atol=2e-3)


@pytest.mark.parametrize(("release", "name"), FOLDERS)
def test_a_result_predicts_as_it_did_and_is_loaded_and_reported(cli, enter, release, name):
    enter(release, name)
    cli("predict", name, scenes.RESULTS[name][1], "--out", "now.csv")
    assert_same_table("now.csv", "later.csv" if release == "1b45a7a" else f"{name}.csv")
    assert len(Labels.load(name).predictions) == len(pd.read_csv(f"{name}/predictions.csv"))
    cli("report", name)
    assert "Estimated" in Path(name, "report/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("release", ["1b45a7a", "0dd0d3b"])
def test_a_result_with_known_labels_is_explained_and_replayed(cli, enter, release):
    enter(release)
    loaded = Labels.load("result")
    assert loaded.predictions.known.sum() == loaded.result["known"] == 2
    cli("predict", "result", "new", "--out", "now.csv")
    assert_same_table("now.csv", "result/predictions.csv")
    (node,) = cli.json("explain", "result", "new", "c1-5")["nodes"]
    assert node["label"] == loaded.predictions.label[5]
    again = cli.json("run", "--config", "result/result.json")
    assert again["config"] == loaded.result["config"]
    assert again["data_hashes"] == loaded.result["data_hashes"]


def test_a_study_resumes_with_its_trials_and_its_config_replays(cli, enter):
    enter("0dd0d3b")
    then = json.loads(Path("study/result.json").read_bytes())
    now = cli.json("run", "--config", "study/config.json")
    assert now["confidence"] == pytest.approx(then["confidence"], abs=1e-4)
    before = pd.read_csv("study/trials.csv")
    graphs = "--source", "old", "--target", "new", "--set", "epochs=6", "--set", "hidden=8"
    result = cli.json("tune", *graphs, "--trials", 3, "--seeds", 1, "--out", "study")
    assert result["study"]["rule"] == then["study"]["rule"]
    after = pd.read_csv("study/trials.csv")
    assert len(after) == 3
    pd.testing.assert_frame_equal(after[:2], before, check_dtype=False)


def test_a_suites_runs_are_reported_and_not_done_again(cli, enter):
    enter("0dd0d3b")
    cli("report", "suite")
    assert "Paper" in Path("suite/report/report.html").read_text(encoding="utf-8")
    text = Path("suite.toml").read_text().replace("params = { ", 'params = { defaults = "paper", ')
    Path("suite.toml").write_text(text.replace("trials = 2", 'trials = 2\nselect = "source-val"'))
    assert cli.json("bench", "suite.toml", "--out", "suite") == {"stored": 6, "ran": 0, "failed": 0}


def test_a_schema_is_read(cli, enter):
    enter("0dd0d3b")
    cli("data", "shop", "--schema", "shop.toml", "--write-schema", "again.toml")
    then, now = (tomllib.loads(Path(f).read_text("utf-8")) for f in ("shop.toml", "again.toml"))
    for table, stated in then["tables"].items():
        assert now["tables"][table].items() >= stated.items()
