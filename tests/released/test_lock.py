"""What each release offered keeps working. Their folders were written by record.py."""

import json
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from surface import flags, signature

from cp_benchmark.suites.store import Store
from cp_plugins import Graph, GraphAdapter

RELEASES = [Path(__file__).with_name(commit) for commit in ("f6400e1", "1b45a7a")]


def recorded(name):
    """From all releases: each key of that file, with its value."""
    return [
        pytest.param(key, value, id=f"{release.name}-{key}")
        for release in RELEASES
        for key, value in json.loads((release / f"{name}.json").read_bytes()).items()
    ]


# ACDNE with a backbone, whose training was wrong: an epoch was a single step.
WITHDRAWN = {
    "62100fae34ef8f43",
    "0e5cd789d722d366",
    "303e507d31acb2e9",
    "f8dee211f66fb346",
    "24724e6eb3573201",
    "7fdffbf5f67e2084",
    "6c6f0cf87c9b46b4",
    "86f3ae2d95edc1c4",
    "729959547cb9501e",
}
# Matcha on a model with CP and a bias in its head, whose figures were an artefact.
WITHDRAWN |= set(
    """22adaac3f91ec52c 4144ec0fc81c6086 d83bbca70513d0d5 c40b8b1b43fdfb81 b60f8ae328a09649
    b0965ab9251eb135 220ae2dc60cc3777 8870bcbc46c13d68 1d1a264d5107b489 fb5cc307e4677086
    063e04a53b4ff774 3004c8c3f8be34f6 89024ddd4e928a31 dc94513dfa780c5a 8c19d460c16c0675
    88a2f2efe526ef0b 67bd009849d39176 2569fc9bceb8a58c""".split()  # noqa: SIM905
)
DIVERGED = {"bf6413750f023370"}  # an oracle run of ACDNE, which is stored as failed


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_names_and_signatures(release):
    for name, then in json.loads((release / "surface.json").read_bytes()).items():
        value = pkgutil.resolve_name(name)
        if then is None:
            continue
        required = {name for name, _, default in then if default == "required"}
        # An argument that has become optional breaks no program.
        now = [[*p[:2], "required"] if p[0] in required else p for p in signature(value)]
        assert [p for p in then if p not in now] == [], name
        ordered = [p for p in then if "POSITIONAL" in p[1]]
        assert now[: len(ordered)] == ordered, name
        added = [p for p in now if p not in then and not p[1].startswith("VAR")]
        assert all(default != "required" for *_, default in added), name


@pytest.mark.parametrize(("command", "released"), recorded("flags"))
def test_flags(command, released):
    now = flags()[command]
    for name, then in released.items():
        assert (now[name]["default"], now[name]["switch"]) == (then["default"], then["switch"])
        assert set(then["choices"]) <= set(now[name]["choices"]), name
    required = [[n for n, flag in side.items() if flag["required"]] for side in (now, released)]
    assert set(required[0]) <= set(required[1])


@pytest.mark.parametrize(
    "path",
    [path for release in RELEASES for path in sorted((release / "models").iterdir())],
    ids=lambda path: f"{path.parts[-3]}-{path.name}",
)
def test_saved_and_pickled_models_predict_as_they_did(path):
    pickled = path.suffix == ".pickle"
    model = pickle.loads(path.read_bytes()) if pickled else GraphAdapter.load(path, "cpu")
    graph = Graph(*np.load(path.parents[1] / "graph.npz").values())
    expected = np.load(path.parents[1] / "probabilities.npz")[path.stem]
    np.testing.assert_allclose(model.predict_proba(graph), expected, atol=1e-4)
    assert model.predict(graph).tolist() == (2 * expected.argmax(1) + 1).tolist()


@pytest.mark.parametrize(("suite", "keys"), recorded("keys"))
def test_stored_runs_keep_their_keys(suite, keys, root):
    """The suites' own tests show that the stored plans are those that the code makes."""
    kept = set(keys) - WITHDRAWN
    store = Store(root / "benchmark" / "results")
    assert kept <= {key for cell in store.plans()[suite]["cells"] for key in cell[-1]}
    assert {key for key in kept if not store.is_done(key)} <= DIVERGED
