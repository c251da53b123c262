"""The fits and files that a release is recorded with, beyond one model for each plugin.

A scene's graphs are stored with the record, so a later change to a generator cannot move them.
"""

import numpy as np
import pandas as pd

from cp_plugins import Graph, GraphAdapter, LabelledGraph

SMALL = {"epochs": 6, "hidden": 8, "lr": 0.05}
BATCHED = {"sampling": "batches", "batch_nodes": 16, "eval_every": 1, "burn_in": 0.0}
KILLED_AT = 4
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
    sources = [source, third] if "sources" in choices else source
    model.fit(sources, target, known=choices.get("known"))
    return model.adapt(third, **choices["adapt"]) if "adapt" in choices else model


def batched(folder, method, checkpoint, callbacks=()):
    source, target, _ = graphs_of(folder, "nodes")
    model = GraphAdapter(method, params=SMALL | BATCHED, device="cpu")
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
