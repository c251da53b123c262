"""The docs' commands run, and their tables are those of the stored results."""

import csv
import re
import runpy
import shlex
import shutil

import pytest
from helpers import QUICK


def blocks(root, page, language):
    text = (root / page).read_text(encoding="utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def words_and_numbers(line):
    number = r"\d+(?:\.\d+)?"
    return tuple(re.sub(number, "#", line).split()), list(map(float, re.findall(number, line)))


@pytest.fixture
def scratch(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_guide_leads_from_files_to_predictions(root, scratch, cli):
    for command in "".join(blocks(root, "docs/guide.md", "sh")).splitlines():
        cli(*shlex.split(command)[1:])
        if " ask " in command:
            asked = scratch / "asked.csv"
            asked.write_text(asked.read_text().replace(",\n", ",basic\n", 2))

    def rows(path):
        return list(csv.DictReader((scratch / path).read_text().splitlines()))

    def labels(path):
        return {row["id"]: row["label"] for row in rows(path)}

    first, better = labels("result/predictions.csv"), labels("better/predictions.csv")
    assert first.keys() >= {k for k, v in labels("examples/members/nodes.csv").items() if not v}
    assert set(first.values()) == {"basic", "business", "family"}
    assert [better[key] for key, label in labels("asked.csv").items() if label] == ["basic"] * 2
    assert labels("labels.csv") == first
    assert list(labels("across/predictions.csv")) == [f"N-{k:03d}" for k in range(1, 31)]
    assert all(key.startswith("O-") for key in labels("returns/predictions.csv"))
    assert set(labels("returns/predictions.csv").values()) == {"yes", "no"}
    chances = [float(row["p_yes"]) for row in rows("support/predictions.csv")]
    assert len(chances) == 400 and chances == sorted(chances, reverse=True)
    assert labels("next.csv") == labels("support/predictions.csv")
    for row in rows("revenue/predictions.csv"):
        assert float(row["low"]) < float(row["label"]) < float(row["high"])


def test_the_readmes_commands_run_and_print_what_it_shows(root, scratch, cli, real):
    """The installs are left to the packaging tests, and long fits are cut short."""
    text = "".join(blocks(root, "README.md", "sh")).replace(" && ", "\n")
    *others, last = (
        shlex.split(line, comments=True)[1:]
        for line in text.splitlines()
        if line.startswith("cpgda")
    )
    printed = dict(map(words_and_numbers, cli(*last).splitlines()))
    for words, numbers in map(words_and_numbers, blocks(root, "README.md", "text")[0].splitlines()):
        assert printed[words] == pytest.approx(numbers, abs=1)  # for another processor's rounding
    real("dblpv7")
    real("acmv9")
    for command in others:
        short = ("--trials", 1) if command[0] == "tune" else ()
        assert cli.json(*command, *QUICK, "--seeds", 1, *short)["micro_f1"] > 0
    names = {}
    exec(blocks(root, "README.md", "python")[1], names)
    assert len(names["result"].predictions) == 30


def test_the_reference_runs(root, scratch):
    names = {}
    for block in blocks(root, "docs/reference.md", "python"):
        exec(block, names)
    assert names["again"].equals(names["result"].predictions)
    assert names["labels"].shape == (names["target"].num_nodes,)
    assert len(names["support"].predictions) == 400
    assert len(names["scores"]["runs"]) == names["best"]["study"]["trials"]["complete"] == 2


@pytest.mark.slow
def test_the_commands_of_the_other_pages_run(root, scratch, cli, real):
    """Long fits are cut short. tox and torchrun have tests of their own."""
    real("dblpv7"), real("acmv9"), real("citationv1")
    short = {
        "run": ("--set", "epochs=2", "--seeds", 1),
        "tune": ("--set", "epochs=2", "--seeds", 1, "--trials", 2),
        "bench": ("--only", "compare", "--configs", "Logistic regression", "--seeds", 1),
    }
    ran = set()
    for page in sorted({*(root / "docs").glob("*.md")} - {root / "docs" / "guide.md"}):
        shutil.rmtree("result", ignore_errors=True)  # each page stands alone
        for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8")):
            for line in block.splitlines():
                program, command, *words = shlex.split(line, comments=True)
                assert program == "cpgda", line
                part = ("--only", "graphs", "--seeds", 1) if "scoreboard" in words else ()
                cli(command, *words, *(part or short.get(command, ())))
                ran.add(command)
    assert ran >= {"run", "tune", "bench", "report", "label", "forecast", "adapt", "data"}


def test_the_manual_is_short(root):
    pages = [page.read_text(encoding="utf-8") for page in (root / "docs").glob("*.md")]
    assert len(pages) <= 14
    assert len(" ".join(pages).split()) <= 20_000


def test_tables_plots_and_presets_agree_with_the_stored_results(root):
    update = runpy.run_path(root / "docs" / "update.py")
    sections = update["sections_of"](update["RESULTS"])
    for page, text in update["texts"](sections).items():
        assert page.read_text(encoding="utf-8") == text, f"run python docs/update.py: {page.name}"
    plots = update["plots"](sections)
    assert set(plots) == set((update["RESULTS"] / "plots").iterdir())
    for path, plot in plots.items():
        assert update["digest"](plot) in path.read_text(encoding="utf-8"), f"{path.name} is stale"


def test_links_between_pages_resolve(root):
    pages = "*.md", "docs/*.md", "baselines/*.md", "benchmark/results/*.md"
    for page in (page for pattern in pages for page in root.glob(pattern)):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


def test_each_table_stands_once_and_each_anchor_exists(root):
    pages = {page.name: page.read_text(encoding="utf-8") for page in (root / "docs").glob("*.md")}
    tables = re.findall(r"<!-- table: (\S+)", "".join(pages.values()))
    assert len(tables) == len(set(tables))
    pages["README.md"] = (root / "README.md").read_text(encoding="utf-8")
    for name, text in pages.items():
        for page, anchor in re.findall(r"\]\((?:docs/)?([\w.]*)#([^)]+)\)", text):
            titles = re.findall(r"(?m)^#+ (.*)", pages[page or name])
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, (name, page, anchor)
