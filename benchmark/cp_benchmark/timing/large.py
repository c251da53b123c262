"""``cpgda bench speed`` on large generated graphs, which score under 90."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

from cp_benchmark.data.task import load_task
from cp_benchmark.timing.measure import Row, isolated, time_fit
from cp_plugins.adapter import GraphAdapter
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.items import distinct_edges
from cp_plugins.graph.synthetic import generate

MILLION = 1_000_000
LIMIT_GB = 2.5
_ONE_FIT = "--set", "refit=0"  # a second fit, with the held-out labels, would double its time
CITATION = ("dblpv7", "acmv9"), ("acmv9", "dblpv7"), ("acmv9", "citationv1")


def side(nodes: int, target: bool) -> LabelledGraph:
    shift = 1.0 if target else 0.0
    return generate(
        nodes, 64, 4, degree=10, homophily=0.6, signal=1.0, shift=shift, seed=int(target)
    )


def export(folder: Path, nodes: int, target: bool) -> Row:
    data = side(nodes, target)
    folder.mkdir()
    with contextlib.ExitStack() as files:
        writer = None
        for start in range(0, nodes, MILLION):
            x, y = data.graph.matrix[start : start + MILLION], data.labels[start : start + MILLION]
            columns = {f"x{k}": column for k, column in enumerate(np.ascontiguousarray(x.T))}
            table = pa.table({"id": start + np.arange(len(x)), "label": y, **columns})
            writer = writer or files.enter_context(
                pyarrow.parquet.ParquetWriter(
                    folder / "nodes.parquet", table.schema, use_dictionary=False
                )
            )
            writer.write_table(table)
    ends = dict(zip(("source", "target"), distinct_edges(data.graph), strict=True))
    pyarrow.parquet.write_table(pa.table(ends), folder / "edges.parquet", use_dictionary=False)
    return {}


@contextlib.contextmanager
def exported(nodes: int) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        for name in ("source", "target"):
            isolated(export, Path(folder, name), nodes, name == "target")
        yield Path(folder)


def command(*arguments: object, checkout: Path | None = None, limit_gb: float = 0) -> Row:
    """A whole ``cpgda`` process: its result, its time, and the most memory that it held.

    Pages of memory-mapped files are not counted, since the system takes them back when it must.
    With a ``checkout``, the code in that folder runs instead of this. A limit needs Linux.
    """
    command = [sys.executable, "-m", "cp_benchmark", *map(str, arguments), "--json"]
    if limit_gb:
        command = ["prlimit", f"--data={round(limit_gb * 1e9)}", *command]
    start, peak, done = time.perf_counter(), 0, threading.Event()
    where: dict[str, Any] = {}
    if checkout:
        paths = os.pathsep.join(str(checkout / part) for part in ("", "baselines", "benchmark"))
        where = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": paths}}
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **where)

    def watch() -> None:
        nonlocal peak
        with contextlib.suppress(psutil.Error):
            while not done.wait(0.02):
                held = process.memory_info()
                peak = max(peak, held.rss - getattr(held, "shared", 0))

    threading.Thread(target=watch).start()
    out, errors = process.communicate()
    done.set()
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed: {errors.decode()[-2000:]}")
    return {"result": json.loads(out), "seconds": time.perf_counter() - start, "gb": peak / 1e9}


def _label(nodes: int, methods: tuple[str, ...], device: str) -> list[Row]:
    rows = []
    with exported(nodes) as folder:
        for method in methods:
            source, target, out = folder / "source", folder / "target", folder / method
            graphs = (
                ("label", source, target)
                if method == "auto"
                else ("run", "--method", method, "--source", source, "--target", target, *_ONE_FIT)
            )
            found = command(*graphs, "--out", out, "--device", device)
            name = "label" if method == "auto" else f"run --method {method}"
            rows.append({"Command": name, "Nodes a side": nodes, "Seconds": found["seconds"]})
            rows[-1] |= {"Peak (GB)": found["gb"], "Micro-F1": found["result"]["micro_f1"]}
    return rows


def million(device: str) -> list[Row]:
    return _label(MILLION, ("auto", "lightgbm"), device)


def ten_million(device: str) -> list[Row]:
    return _label(10 * MILLION, ("auto",), device)


def limited(device: str) -> list[Row]:
    """``label`` on a million nodes a side, with less memory than it would take."""
    with exported(MILLION) as folder:
        graphs, options = (folder / "source", folder / "target"), ("--device", device)
        found = command("label", *graphs, "--out", folder / "out", *options, limit_gb=LIMIT_GB)
    row = {"Limit (GB)": LIMIT_GB, "Seconds": found["seconds"], "Peak (GB)": found["gb"]}
    return [row | {"Micro-F1": found["result"]["micro_f1"]}]


def _score(
    source: LabelledGraph, target: LabelledGraph, method: str, device: str, **params: object
) -> float:
    model = GraphAdapter(method, params=params, device=device).fit(source, target.graph)
    return 100 * model.score(target)


def _both_ways(nodes: int, seed: int, device: str) -> Row:
    source, target = side(nodes, False), side(nodes, True)
    row: Row = {"Nodes a side": nodes, "Seed": seed}
    for how in ("full", "batches"):
        model = GraphAdapter(params={"sampling": how}, seed=seed, device=device)
        row[how.title()] = 100 * model.fit(source, target.graph).score(target)
    return row


def seeds(device: str) -> list[Row]:
    """The paper's model, seed by seed, since a mean would hide one that fails."""
    return [_both_ways(nodes, seed, device) for nodes in (100_000, 250_000) for seed in range(3)]


def accuracy(device: str) -> list[Row]:
    tasks = [load_task(*names) for names in CITATION]
    citations = [(task.source, LabelledGraph(task.target, task.truth)) for task in tasks]
    cases = (
        ("100,000 nodes", "cp-plus", [(side(100_000, False), side(100_000, True))]),
        ("D→A, A→D, A→C", "plain", citations),
        ("D→A, A→D, A→C", "cp-plus", citations),
    )
    rows = []
    for name, method, pairs in cases:
        full, batches = (
            mean(_score(*pair, method, device, sampling=how) for pair in pairs)
            for how in ("full", "batches")
        )
        rows.append({"Graphs": name, "Method": method, "Full": full, "Batches": batches})
    return rows


def _fit(sampling: str, epochs: int, device: str) -> Row:
    choices = {"params": {"sampling": sampling, "epochs": epochs}}
    return time_fit(choices, side(MILLION, False), side(MILLION, True).graph, device)


def batches(device: str) -> list[Row]:
    """A whole full-batch fit takes most of an hour, so its time is scaled up from two epochs."""
    epochs = GraphAdapter().recipe().values["epochs"]
    ours, full = isolated(_fit, "batches", epochs, device), isolated(_fit, "full", 2, device)
    whole = full["fit"] + (epochs - 2) * full["epoch"]
    row = {
        "Batches (s)": ours["fit"],
        "Peak (GB)": ours["gb"],
        "Full-batch epoch (s)": full["epoch"],
    }
    return [row | {"Full-batch fit, scaled up (s)": whole, "Times faster": whole / ours["fit"]}]
