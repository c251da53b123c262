"""Small tables with a column of any kind, as pairs of data frames."""

import numpy as np
import pandas as pd

from cp_benchmark.data.task import load_task
from cp_benchmark.labelling import Labels
from cp_benchmark.runs import runner
from cp_plugins.registry.config import Config

FEW = {"epochs": 5, "hidden": 8}


def _dates(days, start):
    return (pd.Timestamp(start) + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")


def _words(y, rng, mark):
    return [mark.join(f"w{k}" for k in rng.integers(12, size=6) + 4 * c) for c in y]


def _noisy(y, rng):
    return y + rng.normal(size=len(y))


# Each takes the classes, a generator, and whether the table is a later one than the source.
COLUMNS = {
    "number": lambda y, rng, later: _noisy(y, rng) + 0.3 * later,
    "number in other units": lambda y, rng, later: _noisy(y, rng) * (1 + 9 * later) + 500 * later,
    "date": lambda y, rng, later: _dates((100 * _noisy(y, rng)).round(), "2021-01-01"),
    "later date": lambda y, rng, later: _dates(
        (100 * _noisy(y, rng)).round(), "2025-01-01" if later else "2021-01-01"
    ),
    "category": lambda y, rng, later: [f"v{k}" for k in y + rng.integers(3, size=len(y))],
    "group": lambda y, rng, later: [f"g{later}x{k}" for k in rng.integers(2 + 9 * y)],
    "text": lambda y, rng, later: _words(y, rng, " "),
    "tags": lambda y, rng, later: _words(y, rng, "; "),
    "vector": lambda y, rng, later: [f"[{a:.3f}, {a * a:.3f}]" for a in _noisy(y, rng)],
}


def table(seed, count=120, kinds=("number",), later=0, share=0.5, prefix=None):
    rng = np.random.default_rng(seed)
    y = (rng.random(count) < share).astype(int)
    ids = np.array([f"{prefix or f's{seed}-'}{k}" for k in range(count)])
    nodes = pd.DataFrame({"id": ids, "label": np.array(["ok", "fraud"])[y]})
    for number, kind in enumerate(kinds):
        nodes[f"x{number}"] = COLUMNS[kind](y, rng, later)
    ends = rng.integers(count, size=(2, 5 * count))
    ends = ends[:, (y[ends[0]] == y[ends[1]]) | (rng.random(5 * count) < 0.3)]
    return nodes, pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]]})


def together(*graphs):
    return tuple(pd.concat(parts, ignore_index=True) for parts in zip(*graphs, strict=True))


def part(graph, rows):
    nodes, edges = graph[0][rows], graph[1]
    return nodes, edges[edges[["source", "target"]].isin(set(nodes.id)).all(axis=1)]


def unlabelled(graph):
    return graph[0].drop(columns="label"), graph[1]


def fitted(method, source, target, known=None, shares=None, **params):
    """What ``label`` gives, for any method."""
    task = load_task(source, target, known=known)
    params = ({} if method == "logistic" else FEW | params) | ({"shares": shares} if shares else {})
    outcome = runner.run(task, Config(method, params=params))
    return Labels(pd.DataFrame(outcome.prediction.table()), outcome.result, outcome.model, outcome)


def codes(found, severity="warning"):
    return {f["code"]: f for f in found["findings"] if f["severity"] == severity}


def written(folder, graph):
    folder.mkdir()
    for name, frame in zip(("nodes", "edges"), graph, strict=True):
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
