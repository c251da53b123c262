"""``cpgda bench speed`` on users' shapes of data: one graph, and databases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from cp_benchmark.data.tables import published
from cp_benchmark.timing import large
from cp_benchmark.timing.measure import Row, isolated

PAYMENTS = 125_000, 250_000, 500_000
_CUSTOMERS_SHARE = 20  # payments for each customer
_LABELLED = 0.7


def _row(name: str, found: Row) -> Row:
    return {
        "Data": name,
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
