"""``cpgda bench speed``: the paper's models against the ordinary way, a copy, and graph size."""

from statistics import median

import torch

from cp_benchmark.task import load_task
from cp_benchmark.timing.measure import Row, isolated, now, time_fit, timed
from cp_plugins import memory
from cp_plugins.adapter import GraphAdapter
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.kernels.buffers import recycling
from cp_plugins.method import Parts
from cp_plugins.synthetic import generate, shifted_pair

TASK = ("dblpv7", "acmv9")
BACKBONES = ("appnp", "gprgnn", "elastic")
COMPARED_EPOCHS, SCALE_EPOCHS = 20, 3


def _ours(backbone: str, params: dict, device: str) -> Row:
    task = load_task(*TASK)
    return time_fit({"backbone": backbone, "params": params}, task.source, task.target, device)


def _ordinary(backbone: str, params: dict, device: str) -> Row:
    from cp_benchmark.timing import ordinary

    values, task = GraphAdapter(backbone=backbone, params=params).recipe().values, load_task(*TASK)
    tiny = [side.to_pyg().to(device) for side in shifted_pair(60, 16)]
    ordinary.fit(backbone, *tiny, {**values, "epochs": 1}, lambda: None)  # type: ignore[call-arg]
    source, target = (
        side.to_pyg().to(device) for side in (task.source, task.training_target(False))
    )
    return timed(lambda tick: ordinary.fit(backbone, source, target, values, tick), device)


def fits(device: str) -> list[Row]:
    rows = []
    for backbone in BACKBONES:
        equal = {"epochs": COMPARED_EPOCHS}
        ours, other = (isolated(f, backbone, equal, device) for f in (_ours, _ordinary))
        whole = isolated(_ours, backbone, {}, device)
        rows.append(
            {
                "Backbone": backbone,
                f"{COMPARED_EPOCHS} epochs (s)": ours["fit"],
                "Baseline (s)": other["fit"],
                "Times faster": other["fit"] / ours["fit"],
                "Default fit (s)": whole["fit"],
                "Epoch (ms)": 1000 * whole["epoch"],
                "Peak (GB)": whole["gb"],
                "Baseline's peak (GB)": other["gb"],
            }
        )
    return rows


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
    choices = {"backbone": backbone, "params": {"epochs": SCALE_EPOCHS}}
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


PARTS = {"fits": fits, "copy": copy, "scale": scale}
