import os
from dataclasses import replace

import optuna
import pytest

from cp_baselines import plugin
from cp_benchmark.data.task import load_task
from cp_benchmark.tuning import tune
from cp_benchmark.tuning.api import search
from cp_benchmark.tuning.space import make_space, within
from cp_plugins import Config, ConfigError, Param, Range, make_registry
from cp_plugins.errors import InputWarning
from cp_plugins.registry.builtin import STUDY_RULE
from cp_plugins.registry.config import Recipe

SMALL = Config(params={"epochs": 2, "hidden": 4})


@pytest.fixture(scope="module")
def task(pair):
    return load_task(*pair)


def drawn(task, path, config=SMALL, trials=3, **options):
    return [t.params for t in search(task, config, path, trials=trials, **options).study.trials]


def test_a_search_seed_changes_all_but_the_defaults(task, tmp_path):
    first, again, other = (
        drawn(task, tmp_path / f"{k}.db", sampler="random", search_seed=seed)
        for k, seed in enumerate((0, 0, 1))
    )
    assert first == again
    assert [a == b for a, b in zip(first, other, strict=True)] == [True, False, False]
    with pytest.raises(ConfigError, match="search seed"):
        drawn(task, tmp_path / "0.db", sampler="random", search_seed=1)


def test_a_sampler_object_is_used_and_does_not_repeat_itself_on_resume(task, tmp_path):
    def fixed():
        return optuna.samplers.PartialFixedSampler({"xi": 7.0}, optuna.samplers.RandomSampler(0))

    drawn(task, tmp_path / "s.db", sampler=fixed())
    trials = drawn(task, tmp_path / "s.db", trials=5, sampler=fixed())
    assert [trial["xi"] for trial in trials] == [1, 7, 7, 7, 7]
    assert len({trial["lr"] for trial in trials}) == 5


def test_callbacks_know_the_trial_and_the_seed(task, tmp_path):
    seen = set()
    note = [lambda epoch: seen.add((epoch.trial, epoch.seed))]
    tune(task, SMALL, out=tmp_path, trials=2, seeds=[5], callbacks=note)
    assert seen == {(0, 0), (1, 0), (None, 5)}


def test_every_default_lies_in_its_own_space():
    registry = make_registry()
    specs = [registry.get("method", name) for name in registry.names("method")]
    configs = [Config(spec.name) for spec in specs if not spec.unused]
    configs += [Config("a2gnn", align="adversarial"), Config(head="graph"), Config("trees")]
    for config in configs:
        recipe = Recipe(config, registry)
        space = make_space(recipe, (), {}, grid=False)
        assert within(space, recipe.values).keys() == space.keys(), config


def test_a_study_keeps_the_defaults_and_ranges_that_it_began_with(task, tmp_path, monkeypatch):
    config = replace(SMALL, method="gcn")
    drawn(task, tmp_path / "study.db", config, trials=2)
    (spec,) = (spec for spec in plugin.METHODS if spec.name == "gcn")
    changed = replace(spec, defaults={**spec.defaults, "dropout": 0.7, "lr": 5.0})
    monkeypatch.setattr(plugin, "METHODS", [changed])
    result = tune(task, config, out=tmp_path, trials=3, seeds=[0])
    assert result["config"]["params"]["dropout"] == spec.defaults["dropout"]
    assert result["study"]["best_params"]["lr"] <= 0.03
    pinned = replace(config, params={**config.params, "dropout": 0.7})
    with pytest.raises(ConfigError, match="dropout"):
        tune(task, pinned, out=tmp_path, trials=3)


def test_a_range_is_moved_only_within_what_is_valid():
    rate = Param("rate", 0.9, low=0, high=1, search=Range(0.001, 0.1, log=True))
    plain = make_registry().get("method", "plain")
    spec = replace(plain, name="own", params=[*plain.params, rate])
    moved = make_space(Recipe(Config("own"), make_registry([spec])), (), {}, grid=False)["rate"]
    assert (moved.low, moved.high) == (0.027, 1)


def test_the_tensorboard_example_writes_a_curve_for_each_fit(cli, root, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.chdir(tmp_path)
    board = "--plugin", root / "examples" / "board.py", "--callback", "board"
    cli("tune", *board, "--trials", 2, "--seeds", 1, "--set", "epochs=3", "--set", "hidden=4")
    for folder in ("cpgda/trial-0", "cpgda/trial-1", "seed-0"):
        curves = events.EventAccumulator(str(tmp_path / "curves" / folder)).Reload()
        assert [point.step for point in curves.Scalars("loss/mmd")] == [1, 2, 3]


@pytest.mark.parametrize(
    "sampler", [optuna.samplers.GridSampler({"xi": [1, 2]}), optuna.samplers.BruteForceSampler()]
)
def test_samplers_that_cannot_resume_are_refused_by_name(sampler, task, tmp_path):
    with pytest.raises(ConfigError, match=type(sampler).__name__):
        drawn(task, tmp_path / "s.db", sampler=sampler)


def test_a_fault_of_the_gpu_costs_one_trial(task, tmp_path):
    spoilt = os.getpid()

    def as_cuda_does(epoch):
        if os.getpid() == spoilt and epoch.trial:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    with pytest.warns(InputWarning, match="the GPU failed"):
        ledger = search(task, SMALL, tmp_path / "s.db", trials=4, callbacks=[as_cuda_does])
    states = [trial.state.name for trial in ledger.study.trials]
    assert states.count("FAIL") == 1
    assert states.count("COMPLETE") >= 3


def test_a_new_study_takes_the_recommended_rule(task, tmp_path):
    result = tune(task, SMALL, out=tmp_path, trials=1, seeds=[0])
    assert result["config"]["select"] == STUDY_RULE != "source-val"
