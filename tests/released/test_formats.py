"""Files saved at format version 1 open whole. Never regenerate tests/formats/v1."""

import json
import shutil

import pandas as pd
import pytest


@pytest.fixture
def saved(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(root / "tests" / "formats" / "v1", tmp_path / "saved")


def test_a_model_predicts_as_it_did(cli, saved):
    cli("predict", saved, "examples/new", "--out", "now.csv")
    then, now = pd.read_csv(saved / "predictions.csv"), pd.read_csv("now.csv")
    pd.testing.assert_frame_equal(now, then, atol=1e-5)


@pytest.mark.parametrize("name", ["result.json", "config.json"])
def test_a_config_replays(cli, saved, name):
    then = json.loads((saved / "result.json").read_bytes())
    now = cli.json("run", "--config", saved / name, "--out", "again")
    assert "changed" not in cli.err
    assert now["config"]["params"].items() >= then["config"]["params"].items()
    for score in ("source_validation", "confidence"):
        assert now[score] == pytest.approx(then[score], abs=1e-4)
    predictions = (pd.read_csv(f"{folder}/predictions.csv") for folder in ("again", saved))
    pd.testing.assert_frame_equal(*predictions, atol=1e-4)


def test_a_result_is_reported(cli, saved):
    cli("report", saved)
    assert "Seed 0" in (saved / "report" / "tables" / "scores.md").read_text(encoding="utf-8")


def test_a_study_resumes(cli, saved):
    result = cli.json("tune", "--config", saved / "config.json", "--trials", 3, "--out", saved)
    assert result["study"]["trials"] == {"complete": 3}


def test_a_model_without_a_summary_says_so_and_can_still_be_asked(cli, saved):
    found = cli.json("predict", saved, "examples/new", "--out", "now.csv")
    assert found["estimate"]["accuracy"] is None
    assert "without a summary" in found["warnings"][0]
    assert len(cli.json("ask", saved, "examples/new", "--count", 3, "--out", "a.csv")["ids"]) == 3
    assert cli.json("explain", saved, "examples/new", "N-001")["nodes"][0]["exact"]
