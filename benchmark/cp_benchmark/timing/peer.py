"""``cpgda bench peer``: our baselines beside PyGDA's, with equal architectures and settings."""

import sys
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from cp_baselines.common import ppmi
from cp_baselines.pygda.foreign import pygda_model
from cp_benchmark.data.task import load_task
from cp_benchmark.timing.measure import Row, isolated, now, time_fit, timed
from cp_benchmark.timing.speed import TASK
from cp_plugins.errors import TooLargeError
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.synthetic import shifted_pair
from cp_plugins.training.memory import free_memory

_SHARED = {"lr": 1e-3, "weight_decay": 1e-3}
# PyGDA's keywords, and the parameters that give our method the same network and loss.
PAIRS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "A2GNN": (
        {"num_layers": 2, "t_pnums": 10, "dropout": 0.5},
        {"layers": 2, "target_steps": 10, "dropout": 0.5, "estimator": "published"},
    ),
    "AdaGCN": (
        {"num_layers": 2},
        {"form": "plain", "middle": 0, "embedding": 128, "dropout": 0.1, "units": 40}
        | {"activation": "relu", "critic_steps": 10, "samples": 0},
    ),
    "ASN": ({"dropout": 0.3}, {"embedding": 128, "dropout": 0.3}),
    "UDAGCN": ({"num_layers": 2}, {"embedding": 128, "dropout": 0.1}),
    "GRADE": ({"num_layers": 5, "dropout": 0.2}, {"layers": 5, "dropout": 0.2}),
    "ACDNE": ({"dropout": 0.5}, {"batch": 50, "dropout": 0.5, "optimiser": "adam"}),
}
_A2GNN_BYTES = 19e9


def _theirs(name: str, device: str) -> Row:
    task = load_task(*TASK)
    source, target = (
        task.source.to_pyg().to(device),
        LabelledGraph(task.target).to_pyg().to(device),
    )
    target.y = source.y.new_zeros(task.target.num_nodes) + len(task.classes) - 1
    # A2GNN has no set-up and takes minutes an epoch, so its first epoch is the measurement.
    keywords = {**_SHARED, **PAIRS[name][0], "epoch": 1 if name == "A2GNN" else 2, "device": device}
    model = pygda_model(name, task.target.num_features, len(task.classes), 128, **keywords)

    def train(tick: Any) -> None:
        with patch.object(sys.modules[type(model).__module__], "logger", tick):
            model.fit(source, target)

    return timed(train, device)


def _ours(name: str, device: str) -> Row:
    task = load_task(*TASK)
    params = {**_SHARED, **PAIRS[name][1], "hidden": 128, "epochs": 4 if name == "ACDNE" else 10}
    return time_fit({"method": name.lower(), "params": params}, task.source, task.target, device)


def _ppmi_seconds(name: str, device: str) -> float:
    task = load_task(*TASK)
    build = ppmi.walk_operator if name == "UDAGCN" else ppmi.step_operator
    build(shifted_pair(60, 16)[0].graph)
    start = now(device)
    for graph in (task.source.graph, task.target):
        build(graph.to(device))
    return now(device) - start


def compare(name: str, device: str) -> list[Row]:
    pygda_model(name, 2, 2, 2, num_layers=2)  # fails early, and clearly, without PyGDA
    if name == "A2GNN" and free_memory(torch.device(device)) < _A2GNN_BYTES:
        raise TooLargeError("PyGDA's A2GNN needs about 19 GB. Leave it out with --only")
    theirs, ours = isolated(_theirs, name, device), isolated(_ours, name, device)
    row = {
        "Method": name,
        "PyGDA's epoch (s)": theirs["epoch"],
        "Our epoch (s)": ours["epoch"],
        "Times faster": theirs["epoch"] / ours["epoch"],
        "PyGDA's peak (GB)": theirs["gb"],
        "Our peak (GB)": ours["gb"],
    }
    if name in ("UDAGCN", "ACDNE"):
        row["PyGDA's set-up (s)"] = theirs["first"] - theirs["epoch"]
        row["Our PPMI (s)"] = _ppmi_seconds(name, device)
    return [row]


PARTS = {name.lower(): partial(compare, name) for name in PAIRS}
