"""What a user made stays, every option acts, and a damaged result says so."""

import errno
import shutil

import pandas as pd
import pytest
from tables import customers, save

from cp_benchmark import Labels
from cp_benchmark.cli import main
from cp_plugins import InputError

SHORT = ("--set", "epochs=3")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    graphs = [str(save(folder / name, customers(k, 60))) for k, name in enumerate("st")]
    assert main(["label", *graphs, *SHORT, "--out", str(folder / "result")]) == 0
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    (tmp_path / "answers.csv").write_text("id,label\nn1-0,yes\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("flag", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    "command",
    [
        ("ask", "result", "t", "--count", 2, "--known", "answers.csv", "--out", "answers.csv"),
        ("predict", "result", "t", "--out", "t/nodes.csv"),
        ("predict", "result", "t", "--out", "s/../t/edges.csv"),
    ],
)
def test_no_output_replaces_an_input(command, flag, here, cli):
    before = (here / command[-1]).read_bytes()
    assert "input" in cli.fails(*command, *flag)
    assert (here / command[-1]).read_bytes() == before


def test_a_result_folder_stays_itself_and_keeps_the_users_files(here, cli):
    folder = here / "result"
    for name in ("notes.txt", "report/mine.txt"):
        (folder / name).write_text("mine")
    before = folder.stat().st_ino
    cli("label", "s", "t", *SHORT, "--out", folder, "--overwrite")
    assert folder.stat().st_ino == before
    assert (folder / "notes.txt").read_text() == (folder / "report/mine.txt").read_text() == "mine"


def test_an_outputs_extension_decides_its_format(here, cli):
    for name in ("p.csv", "p.tsv", "p.parquet"):
        cli("predict", "result", "t", "--out", name)
    expected = list(pd.read_csv("p.csv").label)
    assert list(pd.read_csv("p.tsv", sep="\t").label) == expected
    assert list(pd.read_parquet("p.parquet").label) == expected
    assert ".docx" in cli.fails("predict", "result", "t", "--out", "p.docx")


def test_a_stored_run_replays_its_options(here, cli):
    options = "--ignore", "noise", "--known", "answers.csv", "--coverage", 0.8
    cli("run", "--source", "s", "--target", "t", *SHORT, *options, "--out", "first")
    cli("run", "--config", "first/result.json", "--out", "second")
    first, second = (pd.read_csv(f"{name}/predictions.csv") for name in ("first", "second"))
    assert "set" in first and first.equals(second)


@pytest.mark.parametrize("name", ["model.pt", "result.json", "predictions.csv"])
def test_a_cut_file_of_a_result_is_refused_by_name(name, here):
    path = here / "result" / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        Labels.load(here / "result")


def test_a_full_disk_is_one_message(here, cli, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = (here / "result/model.pt").read_bytes()
    monkeypatch.setattr("os.fsync", full)
    message = cli.fails("label", "s", "t", *SHORT, "--out", "result", "--overwrite")
    assert "No space" in message and "model.pt" in message
    assert (here / "result/model.pt").read_bytes() == before
