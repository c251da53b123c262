import csv
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import product

import pytest
from helpers import QUICK, spawn, wait_for
from studies import GRID, PINNED, POINTS, completed_points, stalling, trials_in

from cp_benchmark.data.task import load_task
from cp_benchmark.runs.workers import worker_device
from cp_benchmark.tuning import tune
from cp_benchmark.tuning.api import search
from cp_benchmark.tuning.space import grid_point, grid_size, make_space
from cp_plugins import Config, ConfigError, CpgdaError, InputError, make_registry
from cp_plugins.registry.config import Recipe

SMALL = Config(params={"epochs": 12, "hidden": 8, "eval_every": 2, "defaults": "paper"})
RATES = (1e-4, 5e-4, 1e-3, 5e-3)


@pytest.fixture
def task(pair):
    return load_task(*pair)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/study.db"


def outline(trials):
    return [(t.state, t.params, t.value, t.intermediate_values) for t in trials]


@pytest.mark.parametrize(
    ("backbone", "own"),
    [("appnp", [(0.1, 0.2, 0.5)]), ("gprgnn", [(0.1, 0.2, 0.5)]), ("elastic", [(3, 6, 9)] * 2)],
)
def test_the_grid_is_the_papers(backbone, own):
    space = make_space(Recipe(Config(backbone=backbone), make_registry()), (), {}, grid=True)
    points = [tuple(grid_point(space, k).values()) for k in range(grid_size(space))]
    assert sorted(points) == sorted(product(RATES, RATES, (1, 2, 3, 4, 5), *own))


def test_parameters_can_be_pinned_narrowed_and_added():
    recipe = Recipe(Config(), make_registry())
    space = make_space(
        recipe, ["lr"], {"alpha": "0.1:0.2", "samples": "10:99:log", "features": "raw,tfidf"}, False
    )
    assert list(space) == ["weight_decay", "xi", "alpha", "mmd.samples", "features"]
    assert (space["alpha"].high, space["mmd.samples"].log, space["features"].choices) == (
        0.2,
        True,
        ("raw", "tfidf"),
    )
    for bad in ("0:2", "0.5:0.1", "0:1:log", "a,b", "0:1:2"):
        with pytest.raises(ConfigError, match="alpha"):
            make_space(recipe, (), {"alpha": bad}, False)


def test_a_study_tunes_a_third_party_backbone_and_its_config_replays(cli, heat, tmp_path, url):
    result = cli.json(
        "tune",
        *QUICK,
        "--plugin",
        heat,
        "--backbone",
        "heat",
        "--trials",
        4,
        "--seeds",
        2,
        "--out",
        tmp_path,
    )
    trials = trials_in(url)
    assert len({t.params["time"] for t in trials}) == 4
    best = max((t for t in trials if t.state.name == "COMPLETE"), key=lambda t: t.value)
    assert best.params.items() <= result["config"]["params"].items()
    assert result["config"]["select"] == "guarded-ami"
    for name in ("model.pt", "predictions.csv", "history.png", "importance.png"):
        assert (tmp_path / name).stat().st_size > 100
    assert len(list(csv.DictReader((tmp_path / "trials.csv").read_text().splitlines()))) == 4
    replayed = cli.json("run", "--config", tmp_path / "config.json", "--plugin", heat)
    assert [r["confidence"] for r in replayed["runs"]] == [r["confidence"] for r in result["runs"]]


@pytest.mark.parametrize(
    "rule", [pytest.param("source-val", marks=pytest.mark.slow), "ami", "ensemble"]
)
def test_permuted_target_labels_give_an_identical_study(task, tmp_path, rule):
    outlines = []
    for name, truth in (("true", task.truth), ("permuted", task.truth[::-1])):
        result = tune(
            replace(task, truth=truth),
            replace(SMALL, select=rule),
            trials=10,
            seeds=[0],
            out=tmp_path / name,
        )
        trials = outline(trials_in(f"sqlite:///{tmp_path / name}/study.db"))
        outlines.append(
            (trials, result["config"], (tmp_path / name / "predictions.csv").read_text())
        )
    assert outlines[0] == outlines[1]


def test_an_oracle_study_is_marked(task, tmp_path):
    result = tune(task, replace(SMALL, select="oracle"), trials=2, seeds=[0], out=tmp_path)
    assert result["micro_f1"] == pytest.approx(100 * result["study"]["best_score"])
    for name in ("trials.csv", "predictions.csv"):
        assert "oracle" in (tmp_path / name).read_text().splitlines()[1]
    assert '"oracle": true' in (tmp_path / "config.json").read_text()


def test_pruning_waits_for_the_warm_up_and_a_resume_changes_nothing(task, url, tmp_path):
    config = replace(SMALL, select="infomax")
    whole = search(task, config, url, trials=11).study.trials
    pruned = [t for t in whole if t.state.name == "PRUNED"]
    assert pruned
    assert all(6 <= t.user_attrs["epochs"] < 12 for t in pruned)
    for count in (3, 9, 11):
        resumed = search(task, config, f"sqlite:///{tmp_path}/other.db", trials=count).study.trials
    assert outline(resumed) == outline(whole)


def test_a_resume_with_a_difference_is_refused_by_name(task, pair, url):
    search(task, SMALL, url, trials=1)
    for difference, other, config, options in (
        ("source data", load_task(*pair[::-1]), SMALL, {}),
        ("selection rule.*bnm", task, replace(SMALL, select="bnm"), {}),
        ("search space of lr", task, SMALL, {"space": {"lr": "0.1:0.2"}}),
        ("parameter epochs", task, Config(), {}),
    ):
        with pytest.raises(ConfigError, match=difference):
            search(other, config, url, trials=2, **options)
    assert len(trials_in(url)) == 1


def test_a_study_keeps_other_results(task, tmp_path):
    (tmp_path / "model.pt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        tune(task, SMALL, trials=1, out=tmp_path)
    for trials in (1, 2):  # its own, it renews
        tune(task, SMALL, trials=trials, seeds=[0], out=tmp_path / "a")
    with pytest.raises(InputError, match="already exists"):
        tune(task, SMALL, trials=1, out=tmp_path / "a", storage=f"sqlite:///{tmp_path}/other.db")


def test_a_trial_that_diverges_or_is_too_large_fails_alone(task, tmp_path, url):
    config = Config(params={"epochs": 4, "xi": 1, "alpha": 0.1, "weight_decay": 0})
    result = tune(
        task,
        config,
        sampler="grid",
        space={"lr": [0.01, 1e30], "hidden": [8, 10**10]},
        seeds=[0],
        out=tmp_path,
    )
    assert result["study"]["trials"] == {"complete": 1, "failed": 3}
    assert {t.user_attrs.get("error", "").split(":")[0] for t in trials_in(url)} == {
        "",
        "DivergedError",
        "TooLargeError",
    }
    with pytest.raises(CpgdaError, match=r"no trial completed.*diverged"):
        tune(task, config, sampler="grid", space={"lr": [1e30]}, out=tmp_path / "none")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_the_same_command_resumes_after_a_kill(cli, tmp_path, url, how):
    method, stalled = stalling(tmp_path)
    args = ("tune", *QUICK, *GRID, *PINNED, *method, "--out", tmp_path)
    process = spawn(*args, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(stalled, process)
    before = [t for t in trials_in(url) if t.state.is_finished()]
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0]
    assert cli.json(*args)["study"]["trials"] == {"complete": 6, "lost": 1}
    assert completed_points(url) == POINTS
    assert before == trials_in(url)[: len(before)] != []


@pytest.mark.slow
def test_two_workers_cover_the_grid_exactly_though_one_is_killed(tmp_path, url):
    method, stalled = stalling(tmp_path)
    process = spawn("tune", *QUICK, *GRID, *PINNED, *method, "--out", tmp_path, "--jobs", 2)
    victim = wait_for(stalled, process)
    wait_for(lambda: len({t.user_attrs["worker"][1] for t in trials_in(url)}) == 2, process)
    os.kill(victim, signal.SIGKILL)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert completed_points(url) == POINTS


def test_workers_spread_over_the_gpus(monkeypatch):
    for name, value in (("is_available", True), ("device_count", 2), ("current_device", 0)):
        monkeypatch.setattr(f"torch.cuda.{name}", lambda value=value: value)
    monkeypatch.setattr("cp_plugins.training.devices._cuda_works", lambda: True)
    assert [worker_device("auto", k) for k in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert worker_device("cpu", 1) == "cpu"


def test_the_dashboard_opens_the_storage(task, url):
    import json
    from wsgiref.util import setup_testing_defaults

    dashboard = pytest.importorskip("optuna_dashboard")
    search(task, SMALL, url, trials=2)
    request = {"PATH_INFO": "/api/studies/1"}
    setup_testing_defaults(request)
    answer = b"".join(dashboard.wsgi(url)(request, lambda *_: None))
    assert len(json.loads(answer)["trials"]) == 2


def test_a_password_never_reaches_an_error(cli, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/db"
        for address in (
            f"postgresql://me:hunter2@{place}",
            f"postgresql://me@{place}?password=hunter2",
            f"postgresql://me:a@hunter2@{place}",
            f"postgresql:/me:hunter2@{place}",
        ):
            assert "hunter2" not in cli.fails("tune", "--storage", address, "--out", tmp_path)


@pytest.mark.slow
def test_a_script_needs_no_main_guard_for_several_jobs(tmp_path):
    (tmp_path / "script.py").write_text(
        "from cp_benchmark.data.task import load_task\n"
        "from cp_benchmark.tuning import tune\n"
        "from cp_plugins import Config\n"
        "task = load_task('synthetic-source', 'synthetic-target')\n"
        "result = tune(task, Config(params={'epochs': 2}), trials=2, seeds=[0], jobs=2)\n"
        "print(result['study']['trials'])\n"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output == "{'complete': 2}\n"
