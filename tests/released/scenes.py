"""The fits and files that a release is recorded with, beyond one model for each plugin.

A scene's graphs are stored with the record, so a later change to a generator cannot move them.
"""

import numpy as np
import pandas as pd

from cp_plugins import Graph, GraphAdapter, LabelledGraph, Split

SMALL = {"epochs": 6, "hidden": 8, "lr": 0.05}
BATCHED = {"sampling": "batches", "batch_nodes": 16, "eval_every": 1, "burn_in": 0.0}
KILLED_AT = 4
CHECKPOINTS = {"plain": ("plain", {}), "auto": ("auto", {}), "sgd": ("plain", {"optimiser": "sgd"})}
RESULTS = {
    "result": ("old new --known known.csv", "later"),
    "one-graph": ("members --time joined", "members"),
    "numbers": ("old new --label-column spend --label-type number --ignore label", "later"),
    "one-graph-numbers": ("members --label-column spend --split joined>=2020-07-01", "members"),
    "text-model": ("old new --text-model all-MiniLM-L6-v2", "later"),
    "database": ("shop --label-column orders.returned --schema shop.toml", "shop"),
    "database-numbers": ("shop --label-column orders.amount --ignore orders.returned", "shop"),
}
"""For each result folder, the arguments of ``label``, and the graph that ``predict`` then gets."""
SUITE = """
[[experiment]]
name = "stored"
tasks = ["old:new"]
seeds = 2
params = { epochs = 6, hidden = 8 }
[experiment.configs]
GCN = { method = "gcn" }
Paper = {}

[[experiment]]
name = "tuned"
tasks = ["old:new"]
trials = 2
params = { epochs = 6, hidden = 8 }
[experiment.configs]
GCN = { method = "gcn" }
"""
FITS = {
    "auto-node": ("nodes", {}),
    "auto-multilabel": ("labels", {"head": "multilabel"}),
    "auto-edge": ("nodes", {"head": "edge"}),
    "auto-link": ("nodes", {"head": "link"}),
    "auto-graph": ("graphs", {"head": "graph"}),
    "auto-shares": ("nodes", {"params": {"shares": "0=0.6"}}),
    "auto-known": ("nodes", {"known": {0: 1, 1: 2, 2: 0, 3: 7}}),
    "auto-sources": ("nodes", {"sources": 2}),
    "auto-adapted": ("nodes", {"adapt": {"params": {"gate": 0, "epochs": 4}, "known": {0: 1}}}),
    "plain-known": ("nodes", {"method": "plain", "known": {0: 1, 1: 2}}),
    "plain-edge": ("nodes", {"method": "plain", "head": "edge"}),
    "cp-plus-shares": ("nodes", {"method": "cp-plus", "params": {"shares": "estimate"}}),
    "trees-multilabel": ("labels", {"method": "trees", "head": "multilabel"}),
    "wl-graph": ("graphs", {"method": "wl", "head": "graph"}),
    "cosine-link": ("nodes", {"method": "cosine", "head": "link"}),
    "auto-one-graph": ("nodes", {"split": True}),
    "auto-one-graph-edge": ("nodes", {"head": "edge", "split": True}),
    "auto-number": ("numbers", {"head": "number"}),
    "auto-number-known": ("numbers", {"head": "number", "known": {0: 1.5, 1: -2.0}}),
    "auto-number-one-graph": ("numbers", {"head": "number", "split": True}),
    "auto-candidate": ("nodes", {"params": {"candidates": "gcn,smoothed", "gcn.epochs": 4}}),
    "plain-one-graph": ("nodes", {"method": "plain", "split": True}),
    "plain-number": ("numbers", {"method": "plain", "head": "number"}),
}
"""For each scene, the kind of its graphs and the choices for its fit."""


def arrays_of(data):
    """Directed edges, where the graph is one of nodes."""
    graph = data.graph
    edges = np.array(graph.links.nonzero())
    edges = edges[:, edges[0] < edges[1]]
    if graph.members is not None:
        return {"x": graph.matrix, "edges": edges, "y": data.y, "members": graph.members}
    edges[:, ::3] = edges[::-1, ::3]
    return {"x": graph.matrix, "edges": edges, "y": data.y}


def graphs_of(folder, kind):
    """A source, a target and a third graph."""
    found = []
    for number in range(3):
        arrays = np.load(folder / "graphs" / f"{kind}-{number}.npz")
        graph = Graph(arrays["x"], arrays["edges"])
        if "members" in arrays:
            graph = graph.with_items(members=arrays["members"])
        found.append(LabelledGraph(graph, arrays["y"]))
    return found


def fitted(folder, name):
    kind, choices = FITS[name]
    source, target, third = graphs_of(folder, kind)
    params = SMALL | choices.get("params", {})
    if choices.get("method") == "trees":
        params |= {"rounds": 4}
    method, head = choices.get("method", "auto"), choices.get("head", "node")
    model = GraphAdapter(method, params=params, device="cpu", head=head)
    if "split" in choices:
        rows = np.arange(source.graph.num_edges if head == "edge" else len(source.y))
        target = Split(rows=rows >= 0.7 * len(rows), times=rows)
    sources = [source, third] if "sources" in choices else source
    model.fit(sources, target, known=choices.get("known"))
    return model.adapt(third, **choices["adapt"]) if "adapt" in choices else model


def batched(folder, name, checkpoint, callbacks=(), **more):
    source, target, _ = graphs_of(folder, "nodes")
    method, params = CHECKPOINTS[name]
    model = GraphAdapter(method, params=SMALL | BATCHED | params | more, device="cpu")
    return model.fit(source, target, callbacks, checkpoint=checkpoint)


def customers(seed, start):
    """Tables with a number, a category, a date and a text."""
    rng, count = np.random.default_rng(seed), 80
    y = rng.integers(2, size=count)
    days = pd.to_timedelta(rng.integers(200, size=count) + 100 * y, "D")
    words = rng.integers(12, size=(count, 6)) + 5 * y[:, None]
    nodes = pd.DataFrame(
        {
            "id": [f"c{seed}-{k}" for k in range(count)],
            "label": np.where(y, "left", "stayed"),
            "spend": (rng.normal(size=count) + y).round(2),
            "plan": rng.choice(["basic", "pro"], count),
            "joined": (pd.Timestamp(start) + days).strftime("%Y-%m-%d"),
            "note": [" ".join(f"word{k}" for k in row) for row in words],
        }
    )
    ends = nodes.id.to_numpy()[rng.integers(count, size=(3 * count, 2))]
    return nodes, pd.DataFrame(ends, columns=["source", "target"])


def shop():
    """Customers and their orders, of which the latest lack a class and a number."""
    rng, count = np.random.default_rng(0), 300
    fussy = rng.random(30) < 0.4
    buyers = rng.integers(30, size=count)
    days = pd.to_timedelta(np.sort(rng.integers(300, size=count)), "D")
    orders = pd.DataFrame(
        {
            "id": [f"o{k}" for k in range(count)],
            "customer_id": [f"c{k}" for k in buyers],
            "date": (pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"),
            "returned": np.where(rng.random(count) < 0.1 + 0.7 * fussy[buyers], "yes", "no"),
            "amount": (20 + buyers + rng.normal(size=count)).round(2),
        }
    )
    orders.loc[240:, ["returned", "amount"]] = None
    people = {"id": [f"c{k}" for k in range(30)], "region": rng.choice(["north", "south"], 30)}
    return {"customers": pd.DataFrame(people), "orders": orders}
