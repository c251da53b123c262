"""Data frames, PyG's ``Data``, and networkx graphs and their files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers.folder import read_tables
from cp_benchmark.data.readers.options import ReadOptions
from cp_benchmark.data.readers.table import NoHeaderError, tidy
from cp_benchmark.data.readers.units import READERS
from cp_plugins.errors import InputError


def is_networkx(graph: Any) -> bool:
    return any(cls.__module__.startswith("networkx.") for cls in type(graph).__mro__)


def _ids(name: str, nodes: pd.DataFrame, own: list[str], options: ReadOptions) -> np.ndarray:
    """The attribute that ``id_column`` names, which then leaves the table, or else the nodes."""
    found = [key for key in nodes if tidy(str(key)) in map(tidy, options.id_column)]
    if not found:
        if options.id_column and not options.features and "id" not in map(tidy, options.id_column):
            raise InputError(f"--id-column: {name}'s nodes have no {options.id_column[0]!r}")
        return np.array(own, object)
    ids = nodes.pop(found[0])
    if ids.isna().any() or ids.duplicated().any():
        raise InputError(f"--id-column: {found[0]!r} is empty or repeated in some nodes of {name}")
    return np.array([str(value) for value in ids.convert_dtypes()], object)


def read_networkx(name: str, graph: Any, options: ReadOptions) -> Dataset:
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
    ids = _ids(name, nodes, [str(node) for node in graph], options)
    dataset = read_tables(name, nodes.rename_axis("<id>"), edges, replace(options, **roles))
    dataset.ids = ids
    if not graph.is_directed():
        dataset.graph.forget_direction()
    return dataset


def read_object(name: str, graph: Any, options: ReadOptions) -> Dataset:
    if is_networkx(graph):
        return read_networkx(name, graph, options)
    if isinstance(graph, pd.DataFrame):
        try:
            return read_tables(name, None, graph, options)
        except NoHeaderError as error:
            cause = f"the {name} is one data frame: give a pair, (nodes, edges), or an edge list"
            raise InputError(f"{cause}. {error}") from None
    reader, is_list = READERS[options.items], isinstance(graph, tuple | list)
    are_tables = is_list and all(isinstance(p, pd.DataFrame | str | Path) for p in graph)
    if not is_list or ("graphs" in reader.tables and not are_tables):
        return reader.from_pyg(name, graph, options)
    if not are_tables or not 2 <= len(graph) <= len(reader.tables):
        raise InputError(f"the {name} must be a pair, (nodes, edges), of data frames or paths")
    nodes, edges, *more = (
        p if isinstance(p, pd.DataFrame) else Path(p).expanduser() for p in graph
    )
    try:
        return read_tables(name, nodes, edges, options, *more)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
