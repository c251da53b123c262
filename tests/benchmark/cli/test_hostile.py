"""Odd terminals, names and working folders."""

import json
import os
import subprocess
import sys

import pytest
from helpers import QUICK
from tables import customers, save

from cp_benchmark.report import formats
from cp_benchmark.report.blocks import Table
from cp_benchmark.suites.execute import places_on_hosts


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
@pytest.mark.slow
def test_a_study_under_cp1252_with_odd_names_beside_a_random_py(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    source, out = os.fsdecode(b"caf\xe9"), os.fsdecode(b"why?100%#\xe9")
    for name in (source, "new"):
        nodes, edges = customers(len(name), 40)
        save(tmp_path / name, (nodes.replace("yes", "はい"), edges))
    args = ("tune", "--source", source, "--target", "new", "--out", out, "--jobs", "2", *QUICK)
    done = subprocess.run(
        [sys.executable, "-m", "cp_benchmark", *args, "--trials", "2", "--seeds", "1"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / out / "result.json").read_bytes())["source"] == source
    assert (tmp_path / out / "study.db").is_file()
    assert {path.name for path in tmp_path.iterdir()} == {"random.py", source, "new", out}


@pytest.mark.parametrize("url", ["postgresql://me:s3 cr/et@db/x", "postgresql://db/x?password=s3"])
def test_a_usage_error_shows_no_password(url, cli, capsys):
    for args in (("tune", "--storag", url), ("tune", "--trials", url), (url,)):
        with pytest.raises(SystemExit):
            cli(*args)
        error = capsys.readouterr().err
        assert "postgresql://" in error and "s3" not in error
    assert "s3" not in cli.fails("data", url)


def test_control_characters_reach_no_terminal_or_table(cli, tmp_path):
    nodes, edges = customers(0, 30)
    save(tmp_path / "a", (nodes.rename(columns={"score": "\x1b[2J", "noise": "b"}), edges))
    save(tmp_path / "b", (nodes, edges))
    error = cli.fails("run", "--source", tmp_path / "a", "--target", tmp_path / "b")
    assert "\\x1b[2j" in error and "\x1b" not in error
    table = Table("t", "a\x00", ["\x1b[2J"], [["b\x7f\r\n\u202e"]])
    for text in (formats.latex(table), formats.markdown(table)):
        assert all(line.isprintable() for line in text.split("\n"))


def test_dask_workers_take_each_machines_gpus_in_turn():
    workers = ["tcp://a:2", "tcp://b:1", "tcp://a:1"]
    assert places_on_hosts(workers) == {"tcp://a:1": 0, "tcp://a:2": 1, "tcp://b:1": 0}
