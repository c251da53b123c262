"""``cpgda bench speed`` on users' shapes of data and kinds of question."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cp_benchmark.data.tables import published
from cp_benchmark.timing import large
from cp_benchmark.timing.measure import Row, isolated
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph.items import distinct_edges
from cp_plugins.graph.synthetic import generate

PAYMENTS = 125_000, 250_000, 500_000
_CUSTOMERS_SHARE = 20  # payments for each customer
CLASSES, CLASSES_GB = ((800, 3), (800, 60), (6000, 900)), 4
_LABELLED = 0.7
_VOCABULARY, _WORDS = 5000, 12


def _row(name: str, found: Row, heading: str = "Data") -> Row:
    return {
        heading: name,
        "Seconds": found["seconds"],
        "Peak (GB)": found["gb"],
        "Micro-F1": found["result"]["micro_f1"],
    }


def one_graph(device: str) -> list[Row]:
    """A graph whose second half is the target, beside two graphs of half its size."""
    half = large.MILLION // 2
    with large.exported(half) as folder:
        graphs = folder / "source", folder / "target"
        two = large.command("label", *graphs, "--out", folder / "two", "--device", device)
        isolated(large.export, folder / "whole", large.MILLION, False)
        graph = folder / "whole", "--split", f"id>={half}"
        one = large.command("label", *graph, "--out", folder / "one", "--device", device)
    return [
        _row(f"Two graphs of {half:,} nodes", two),
        _row(f"One graph of {large.MILLION:,} nodes", one),
    ]


def export_members(folder: Path, nodes: int, target: bool) -> Row:
    """CSV files of a graph with hubs, whose nodes have text ids, a date, a sentence and numbers.

    An edge's ends are drawn by Pareto weights. Half of the edges stay within one of four classes.
    """
    rng = np.random.default_rng(int(target))
    y, weights = np.sort(rng.integers(4, size=nodes)), 1 + rng.pareto(1.5, nodes)
    running, bounds = np.append(0, weights.cumsum()), np.searchsorted(y, np.arange(5))
    first = rng.choice(nodes, 5 * nodes, p=weights / weights.sum())
    within = rng.random(len(first)) < 0.5
    low, high = (running[np.where(within, bounds[y[first] + k], k * nodes)] for k in (0, 1))
    second = np.searchsorted(running, rng.uniform(low, high), "right") - 1
    ids = pa.array([f"{'new' if target else 'old'}-{k}" for k in range(nodes)])

    ranks = (_VOCABULARY ** rng.random((_WORDS, nodes))).astype(int)  # as Zipf's law has it
    ranks = np.where(rng.random(ranks.shape) < 0.1, ranks // 4 * 4 + y, ranks)
    words = pa.array(map("".join, product("bcdfghklmnprstvz", "aeiou", repeat=2)))
    days = rng.integers(1000, size=nodes) + 40 * y + 200 * target
    columns = {
        "id": ids,
        "label": y,
        "joined": np.datetime64("2020-01-01") + days,
        "about": pc.binary_join_element_wise(*map(words.take, ranks), " "),
        "spend": rng.lognormal(3 + 0.2 * (y % 2) + 0.3 * target).round(2),
    }
    columns |= {f"x{k}": rng.normal(0.3 * (y == k) + 0.2 * target).round(3) for k in range(4)}
    folder.mkdir()
    pyarrow.csv.write_csv(pa.table(columns).take(rng.permutation(nodes)), folder / "nodes.csv")
    ends = {"source": ids.take(first), "target": ids.take(second)}
    pyarrow.csv.write_csv(pa.table(ends), folder / "edges.csv")
    return {}


def export_classes(folder: Path, nodes: int, classes: int) -> Row:
    for seed, name in enumerate(("source", "target")):
        data = generate(nodes, 16, classes, degree=8, homophily=0.6, signal=4.0, seed=seed)
        (folder / name).mkdir()
        table = pd.DataFrame(dense(data.graph.matrix)).add_prefix("x")
        table["label"] = [f"class {label}" for label in data.labels]
        table.to_csv(folder / name / "nodes.csv", index_label="id")
        ends = pd.DataFrame(distinct_edges(data.graph).T, columns=["source", "target"])
        ends.to_csv(folder / name / "edges.csv", index=False)
    return {}


def classes(device: str) -> list[Row]:
    """``label`` on two graphs and on one, under a limit. The fit's time leaves out the imports."""
    rows = []
    for nodes, count in CLASSES:
        with TemporaryDirectory() as scratch:
            isolated(export_classes, folder := Path(scratch), nodes, count)
            shapes = {
                "Two graphs": (folder / "source", folder / "target"),
                "One graph": (folder / "source", "--split", f"id>={nodes * 4 // 5}"),
            }
            for name, graphs in shapes.items():
                options = "--out", folder / name, "--device", device
                found = large.command("label", *graphs, *options, limit_gb=CLASSES_GB)
                fit = found["result"]["runs"][0]["seconds"]
                sizes = {"Rows": nodes, "Classes": count, "Fit (s)": fit}
                rows.append({"Data": name} | sizes | _row(name, found))
    return rows


def export_flights(folder: Path) -> Row:
    for name, table in published.flights()[0].items():
        frame = table if isinstance(table, pd.DataFrame) else pd.read_csv(table)
        frame.to_csv(folder / f"{name}.csv", index=False)
    return {}


def export_payments(folder: Path, count: int) -> Row:
    """One shop has two fifths of the payments. A label follows its customer and its shop."""
    rng = np.random.default_rng(0)
    customers, shops = rng.normal(size=count // _CUSTOMERS_SHARE), rng.normal(size=500)
    payer = rng.integers(len(customers), size=count)
    shop = np.where(rng.random(count) < 0.4, 0, rng.integers(len(shops), size=count))
    seconds = np.sort(rng.integers(365 * 86_400, size=count))
    tables = {
        "customers": {"id": range(len(customers)), "age": rng.integers(18, 90, len(customers))},
        "shops": {"id": range(len(shops)), "size": rng.lognormal(size=len(shops)).round(2)},
        "payments": {
            "id": range(count),
            "customer_id": payer,
            "shop_id": shop,
            "time": np.datetime64("2025-01-01T00:00:00") + seconds,
            "amount": rng.lognormal(3, 1, count).round(2),
            "late": customers[payer] + shops[shop] + rng.logistic(size=count) > 0,
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return {}


def _labelled(name: str, label: str, split: str, device: str, export: Callable[[Path], Row]) -> Row:
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "tables")).mkdir()
        isolated(export, folder)
        options = "--label-column", label, "--split", split, "--device", device
        found = large.command("label", folder, *options, "--out", Path(scratch, "result"))
    return _row(name, found)


def databases(device: str) -> list[Row]:
    rows = [_labelled("Flights", "flights.late", "month>=9", device, export_flights)]
    for count in PAYMENTS:
        split = f"id>={int(_LABELLED * count)}"
        name = f"{count:,} payments"
        export = partial(export_payments, count=count)
        rows.append(_labelled(name, "payments.late", split, device, export))
    return rows
