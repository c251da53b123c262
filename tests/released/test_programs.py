"""The programs that the docs of 0dd0d3b showed still work. They are the whole promise to programs.

Long fits are cut short. The pages hold only their blocks of code, as record.py copied them.
"""

import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from helpers import QUICK

from cp_benchmark.suites.plan import make_plan
from cp_benchmark.testing import check_column
from cp_plugins import GraphAdapter, MethodSpec, testing
from cp_plugins.methods.plain import Plain

PROGRAMS = Path(__file__).parent / "0dd0d3b" / "programs"
SHORT = {
    "label": ("--set", "epochs=6", "--overwrite"),
    "run": ("--set", "epochs=2", "--set", "hidden=8", "--seeds", 1),
    "tune": (*QUICK, "--seeds", 1, "--trials", 1),
    "bench": ("--configs", "Logistic regression", "--tasks", "acmv9:dblpv7", "--seeds", 1),
}
NAMED_IN_PROSE = (
    "cp_baselines.pygda.APPNPCP",
    "cp_benchmark.Cells",
    "cp_benchmark.Prediction",
    "cp_plugins.Epoch",
    "cp_plugins.FromPyG",
    "cp_plugins.Split",
    "cp_plugins.backbones.walked.propagated",
    "cp_plugins.kernels.runtime.reference",
    "cp_plugins.nn.frozen.Frozen",
    "cp_plugins.registry.builtin.source_free",
)


def blocks(page, language):
    text = (PROGRAMS / page).read_text(encoding="utf-8")
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.fixture(autouse=True)
def scratch(root, tmp_path, monkeypatch):
    """Today's example data, with the release's plugins and suites."""
    shutil.copytree(root / "examples", tmp_path / "examples")
    shutil.copytree(PROGRAMS / "examples", tmp_path / "examples", dirs_exist_ok=True)
    shutil.copy(PROGRAMS / "examples/heat-plugin/cpgda_heat.py", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [pytest.param("README.md", marks=pytest.mark.slow), "guide.md", "research.md", "plugins.md"],
)
def test_the_commands_run(page, cli, real):
    text = "".join(blocks(page, "sh")).replace(" && ", "\n")
    if "dblpv7" in text:
        real("dblpv7"), real("acmv9"), real("citationv1")
    commands = [shlex.split(line, comments=True) for line in text.splitlines()]
    commands = [words[1:] for words in commands if words[0] == "cpgda"]
    assert commands
    for command in commands:
        cli(*command, *SHORT.get(command[0], ()), *(("--jobs", 1) if "--jobs" in command else ()))
        if command[0] == "ask":
            asked = Path("asked.csv")
            asked.write_text(asked.read_text().replace(",\n", ",basic\n", 2))


def test_the_readmes_python_runs():
    edges = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    names = {"h_source": torch.eye(3), "h_target": 2 * torch.eye(3)}
    names |= {"source_edges": edges, "target_edges": edges}
    for block in blocks("README.md", "python"):
        exec(block, names)
    assert len(names["result"].predictions) == 30
    assert names["gap"] > 0


def test_the_api_pages_python_runs():
    """The last block gets a small generated pair in the place of the citation graphs."""
    names = {}
    for block in blocks("api.md", "python"):
        block = block.replace('"dblpv7"', '"synthetic-graph[nodes=60]"')
        block = block.replace('"acmv9"', '"synthetic-graph[nodes=60,seed=1]"')
        exec(block.replace("trials=30", "trials=2").replace("range(5)", "range(1)"), names)
    assert names["again"].equals(names["result"].predictions)
    assert names["labels"].shape == (names["target"].num_nodes,)
    assert 0.5 <= names["best"]["config"]["params"]["xi"] <= 3


def test_the_example_plugins_and_suites_conform(pair):
    for block in blocks("plugins.md", "python"):
        exec(block, {})
    testing.check_method("confusion", plugins=["examples/confusion.py"])
    testing.check_candidate("centroids", plugins=["examples/centroids.py"])
    check_column("size", ["3 kB", "12 MB", "", "1.5 GB"] * 5, plugins=["examples/sizes.py"])
    pytest.importorskip("tensorboard")
    model = GraphAdapter(params={"epochs": 1}, plugins=["examples/board.py"])
    assert model.recipe().registry.names("callback")
    assert len(make_plan("examples/shift.toml").cells) == 8


@pytest.mark.parametrize("name", NAMED_IN_PROSE)
def test_a_documented_name_resolves(name):
    assert pkgutil.resolve_name(name).__name__ == name.rpartition(".")[2]


class Penalised(Plain):
    def penalties(self, source, target, step):
        return {"size": target.logits.square().mean()}


def test_a_method_with_penalties_sees_the_target_without_saying_so(pair):
    spec = MethodSpec("own", Penalised, backbone="appnp")
    model = GraphAdapter("own", params={"epochs": 2}, plugins=[spec]).fit(*pair)
    assert all(model.history_.losses["size"])
