"""Graphs for tests, and dense references written straight from the paper."""

import subprocess
import sys
import time

import numpy as np
import torch
from hypothesis import strategies as st

from cp_plugins import Graph

QUICK = ("--set", "epochs=6", "--set", "hidden=8", "--set", "samples=50")


@st.composite
def graphs(draw, max_nodes=14):
    """(edges, weights, nodes): with isolated nodes, hubs, loops, repeats or no edges at all."""
    nodes = draw(st.integers(1, max_nodes))
    node = st.integers(0, nodes - 1)
    pairs = draw(st.lists(st.tuples(node, node), max_size=3 * nodes))
    if draw(st.booleans()):
        pairs += [(0, k) for k in range(1, nodes - 1)]
    weight = st.floats(0.1, 5) if draw(st.booleans()) else st.just(1.0)
    return np.array(pairs, int).reshape(-1, 2).T, np.array([draw(weight) for _ in pairs]), nodes


def build(case, dtype=torch.float64):
    edges, weights, nodes = case
    return Graph(np.ones((nodes, 1)), edges, weights).to("cpu", dtype)


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def dense_operators(case):
    """Â and Δ, entry by entry."""
    edges, weights, nodes = case
    a = np.zeros((nodes, nodes))
    for (u, v), w in zip(edges.T, weights, strict=True):
        if u != v:
            a[u, v] = a[v, u] = max(a[u, v], w)
    d = a.sum(1) + 1
    delta = []
    for u, v in zip(*np.nonzero(np.triu(a)), strict=True):
        delta.append(np.zeros(nodes))
        delta[-1][[u, v]] = np.sqrt(a[u, v] / d[u]), -np.sqrt(a[u, v] / d[v])
    return (a + np.eye(nodes)) / np.sqrt(np.outer(d, d)), np.reshape(delta, (-1, nodes))


def save_npz(path, data, y="own"):
    links = data.graph.links.tocoo()
    y = data.y if isinstance(y, str) else y
    labels = {} if y is None else {"y": y}
    np.savez(path, x=data.graph.matrix, edge_index=np.stack([links.row, links.col]), **labels)
    return path


def spawn(*args, **options):
    command = [sys.executable, "-m", "cp_benchmark", *map(str, args)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def wait_for(condition, *processes):
    for _ in range(3000):
        if value := condition():
            return value
        for process in processes:
            assert process.poll() is None, process.communicate()[0]
        time.sleep(0.1)
    raise AssertionError("it never happened")
