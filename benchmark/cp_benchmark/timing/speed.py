"""``cpgda bench speed``: the paper's models against the ordinary way, a copy, and graph size."""

import subprocess
import sys
from functools import partial
from statistics import median

import torch

from cp_benchmark.data.task import load_task
from cp_benchmark.timing import large, layers, ordinary, release, sampled, shapes
from cp_benchmark.timing.measure import Row, isolated, now, time_fit, timed
from cp_plugins.adapter import GraphAdapter
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.synthetic import generate, shifted_pair
from cp_plugins.kernels.buffers import recycling
from cp_plugins.methods.base import Parts
from cp_plugins.training import memory

TASK = ("dblpv7", "acmv9")
SMALL = 30
BACKBONES = ("appnp", "gprgnn", "elastic")
COMPARED_EPOCHS, ROUNDS, SCALE_EPOCHS = 15, 3, 3


def _ours(backbone: str, params: dict, device: str) -> Row:
    task = load_task(*TASK)
    return time_fit({"backbone": backbone, "params": params}, task.source, task.target, device)


def _side_by_side(backbone: str, device: str) -> Row:
    """Ours and the baseline in turns, since a shared machine's speed drifts."""
    params, task = {"epochs": COMPARED_EPOCHS, "defaults": "paper"}, load_task(*TASK)
    values = GraphAdapter(backbone=backbone, params=params).recipe().values
    source, target = (side.to_pyg().to(device) for side in shifted_pair(60, 16))
    ordinary.fit(backbone, source, target, {**values, "epochs": 1}, lambda: None)
    source, target = (s.to_pyg().to(device) for s in (task.source, LabelledGraph(task.target)))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(_ours(backbone, params, device)["fit"])
        theirs.append(timed(partial(ordinary.fit, backbone, source, target, values), device)["fit"])
    return {
        f"{COMPARED_EPOCHS} epochs (s)": median(ours),
        "Baseline (s)": median(theirs),
        "Times faster": median(b / a for a, b in zip(ours, theirs, strict=True)),
    }


def fits(device: str) -> list[Row]:
    whole = {backbone: isolated(_ours, backbone, {}, device) for backbone in BACKBONES}
    return [
        {
            "Backbone": backbone,
            **isolated(_side_by_side, backbone, device),
            "Default fit (s)": times["fit"],
            "Epoch (ms)": 1000 * times["epoch"],
            "Peak (GB)": times["gb"],
        }
        for backbone, times in whole.items()
    ]


def _fit_and_predict(method: str, device: str) -> float:
    task = load_task(*TASK)
    start = now(device)
    GraphAdapter(method, device=device).fit(task.source, task.target).predict(task.target)
    return now(device) - start


def auto(device: str) -> list[Row]:
    GraphAdapter("auto", device=device).fit(*shifted_pair(60, 16))
    rounds = [[_fit_and_predict(m, device) for m in ("auto", "cp-plus")] for _ in range(ROUNDS)]
    ours, plus = (median(times) for times in zip(*rounds, strict=True))
    return [{"auto (s)": ours, "cp-plus (s)": plus, "Ratio": median(a / b for a, b in rounds)}]


@recycling()
def copy(device: str) -> list[Row]:
    """Eight APPNP steps at width 128, against eight copies from one array to the other."""
    task, backbone, threads, rows = load_task(*TASK), APPNP(), torch.get_num_threads(), []

    def copies(x: torch.Tensor, spares: list[torch.Tensor]) -> None:
        for k in range(backbone.steps):
            x = spares[k % 2].copy_(x)

    for count in sorted({1, threads}):
        torch.set_num_threads(count)
        for name, graph in zip(TASK, (task.source.graph, task.target), strict=True):
            graph, times = graph.to(device), []
            x, *spares = (torch.randn(graph.num_nodes, 128, device=device) for _ in range(3))
            for _ in range(100):
                start = now(device)
                backbone(x, graph)
                middle = now(device)
                copies(x, spares)
                times.append((middle - start, now(device) - middle))
            steps, copied = (1000 * median(column) for column in zip(*times, strict=True))
            row = {"Graph": name, "Threads": count, "Steps (ms)": steps, "Copies (ms)": copied}
            rows.append(row | {"Ratio": steps / copied})
    return rows


def _at_scale(backbone: str, nodes: int, device: str) -> Row:
    source = generate(nodes, 128, degree=10, signal=3)
    target = generate(nodes, 128, degree=10, signal=3, shift=1, seed=1)
    choices = {"backbone": backbone, "params": {"epochs": SCALE_EPOCHS, "sampling": "full"}}
    parts = Parts(GraphAdapter(**choices).recipe(), 128, 4, True)  # type: ignore[arg-type]
    needed = memory.estimate(parts, [side.graph.to(device) for side in (source, target)])
    times = time_fit(choices, source, target.graph, device)
    return {
        "Backbone": backbone,
        "Nodes": nodes,
        "Edges": source.graph.num_edges,
        "Epoch (s)": times["epoch"],
        f"{SCALE_EPOCHS} epochs with set-up (s)": times["fit"],
        "Peak (GB)": times["gb"],
        "Estimate for training (GB)": needed / 1e9,
    }


def scale(device: str) -> list[Row]:
    sizes = (("appnp", 100_000), ("appnp", 1_000_000), ("elastic", 100_000))
    return [isolated(_at_scale, backbone, nodes, device) for backbone, nodes in sizes]


def _import_torch(device: str) -> float:
    begun = now(device)
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return now(device) - begun


def start(device: str) -> list[Row]:
    """A whole ``run`` of cp-plus, in turns with a process that only imports torch."""
    rounds = []
    for _ in range(ROUNDS):
        imported = _import_torch(device)
        graphs = "--source", TASK[0], "--target", TASK[1]
        found = large.command("run", *graphs, "--method", "cp-plus", "--device", device)
        fit = found["result"]["runs"][0]["seconds"]
        rounds.append([imported, fit, found["seconds"] - fit, (found["seconds"] - fit) / imported])
    header = "import torch (s)", "The fit (s)", "All else (s)", "Times the import"
    return [dict(zip(header, map(median, zip(*rounds, strict=True)), strict=True))]


def small(device: str) -> list[Row]:
    """``label`` and ``predict`` on 30 nodes, in turns with a process that only imports torch."""
    rounds = []
    with large.exported(SMALL) as folder:
        source, target, out = folder / "source", folder / "target", folder / "result"
        options = "--overwrite", "--device", device
        for _ in range(3 * ROUNDS):  # since each is short, and varies by a fifth
            imported = _import_torch(device)
            label = large.command("label", source, target, "--out", out, *options)
            predict = large.command("predict", out, target, "--out", folder / "new.csv", *options)
            rounds.append([imported, label["seconds"] / imported, predict["seconds"] / imported])
    header = "import torch (s)", "label, in imports", "predict, in imports"
    return [dict(zip(header, map(median, zip(*rounds, strict=True)), strict=True))]


def _beside_pyg(device: str) -> list[Row]:
    return [isolated(sampled.compare, large.MILLION, device)]


PARTS = {"fits": fits, "auto": auto, "copy": copy, "scale": scale, "start": start}
PARTS |= {"million": large.million, "batches": large.batches, "accuracy": large.accuracy}
PARTS |= {
    "small": small,
    "one-graph": shapes.one_graph,
    "databases": shapes.databases,
    "layers": layers.beside_pyg,
    "classes": shapes.classes,
}
ON_REQUEST = {"seeds": large.seeds, "ten-million": large.ten_million, "pyg": _beside_pyg}
ON_REQUEST |= {"release": release.compare, "limited": large.limited}
"""These need an hour, a large machine, Linux, PyG's compiled samplers, or an earlier release."""
