"""Suites that tune, and the researcher's loop around them."""

import csv
import json
import re
import shutil

import pytest
from helpers import spawn, wait_for
from studies import stalling

from cp_benchmark.data.readers import load
from cp_benchmark.report import sections_of
from cp_plugins import ConfigError
from cp_plugins.graph.synthetic import generate

SOURCE, TARGET = "synthetic-graph[nodes=90]", "synthetic-graph[nodes=80,seed=1,shift=1]"
HEAD = f"""
[[experiment]]
name = "e"
tasks = ["{SOURCE}:{TARGET}"]
seeds = 2
params = {{ epochs = 6, hidden = 8 }}
"""
TUNED = HEAD + 'trials = 3\nselect = "guarded-ami"\n'
TWO = 'configs = { a = {}, b = { method = "gcn", params = { lr = 0.01 } } }'
WATCHER = """
import pathlib
from cp_plugins import CallbackSpec, MetricSpec, hookimpl

def note(e):
    if e.number == 1:
        with pathlib.Path(__file__).with_name("seen").open("a") as file:
            print(e.run, e.trial, e.seed, type(e.model).__name__, file=file)

@hookimpl
def cp_callbacks():
    return [CallbackSpec("note", lambda: note)]

@hookimpl
def cp_metrics():
    return [MetricSpec("hits", lambda truth, p: 100 * (p.argmax(1) == truth).mean())]
"""


@pytest.fixture
def suite(tmp_path):
    def write(text, out="out"):
        (tmp_path / "suite.toml").write_text(text)
        return "bench", tmp_path / "suite.toml", "--out", tmp_path / out

    return write


def records(folder, probe=None):
    found = {path.stem: json.loads(path.read_text()) for path in folder.glob("runs/*.json")}
    return {key: record for key, record in found.items() if record["probe"] == probe}


def test_each_configuration_gets_the_budget_and_its_choice_runs_on_all_seeds(cli, suite, tmp_path):
    assert cli.json(*suite(TUNED + TWO), "--configs", "a", "--seeds", 1)["ran"] == 2
    assert cli.json(*suite(TUNED + TWO)) == {"stored": 2, "ran": 4, "failed": 0}
    studies, runs = records(tmp_path / "out", "study"), records(tmp_path / "out")
    spaces = {s["config"]["method"]: set(s["search"]["space"]) for s in studies.values()}
    assert spaces == {"plain": {"lr", "weight_decay", "xi", "alpha"}, "gcn": {"weight_decay"}}
    for key, study in studies.items():
        assert len(study["trials"]) == 3
        assert "by_oracle" not in study
        own = [run for run in runs.values() if run["study"] == key]
        assert sorted(run["seed"] for run in own) == [0, 1]
        assert all(run["chosen"] == study["chosen"] for run in own)
    run = next(r for r in runs.values() if (r["config"]["method"], r["seed"]) == ("plain", 0))
    sets = [f"--set={k}={v}" for k, v in {"epochs": 6, "hidden": 8, **run["chosen"]}.items()]
    alone = cli.json("run", "--source", SOURCE, "--target", TARGET, "--select=guarded-ami", *sets)
    assert alone["confidence"] == pytest.approx(run["confidence"])


def test_the_oracle_is_marked_and_changes_nothing_of_the_label_free_choice(cli, suite, tmp_path):
    cli(*suite(TUNED + "configs = { a = {} }"))
    cli(*suite(TUNED + "oracle = true\nconfigs = { a = {} }", "peek"))
    (blind,), (study,) = (records(tmp_path / out, "study").values() for out in ("out", "peek"))
    assert (study["chosen"], study["trials"]) == (blind["chosen"], blind["trials"])
    scores = study["by_oracle"]["micro_f1"]
    assert study["by_oracle"]["chosen"] == study["trials"][scores.index(max(scores))]["params"]
    for run in records(tmp_path / "peek").values():
        assert run["chosen"] == (study["by_oracle"] if run["oracle"] else study)["chosen"]
    cli("report", tmp_path / "peek")
    rows = csv.DictReader((tmp_path / "peek/report/seeds.csv").read_text().splitlines())
    assert {(row["label"], row["oracle"]) for row in rows} == {
        ("a", "False"),
        ("a (ORACLE)", "True"),
    }


def test_a_suites_time_counts_every_run_and_study(cli, suite, tmp_path):
    cli(*suite(TUNED + TWO))
    for path in (tmp_path / "out").glob("runs/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 60}))
    (totals,) = next(s for s in sections_of(tmp_path / "out") if s.title == "Run times").tables
    assert totals.rows == [["suite", "6 of 6", "6"]]


@pytest.mark.slow
def test_processes_and_dask_tune_as_one_process_does(cli, suite, tmp_path):
    distributed = pytest.importorskip("distributed")
    text = TUNED + 'sampler = "random"\n' + TWO
    cli(*suite(text))
    cli(*suite(text, "jobs"), "--jobs", 2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        cli(*suite(text, "dask"), "--dask", cluster.scheduler_address)
    one, *others = (
        {key: run["chosen"] for key, run in records(tmp_path / out).items()}
        for out in ("out", "jobs", "dask")
    )
    assert len(one) == 4
    assert others == [one, one]


@pytest.mark.slow
def test_a_killed_study_keeps_its_finished_trials(cli, suite, tmp_path):
    method, stalled = stalling(tmp_path)
    (tmp_path / "watcher.py").write_text(WATCHER)
    text = TUNED + 'space = { xi = [2, 3] }\nsampler = "random"\nsearch_seed = 1\n'
    text += 'configs = { a = { method = "stalling", space = { xi = [1, 2] } } }'
    args = *suite(text.replace("trials = 3", "trials = 6")), *method[:2]
    args += "--plugin", tmp_path / "watcher.py", "--callback", "note"
    process = spawn(*args)
    wait_for(stalled, process)
    process.kill()
    process.communicate()
    assert cli.json(*args)["failed"] == 0
    seen = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
    trials = [trial for _, trial, _, _ in seen if trial != "None"]
    assert len(trials) == len(set(trials)) == 6
    assert sorted((run, seed) for run, trial, seed, _ in seen if trial == "None") == sorted(
        (key, str(run["seed"])) for key, run in records(tmp_path / "out").items()
    )
    assert {model for *_, model in seen} == {"Stalling"}
    assert not list((tmp_path / "out" / "studies").iterdir())


def test_a_metric_is_added_to_stored_runs(cli, suite, tmp_path):
    (tmp_path / "watcher.py").write_text(WATCHER)
    cli(*suite(HEAD + 'metrics = ["auc"]\nconfigs = { a = {} }'))
    text = 'plugins = ["watcher.py"]' + HEAD + 'metrics = ["hits"]\nconfigs = { a = {} }'
    assert [cli.json(*suite(text))["ran"] for _ in range(2)] == [2, 0]
    for run in records(tmp_path / "out").values():
        assert run["metrics"]["hits"]["value"] == pytest.approx(run["micro_f1"])
        assert run["metrics"]["auc"]["title"] == "AUC"


def test_a_bare_study_says_what_it_leaves_out(cli, suite):
    text = HEAD + 'probe = "study"\nconfigs = { a = { trials = 1, space = { xi = "1,2" } } }'
    assert cli.json(*suite(text))["ran"] == 1
    assert "runs once and has no scores" in " ".join(cli.err.split())


def test_a_datasets_parameters_are_set_in_its_name():
    made = generate(nodes=80, seed=1, shift=1.0)
    assert load(TARGET).graph.fingerprint == made.graph.fingerprint
    for name, message in {
        "synthetic-graph[shfit=1]": "Did you mean 'shift'",
        "synthetic-graph[shift=-1]": "at least 0",
        "synthetic-graph[seed=1,seed=2]": "twice",
        "synthetic-base[seed=1]": "has no parameters",
    }.items():
        with pytest.raises(ConfigError, match=message):
            load(name)


@pytest.fixture
def example(root, tmp_path):
    """An example suite, on small graphs and for few epochs."""

    def shrunk(name, **changes):
        shutil.copytree(root / "examples", tmp_path / "examples")
        text = (root / "examples" / name).read_text(encoding="utf-8")
        assert len(text.splitlines()) < 30
        for key, value in changes.items():
            text, count = re.subn(rf"(?m)^{key} = .*", f"{key} = {value}", text)
            assert count == 1
        (tmp_path / "examples" / name).write_text(text, encoding="utf-8")
        return "bench", tmp_path / "examples" / name, "--out", tmp_path

    return shrunk


def test_the_example_comparison_gives_a_latex_table(cli, example, tmp_path):
    small = {"tasks": f'["{SOURCE}:{TARGET}"]', "aliases": f'{{ "{TARGET}" = "new" }}'}
    cli(*example("compare.toml", **small, trials=2, seeds=2, params="{ epochs = 4 }"))
    cli("report", tmp_path)
    latex = (tmp_path / "report/tables/compare-micro-ranked.tex").read_text(encoding="utf-8")
    for part in (r"\toprule", r"\textbf{", r"$\to$new", "\nHeat $e^{-tL}$ + CP & "):
        assert part in latex
    assert len(records(tmp_path, "study")) == 3  # the regression has nothing to tune


def test_the_example_sweep_gives_a_plot_that_the_next_report_replaces(cli, example, tmp_path):
    cli(*example("shift.toml", seeds=1, sweep='{ "target.nodes" = [20, 40] }'), "--configs", "GCN")
    assert {run["target"] for run in records(tmp_path).values()} == {
        "synthetic-graph[seed=1,nodes=20]",
        "synthetic-graph[seed=1,nodes=40]",
    }
    for _ in range(2):
        cli("report", tmp_path)
    assert (tmp_path / "report/plots/shift.pdf").read_bytes().startswith(b"%PDF")


def test_an_ensemble_row_is_marked_and_averages_the_best_trials(cli, suite, tmp_path):
    cli(*suite(TUNED + "ensemble = 2\nconfigs = { a = {} }"), "--seeds", 1)
    (study,) = records(tmp_path / "out", "study").values()
    ranked = sorted(study["trials"], key=lambda trial: -trial["score"])
    (mean,) = (run for run in records(tmp_path / "out").values() if "ensemble" in run)
    assert mean["members"] == [trial["params"] for trial in ranked[:2]]
    cli("report", tmp_path / "out")
    assert "a (ensemble)" in (tmp_path / "out/report/tables/e-micro.md").read_text()
