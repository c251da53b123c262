"""Choosing by agreement with the best trials, and their mean as a model."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cp_benchmark.data.task import load_task
from cp_benchmark.runs import runner
from cp_benchmark.tuning import tune
from cp_benchmark.tuning.api import search, trial_scores
from cp_benchmark.tuning.worker import unpack_votes
from cp_plugins import Config, ConfigError, GraphAdapter, make_registry
from cp_plugins.registry.config import Recipe
from cp_plugins.selection.rules import consensus

SMALL = Config(params={"epochs": 6, "hidden": 8})


def test_only_the_better_half_votes():
    good, poor = np.eye(2)[[0, 0, 1, 1]], np.eye(2)[[0, 1, 0, 0]]
    assert consensus([good, good, poor, poor, poor]) == [1, 1, 0.25, 0.25, 0.25]


def test_the_voters_are_the_trials_that_the_guarded_rule_prefers(pair, tmp_path):
    task = load_task(*pair)
    config = replace(SMALL, select="consensus")
    ledger = search(task, config, tmp_path / "a.db", trials=4)
    guarded = search(
        task, replace(SMALL, select="guarded-ami"), tmp_path / "b.db", trials=4, prune=False
    )
    trials = ledger.study.trials
    values = [trial.value for trial in guarded.study.trials]
    assert [trial.value for trial in trials] == values
    votes = np.stack([unpack_votes(t.user_attrs["votes"], len(task.classes)) for t in trials])
    vote = votes[np.argsort(values)[-2:]].astype(float).sum(0).argmax(1)
    expected = dict(enumerate((votes.argmax(2) == vote).mean(1)))
    assert trial_scores(ledger, Recipe(config, make_registry())) == pytest.approx(expected)


def test_the_saved_ensemble_is_the_mean_of_its_members(pair, tmp_path):
    task = load_task(*pair)
    space = {"lr": "0.02:0.05"}
    result = tune(task, SMALL, out=tmp_path, trials=3, seeds=[0], space=space, ensemble=2)
    own = json.loads((tmp_path / "ensemble/result.json").read_text())
    assert own["members"][0]["trial"] == result["study"]["best_trial"]
    assert "ensemble" in own["notes"][0]
    assert result["ensemble"]["micro_f1"] == own["micro_f1"]
    model = GraphAdapter.load(tmp_path / "ensemble/model.pt")
    members = [
        runner.fit(task, replace(SMALL, params=SMALL.params | member["params"]), 0).probabilities
        for member in own["members"]
    ]
    expected = np.average(members, axis=0, weights=model.history_.source_weights)
    assert model.predict_proba(task.target) == pytest.approx(expected, abs=1e-5)
    assert not np.allclose(*members, atol=1e-3)


@pytest.mark.parametrize("size", [1, 4])
def test_an_impossible_ensemble_is_refused_before_the_study(pair, tmp_path, size):
    with pytest.raises(ConfigError, match="from 2 trials to all"):
        tune(load_task(*pair), SMALL, out=tmp_path / "out", trials=3, ensemble=size)
    assert not (tmp_path / "out").exists()
