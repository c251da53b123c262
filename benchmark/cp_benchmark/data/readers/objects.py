"""Data frames, PyG's ``Data``, and networkx graphs and their files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset, named, table_of
from cp_benchmark.data.readers.folder import read_tables
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import NoHeaderError
from cp_benchmark.data.readers.text import check_size, reading
from cp_plugins.errors import InputError
from cp_plugins.graph.items import count_items
from cp_plugins.heads.labels.numbers import to_values
from cp_plugins.heads.labels.several import label_matrix
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import NUMBER_HEADS

_DRAWING = ("viz", "spells", "shape_type")


def is_networkx(graph: Any) -> bool:
    return any(cls.__module__.startswith("networkx.") for cls in type(graph).__mro__)


def _read_networkx(name: str, graph: Any, options: ReadOptions) -> Dataset:
    """Nodes may be any objects, so they are joined by position and named afterwards."""
    place = {node: number for number, node in enumerate(graph)}
    nodes = pd.DataFrame(
        [attributes for _, attributes in graph.nodes(data=True)], range(len(place))
    )
    pairs = [(place[u], place[v]) for u, v, _ in graph.edges(data=True)]
    edges = pd.DataFrame([data for *_, data in graph.edges(data=True)])
    if "weight" in edges:
        edges["weight"] = edges["weight"].fillna(1)  # as networkx has it
    edges[["<source>", "<target>"]] = pd.DataFrame(pairs, columns=["u", "v"])
    roles: dict[str, Any] = {f"{role}_column": f"<{role}>" for role in ("id", "source", "target")}
    dataset = read_tables(name, nodes.rename_axis("<id>"), edges, replace(options, **roles))
    dataset.ids = np.array([str(node) for node in graph], object)
    if not graph.is_directed():
        dataset.graph.forget_direction()
    return dataset


def read_xml(name: str, path: Path, options: ReadOptions) -> Dataset:
    """GraphML or GEXF."""
    import networkx as nx

    check_size(path, 4 * path.stat().st_size)
    gexf = path.suffix.lower() == ".gexf"
    with reading(path, "GEXF" if gexf else "GraphML"):
        graphs = [nx.read_gexf(path)] if gexf else list(nx.GraphMLReader()(path=str(path)))
        graph = graphs[0] if graphs else nx.read_graphml(path)  # which allows a bare <graphml>
        if len(graphs) > 1:
            raise InputError(f"it holds {len(graphs)} graphs: save each in its own file")
    drawing = set()
    for _, attributes in graph.nodes(data=True):
        attributes.update(graph.graph.get("node_default", {}) | attributes)
        drawing |= {key for key in _DRAWING if attributes.pop(key, None) is not None}
    for *_, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
        attributes.pop("viz", None)
    dataset = _read_networkx(name, graph, options)
    if drawing:
        dataset.notes.append(f"ignored the nodes' {', '.join(sorted(drawing))}")
    return dataset


def _read_data(name: str, data: Any, options: ReadOptions) -> Dataset:
    """PyG's objects, as the built-in head for these items reads them."""
    if options.items in ("nodes", "pairs") or isinstance(data, Dataset):
        return Dataset.from_data(name, data)
    kind = {"labels": "multilabel", "edges": "edge", "graphs": "graph"}[options.items]
    head = make_registry().get("head", kind).build()
    dataset = Dataset(name, head.graph(data, name), train_mask=getattr(data, "train_mask", None))
    first = data[0] if options.items == "graphs" and not hasattr(data, "graph") else data
    if options.items != "graphs" and getattr(data, "y", None) is not None:
        classes, matrix = label_matrix(data, dataset.graph.num_nodes, name)
        dataset.label_sets = list(map(str, classes)), matrix
    if options.items != "labels":
        given = getattr(first, "y" if options.items == "graphs" else "edge_label", None)
        labels: Any = None
        if given is not None and options.numeric:
            numbers = make_registry().get("head", NUMBER_HEADS[kind]).build()
            labels = to_values(numbers.parse(data, name)[2])
        elif given is not None:
            labels = named(*head.parse(data, name)[1:])
        dataset.items = table_of(name, count_items(dataset.graph), labels)
    return dataset


def read_object(name: str, graph: Any, options: ReadOptions) -> Dataset:
    if is_networkx(graph):
        return _read_networkx(name, graph, options)
    if isinstance(graph, pd.DataFrame):
        try:
            return read_tables(name, None, graph, options)
        except NoHeaderError as error:
            cause = f"the {name} is one data frame: give a pair, (nodes, edges), or an edge list"
            raise InputError(f"{cause}. {error}") from None
    tables = isinstance(graph, tuple | list) and all(
        isinstance(p, pd.DataFrame | str | Path) for p in graph
    )
    if not tables and (options.items == "graphs" or not isinstance(graph, tuple | list)):
        return _read_data(name, graph, options)
    if not tables or len(graph) not in (2, 2 + (options.items == "graphs")):
        raise InputError(f"the {name} must be a pair, (nodes, edges), of data frames or paths")
    nodes, edges, *more = (
        p if isinstance(p, pd.DataFrame) else Path(p).expanduser() for p in graph
    )
    try:
        return read_tables(name, nodes, edges, options, *more)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
