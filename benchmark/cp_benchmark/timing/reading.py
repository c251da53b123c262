"""``cpgda bench reading``: the time and memory of loading CSV graphs of two sizes."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cp_benchmark.data.readers import load
from cp_benchmark.data.schema import encode, fit_schema
from cp_benchmark.timing.measure import Row, isolated, peak_gb

FEATURES, EDGES_PER_NODE = 32, 5


def _write(folder: Path, nodes: int) -> None:
    rng = np.random.default_rng(0)
    ids = pa.array([f"node-{k}" for k in range(nodes)])
    columns = {f"f{k}": rng.normal(size=nodes).round(4) for k in range(FEATURES)}
    table = pa.table({"id": ids, "label": rng.integers(5, size=nodes), **columns})
    pyarrow.csv.write_csv(table, folder / "nodes.csv")
    ends = rng.integers(nodes, size=(2, EDGES_PER_NODE * nodes))
    edges = pa.table({"source": ids.take(ends[0]), "target": ids.take(ends[1])})
    pyarrow.csv.write_csv(edges, folder / "edges.csv")


def _load(folder: Path) -> Row:
    before, start = peak_gb("cpu"), time.perf_counter()
    dataset = load(folder)
    graph = encode(dataset, fit_schema(dataset, dataset, []), [])
    return {
        "Nodes": graph.num_nodes,
        "Edges": graph.num_edges,
        "Files (MB)": sum(path.stat().st_size for path in folder.iterdir()) / 1e6,
        "Seconds": time.perf_counter() - start,
        "Peak above the imports (GB)": peak_gb("cpu") - before,
    }


def csv(device: str) -> list[Row]:
    rows = []
    for nodes in (100_000, 1_000_000):
        with TemporaryDirectory() as folder:
            _write(Path(folder), nodes)
            rows.append(isolated(_load, Path(folder)))
    return rows


PARTS = {"csv": csv}
