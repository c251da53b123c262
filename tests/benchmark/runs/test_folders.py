"""A result is never lost, mixed or stale."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK

from cp_benchmark.runs import folders

NAMES = ("result.json", "model.pt", "report/report.html")
STEPS = ("os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir", "open")


def contents(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(f): (folder / f).read_text() for f in files if not str(f).startswith(".")}


def write(folder, names, text):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)


REPLACING = f"""
import itertools, os, pathlib, sys
from cp_benchmark.runs import folders
step, folder, count = int(sys.argv[1]), pathlib.Path(sys.argv[2]), itertools.count()
sys.addaudithook(lambda event, _: event in {STEPS} and next(count) == step and os._exit(9))
with folders.replacing(folder, [folder / "report/old.csv"]) as aside:
    for name in {NAMES}:
        (aside / name).parent.mkdir(exist_ok=True, parents=True)
        (aside / name).write_text("new")
os._exit(0)
"""


def killed_at(step, folder):
    """The exit code of a process that replaces the result, and dies at that call on files."""
    return subprocess.run([sys.executable, "-c", REPLACING, str(step), folder]).returncode


def test_a_kill_at_each_step_leaves_the_old_result_or_the_new(tmp_path):
    folder, seen = tmp_path / "out", []
    old = dict.fromkeys((*NAMES, "report/old.csv", "notes.txt"), "old")
    new = dict.fromkeys(NAMES, "new") | {"notes.txt": "old"}
    for step in itertools.count():
        for left in tmp_path.iterdir():
            shutil.rmtree(left)
        write(folder, old, "old")
        code = killed_at(step, folder)
        folders.finish(folder)
        seen.append([old, new].index(contents(folder)))
        if code != 9:
            break
    assert code == 0 and seen == sorted(seen) and seen.count(0) > 5 and seen.count(1) > 2
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_failed_overwrite_keeps_the_result_and_a_good_one_drops_its_report(
    cli, tmp_path, monkeypatch
):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(*_):
        raise OSError("No space left on device")

    cli("run", *QUICK, "--out", tmp_path)
    cli("report", tmp_path)
    write(tmp_path, ["report/tables/mine.csv"], "mine")
    before, again = files(), ("run", *QUICK, "--set", "lr=0.1", "--out", tmp_path, "--overwrite")
    with monkeypatch.context() as patch:
        patch.setattr("cp_benchmark.runs.outputs.write_columns", full)
        assert "No space" in cli.fails(*again)
    assert files() == before
    monkeypatch.chdir(tmp_path)
    cli(*again)
    assert Path("model.pt").read_bytes() != before[tmp_path / "model.pt"]
    assert contents(tmp_path / "report") == {"tables/mine.csv": "mine"}


def test_two_runs_into_one_folder_do_not_both_succeed(cli, tmp_path):
    with folders.claimed(tmp_path / "a" / "b"):
        assert "another run" in cli.fails("run", "--out", tmp_path / "a" / "b", "--overwrite")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["report.html", "tables/scores.csv"])
def test_a_report_replaces_only_a_report(name, cli, tmp_path):
    cli("run", *QUICK, "--out", tmp_path / "run")
    write(out := tmp_path / "paper", [name], "mine")
    assert "already exists" in cli.fails("report", tmp_path / "run", "--out", out)
    assert contents(out) == {name: "mine"}
    cli("report", tmp_path / "run", "--out", out, "--overwrite")
    fresh = contents(out)
    for suffix in ("md", "csv", "tex"):
        shutil.copy(out / f"tables/scores.{suffix}", out / f"tables/gone.{suffix}")
    cli("report", tmp_path / "run", "--out", out)
    assert contents(out) == fresh
