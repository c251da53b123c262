"""Generated graphs with a controlled shift between domains, in time linear in their size."""

from collections.abc import Sequence

import numpy as np

from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.items import distinct_edges
from cp_plugins.registry.items import ITEM_KINDS


def generate(
    nodes: int = 1500,
    features: int = 64,
    classes: int = 4,
    degree: float = 6.0,
    homophily: float = 0.8,
    signal: float = 1.5,
    shift: float = 0.0,
    prior: Sequence[float] | None = None,
    seed: int = 0,
    world: int = 0,
) -> LabelledGraph:
    """A block-model graph whose features are Gaussian around a centre for each class.

    Graphs of one ``world`` share their centres, which have length ``signal``. ``shift`` moves all
    features by a common offset of that length, partly towards the first class, and each centre by
    a quarter as much. ``homophily`` is the expected share of edges within a class.
    """
    directions = np.random.default_rng([world, 0]).normal(size=(2 * classes + 1, features))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    base, drift, away = directions[:classes], directions[classes:-1], directions[-1]
    centres = signal * base + shift * (0.8 * away + 0.6 * base[0] + drift / 4)
    rng = np.random.default_rng([world, 1, seed])
    y = rng.choice(classes, nodes, p=prior)
    x = rng.standard_normal((nodes, features), dtype=np.float32)
    x += centres.astype(np.float32)[y]

    count = round(nodes * degree / 2)
    order, sizes = np.argsort(y, kind="stable"), np.bincount(y, minlength=classes)
    first = rng.integers(nodes, size=count)
    other = (y[first] + rng.integers(1, classes, size=count)) % classes
    wanted = np.where((rng.random(count) < homophily) | (sizes[other] == 0), y[first], other)
    second = order[(np.cumsum(sizes) - sizes)[wanted] + rng.integers(sizes[wanted])]
    return LabelledGraph(Graph(x, np.stack([first, second])), y)


def shifted_pair(
    nodes: int = 1500, features: int = 64, classes: int = 4, shift: float = 2.0, seed: int = 0
) -> tuple[LabelledGraph, LabelledGraph]:
    """A source, and a target with moved features and more edges, fewer of them within a class."""
    source = generate(nodes, features, classes, degree=6, homophily=0.9, seed=0, world=seed)
    target = generate(
        nodes * 6 // 5, features, classes, degree=9, homophily=0.8, shift=shift, seed=1, world=seed
    )
    return source, target


def graph_set(count: int = 40, seed: int = 0) -> LabelledGraph:
    """Paths (class 0) and rings (class 1) of 4 to 9 nodes, which have one of three types."""
    rng = np.random.default_rng(seed)
    sizes, y = rng.integers(4, 10, count), np.arange(count) % 2
    members, stops = np.arange(count).repeat(sizes), np.cumsum(sizes)
    inner = np.flatnonzero(members[:-1] == members[1:])
    ends = np.hstack([[inner, inner + 1], np.array([stops - sizes, stops - 1])[:, y == 1]])
    graph = Graph(np.eye(3)[rng.integers(3, size=len(members))], ends)
    return LabelledGraph(graph.with_items(members=members), y)


def _with_edge_numbers(data: LabelledGraph) -> LabelledGraph:
    """Each edge's number is the sum of its ends' first features."""
    pairs = distinct_edges(data.graph)
    return LabelledGraph(data.graph.with_items(pairs=pairs), data.graph.matrix[pairs, 0].sum(0))


def pair_for(
    items: str, nodes: int = 80, numeric: bool = False
) -> tuple[LabelledGraph, LabelledGraph]:
    """A small source and target with the labels that a head for these items needs."""
    if items == "graphs":
        return graph_set(nodes // 2), graph_set(nodes // 2, seed=1)

    def several(data: LabelledGraph) -> LabelledGraph:
        first = data.graph.matrix[:, 0]
        y = np.column_stack([np.eye(3)[data.labels], first > np.median(first)])
        return LabelledGraph(data.graph, y.astype(int))

    source, target = shifted_pair(nodes, 8, 3)
    if numeric and items == "edges":
        return _with_edge_numbers(source), _with_edge_numbers(target)
    return (source, target) if ITEM_KINDS[items].exclusive else (several(source), several(target))
