"""A run's key covers what its method reads, and its record says which code made it."""

import json
import subprocess

import numpy as np
import pytest

from cp_benchmark.suites.plan import make_plan, suite_task
from cp_plugins import BackboneSpec, Param, __version__
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.graph.synthetic import generate

SUITE = """
[[experiment]]
name = "keys"
tasks = ["source.npz:source.npz"]
[experiment.configs]
trees = { method = "trees", params = { rounds = 2 } }
plain = { params = { epochs = 1 } }
masked = { params = { epochs = 1, train_mask = true } }
"""


@pytest.fixture
def suite(tmp_path):
    """Writes the graph in some form, and gives each configuration's key."""
    data = generate(40, 3, 2)
    ends = np.random.default_rng(0).integers(40, size=(2, 90))
    (tmp_path / "keys.toml").write_text(SUITE)

    def keys(reverse=False, trained=30):
        arrays = {
            "edge_index": ends[::-1] if reverse else ends,
            "train_mask": np.arange(40) < trained,
        }
        np.savez(tmp_path / "source.npz", x=data.graph.matrix, y=data.y, **arrays)
        return {cell.label: [*cell.runs] for cell in make_plan(str(tmp_path / "keys.toml")).cells}

    return keys


def test_direction_and_train_mask_change_the_keys_of_runs_that_read_them(suite):
    usual = suite()
    for other, changed in ((suite(reverse=True), "trees"), (suite(trained=20), "masked")):
        assert [label for label in usual if usual[label] != other[label]] == [changed]


def test_a_run_from_before_keeps_its_key_until_the_edges_are_reversed(suite, cli, root, tmp_path):
    bench = "bench", tmp_path / "keys.toml", "--configs", "trees", "--out", tmp_path / "out"
    (key,) = suite()["trees"]
    cli(*bench)
    path = tmp_path / "out" / "runs" / f"{key}.json"
    record = json.loads(path.read_bytes())
    assert record["versions"]["cpgda"] == __version__
    if (root / ".git").exists():
        head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root, text=True)
        assert record["commit"].startswith(head[:12])

    run = make_plan(str(tmp_path / "keys.toml")).cells[0].runs[key]
    released = run.earlier_key(suite_task(run.source, run.target, ()).hashes)
    del record["commit"], record["further_hashes"]
    path.unlink()
    path.with_stem(released).write_text(json.dumps(record))
    assert cli.json(*bench)["stored"] == 1
    suite(reverse=True)
    assert cli.json(*bench)["ran"] == 1


def test_a_revision_changes_the_key_and_a_plugins_added_parameter_does_not(suite, tmp_path):
    suite()
    (tmp_path / "keys.toml").write_text(SUITE + 'own = { backbone = "own" }')

    def keys(*params, revision=0):
        spec = BackboneSpec("own", APPNP, params=params, revision=revision)
        return [[*cell.runs] for cell in make_plan(str(tmp_path / "keys.toml"), (spec,)).cells]

    usual, revised = keys(), keys(revision=1)
    assert revised[:-1] == usual[:-1]
    assert revised[-1] != usual[-1]
    assert keys(Param("alpha", 0.1, added=True)) == usual
    assert keys(Param("alpha", 0.1)) != usual
