"""Studies and suites whose plugin changes, or fails for a while."""

import json

import optuna
import pytest
from helpers import QUICK

PLUGIN = """
import os
from cp_plugins import BackboneSpec, hookimpl
from cp_plugins.backbones.appnp import APPNP

__version__ = "1.2"

class Mine(APPNP):
    def forward(self, x, graph):
        if os.environ.get("FAULT"):
            raise RuntimeError("CUDA error: unspecified launch failure")
        return BODY

@hookimpl
def cp_backbones():
    return [BackboneSpec("mine", Mine)]
"""
SUITE = """
[[experiment]]
name = "e"
tasks = ["synthetic-source:synthetic-target"]
configs.mine = { backbone = "mine", params = { epochs = 2, hidden = 4 } }
configs.ours = { params = { epochs = 2, hidden = 4 } }
"""


@pytest.fixture
def edit(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(PLUGIN.replace("BODY", body))
        return "--plugin", tmp_path / "mine.py", "--out", tmp_path / "out"

    return write


TUNE = ("tune", *QUICK, "--backbone", "mine", "--trials", 2, "--seeds", 1, "--no-prune")


@pytest.mark.slow
def test_trials_that_a_typo_or_the_device_failed_are_run_again(cli, edit, monkeypatch):
    assert "NameError" in cli.fails(*TUNE, *edit("typo"))
    monkeypatch.setenv("FAULT", "1")
    assert "launch failure" in cli.fails(*TUNE, *edit("x"))
    monkeypatch.delenv("FAULT")
    result = cli.json(*TUNE, *edit("x"))
    assert result["study"]["trials"] == {"failed": 4, "complete": 2}
    assert result["plugins"]["backbone mine"]["version"] == "1.2"


@pytest.mark.slow
def test_a_study_notices_an_edit(cli, edit, tmp_path):
    first = cli.json(*TUNE, *edit("x"))["study"]
    assert "backbone mine changed" in cli.fails(*TUNE, *edit("x + 0"))
    assert cli.json(*TUNE, *edit("x + 0"), "--keep")["study"] == first
    again = cli.json(*TUNE, *edit("0 * x + 1"), "--rerun")["study"]
    assert again["trials"] == {"complete": 2} and again["best_score"] < first["best_score"]
    url = f"sqlite:///{tmp_path}/out/study.db"
    assert [study.n_trials for study in optuna.get_all_study_summaries(url)] == [2, 2]
    study = optuna.load_study(study_name="cpgda", storage=url)
    study.set_user_attr("cpgda", study.user_attrs["cpgda"] | {"plugins": None})
    assert cli.json(*TUNE, *edit("x"))["study"] == again


def test_a_suite_notices_an_edit(cli, edit, tmp_path):
    (suite := tmp_path / "s.toml").write_text(SUITE)
    assert cli.json("bench", suite, *edit("x"))["ran"] == 2
    assert cli.json("bench", suite, *edit("2 * x"))["stale"] == 1 and "--rerun" in cli.err
    assert cli.json("bench", suite, *edit("2 * x"), "--rerun")["ran"] == 1
    done = {"stored": 2, "ran": 0, "failed": 0}
    for flags in (["--keep"], []):
        assert cli.json("bench", suite, *edit("x + x + 0"), *flags) == done
    for path in (tmp_path / "out" / "runs").iterdir():
        record = json.loads(path.read_text())
        path.write_text(json.dumps({k: v for k, v in record.items() if k != "plugins"}))
    assert cli.json("bench", suite, *edit("x")) == done
