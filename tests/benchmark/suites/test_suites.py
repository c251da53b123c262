import json
import re
import signal

import numpy as np
import psutil
import pytest
from helpers import save_npz, spawn, wait_for
from scipy.stats import ttest_rel
from studies import stalling

from cp_benchmark.report.scores import paired_interval
from cp_benchmark.runs import presets
from cp_benchmark.suites import plan, probes, trust
from cp_benchmark.suites.store import Store

SMALL = "params = { epochs = 4, hidden = 8 }"
SUITE = f"""
[[experiment]]
name = "mine"
tasks = ["s.npz:t.npz"]
seeds = 2
compare = [["cp", "vanilla"]]
[experiment.configs]
vanilla = {{ cascade = 0, {SMALL} }}
cp = {{ {SMALL} }}
"""


@pytest.fixture
def suite(pair, tmp_path):
    save_npz(tmp_path / "s.npz", pair[0])
    save_npz(tmp_path / "t.npz", pair[1])

    def write(text=SUITE, name="suite"):
        (tmp_path / f"{name}.toml").write_text(text)
        return "bench", tmp_path / f"{name}.toml", "--out", tmp_path

    return write


def scores(folder):
    return {
        p.name: json.loads(p.read_text())["confidence"] for p in (folder / "runs").glob("*.json")
    }


def table(cli, folder, name):
    cli("report", folder)
    return (folder / "report" / "tables" / name).read_text(encoding="utf-8")


def test_a_plugin_joins_stored_results_without_rerunning_them(cli, suite, tmp_path, heat, pair):
    assert cli.json(*suite(), "--seeds", 1) == {"stored": 0, "ran": 2, "failed": 0}
    assert "1 of 2 seeds" in table(cli, tmp_path, "mine-micro.md")
    assert cli.json(*suite()) == {"stored": 2, "ran": 2, "failed": 0}
    more = SUITE + f'heat = {{ backbone = "heat", {SMALL} }}\n'
    assert cli.json(*suite(more, "more"), "--plugin", heat) == {"stored": 4, "ran": 2, "failed": 0}
    rows = table(cli, tmp_path, "mine-micro.csv").splitlines()
    assert [row.split(",")[0] for row in rows[1:]] == ["vanilla", "cp", "heat", "Majority class"]
    alone = cli.json(
        "run",
        "--source",
        tmp_path / "s.npz",
        "--target",
        tmp_path / "t.npz",
        "--set",
        "epochs=4",
        "--set",
        "hidden=8",
        "--seeds",
        2,
    )
    assert f"{alone['micro_f1']:.2f} ± {alone['micro_f1_std']:.2f}" in rows[2]
    assert "cp against vanilla" in table(cli, tmp_path, "mine-paired.tex")
    save_npz(tmp_path / "t.npz", pair[0])
    assert cli.json(*suite())["ran"] == 4


def test_packed_runs_and_single_runs_open_side_by_side(cli, suite, tmp_path):
    cli(*suite(), "--seeds", 1)
    before = table(cli, tmp_path, "mine-micro.md")
    Store(tmp_path).pack()
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["suite.jsonl"]
    assert table(cli, tmp_path, "mine-micro.md") == before
    assert cli.json(*suite()) == {"stored": 2, "ran": 2, "failed": 0}
    assert cli.json(*suite())["stored"] == 4


@pytest.mark.slow
def test_ctrl_c_stops_a_suite_and_its_workers(suite, tmp_path):
    method, stalled = stalling(tmp_path)
    text = SUITE + 'slow = { method = "stalling", params = { epochs = 2, xi = 2 } }'
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = spawn(*suite(text), *method[:2], "--jobs", 2, **interruptible)
    worker = wait_for(stalled, process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert not psutil.pid_exists(worker)


def test_a_killed_suite_resumes(cli, suite, tmp_path):
    method, stalled = stalling(tmp_path)
    args = (
        *suite(SUITE + 'slow = { method = "stalling", params = { epochs = 2, xi = 2 } }'),
        *method[:2],
    )
    process = spawn(*args)
    wait_for(stalled, process)
    process.kill()
    process.communicate()
    assert cli.json(*args) == {"stored": 4, "ran": 2, "failed": 0}


def test_failures_oracles_and_users_text_in_the_report(cli, suite, tmp_path):
    extra = (
        f"'=<b>x_1|%</b>' = {{ params = {{ lr = 1e30 }} }}\npeek = {{ select = 'oracle', {SMALL} }}"
    )
    assert "diverged" in cli.fails(*suite(SUITE + extra))
    assert "'=<b>x_1|%</b>,failed" in table(cli, tmp_path, "mine-micro.csv")
    assert r"=\<b\>x\_1\|%\</b\>" in table(cli, tmp_path, "mine-micro.md")
    assert r"x\_1\textbar{}\%" in table(cli, tmp_path, "mine-micro.tex")
    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "peek (ORACLE)" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.slow
def test_processes_and_dask_give_the_same_results(cli, suite, tmp_path):
    distributed = pytest.importorskip("distributed")
    cli(*suite())
    cli(*suite()[:3], tmp_path / "jobs", "--jobs", 2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        cli(*suite()[:3], tmp_path / "dask", "--dask", cluster.scheduler_address)
    assert len(scores(tmp_path)) == 4
    assert scores(tmp_path) == pytest.approx(scores(tmp_path / "jobs"))
    assert scores(tmp_path) == pytest.approx(scores(tmp_path / "dask"))


def test_sweeps_and_probes(cli, suite, tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "POOL", 3)
    monkeypatch.setattr(trust, "BUDGETS", (20,))
    kinds = {name: f'probe = "{name}"' for name in probes.PROBES if name != "study"} | {
        "sweep": "sweep = { cascade = [0, 2] }"
    }
    text = "".join(
        f'[[experiment]]\nname = "{name}"\ntasks = ["s.npz:t.npz"]\n{line}\n'
        f"configs = {{ a = {{ {SMALL} }} }}\n"
        for name, line in kinds.items()
    )
    cli(*suite(text))
    records = {
        r["probe"]: r for r in (json.loads(p.read_text()) for p in tmp_path.glob("runs/*.json"))
    }
    assert all(0 < side["cp"] < side["vanilla"] for side in records["energy"]["energy"].values())
    assert records["frozen-head"]["oracle"]
    for trial in records["rules"]["pool"]:
        assert trial["picks"]["oracle"]["micro_f1"] == max(
            p["micro_f1"] for p in trial["picks"].values()
        )
    assert records["trust"]["coverage"] == pytest.approx(90, abs=4)
    assert "Mean error of the estimate" in table(cli, tmp_path, "trust.md")
    assert [(g["how"], g["known"]) for g in records["answers"]["gains"]] == [
        ("asked", 20),
        ("random", 20),
    ]
    assert "cascade = 2" in table(cli, tmp_path, "sweep-micro.md")
    assert len(list(tmp_path.glob("report/tables/*.md"))) == 12
    assert (tmp_path / "report" / "report.html").read_text().count("data:image/png") == 2


def test_a_study_becomes_a_preset_for_suites_and_for_run(cli, suite, tmp_path, monkeypatch):
    head = '[[experiment]]\nname = "e"\ntasks = ["s.npz:t.npz"]\n'
    search = f'{SMALL}, trials = 3, space = {{ xi = "0.1:0.5" }}'
    cli(*suite(f'{head}probe = "study"\nconfigs = {{ a = {{ {search} }} }}'))
    (record,) = (json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json"))
    assert "micro_f1" not in record
    assert len({trial["params"]["xi"] for trial in record["trials"]}) == 3
    assert record["chosen"] == max(record["trials"], key=lambda trial: trial["score"])["params"]
    assert f"xi {record['chosen']['xi']:.2g}" in table(cli, tmp_path, "e.md")

    monkeypatch.setattr(presets, "FILE", tmp_path / "presets.json")
    presets.FILE.write_text(presets.text_of([record]))
    text = head + 'configs = { a = { preset = true }, b = { preset = true, align = "none" } }'
    cells = plan.make_plan(str(suite(text)[1])).cells
    aligned, alone = (next(iter(cell.runs.values())).config["params"] for cell in cells)
    assert aligned == record["config"]["params"] | record["chosen"]
    assert alone.items() < aligned.items()

    run = ("run", "--preset", "--source", record["source"], "--target", record["target"])
    used = cli.json(*run, "--set", "epochs=1")["config"]["params"]
    assert used.items() >= (aligned | {"epochs": 1}).items()
    assert "gcn has no presets. These have: appnp" in cli.fails(*run, "--method", "gcn")
    assert "no preset for synthetic-source:synthetic-target" in cli.fails("run", "--preset")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "Did you mean 'seeds'"),
        ("seeds = 2", "seeds = 0", "seeds must be"),
        ("cascade = 0", 'backbone = "x"', "unknown backbone"),
        ("cascade = 0", "trials = 3", "put trials in the experiment"),
        ("cascade = 0", 'space = { lr = "1,2" }', "space needs trials"),
        ("seeds = 2", "oracle = true", "oracle needs trials"),
        ("seeds = 2", "trials = 0", "trials must be"),
        ("seeds = 2", 'trials = 2\nselect = "last"', "cannot compare trials"),
        ("seeds = 2", 'trials = 2\nspace = { lrr = "1,2" }', "leaves lrr to be searched"),
        ("seeds = 2", 'metrics = ["acu"]', "unknown metric"),
        ("seeds = 2", 'aliases = { x = "y" }', "unknown task or graph"),
        ("seeds = 2", 'sweep = { "target.shift" = [1] }', "only a named graph has parameters"),
        ("seeds = 2", 'probe = "study"', "a study needs trials"),
        ("s.npz:t.npz", "s.npz", "tasks must be"),
        ("]]\nname", "]\nname", "not valid TOML"),
        ("\n[[", "format_version = 9\n[[", "version 9"),
    ],
)
def test_a_wrong_suite_is_refused_before_any_run(cli, suite, tmp_path, old, new, message):
    assert message in cli.fails(*suite(SUITE.replace(old, new)))
    assert not (tmp_path / "runs").exists()


def test_the_paired_interval_is_students():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    centre, half = paired_interval((a - b).tolist())
    assert (centre - half, centre + half) == pytest.approx(
        tuple(ttest_rel(a, b).confidence_interval())
    )


MANY_FILES = "field", "growing", "numbers", "settings", "tables", "trust"


# Planning `text` would encode its texts.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in MANY_FILES))
        for name in plan.BUILT_IN
        if name not in ("text", "scoreboard")
    ],
)
def test_each_suite_is_valid_and_has_stored_runs_for_its_cells(name, root, real):
    for graph in ("acmv9", "citationv1", "dblpv7", "twitch-de", "twitch-en", "airport-usa"):
        real(graph)
    stored = json.loads(
        (root / "benchmark" / "results" / "plans" / f"{name}.json").read_text(encoding="utf-8")
    )
    planned = plan.make_plan(name).to_json()
    assert [cell[:4] for cell in planned["cells"]] == [cell[:4] for cell in stored["cells"]]
