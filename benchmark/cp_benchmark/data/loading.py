"""The task that a user's arguments stand for, whatever the shape of the data."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from cp_benchmark.data.one_graph import load_split_task
from cp_benchmark.data.readers import ReadOptions, folder
from cp_benchmark.data.task import Task, load_task
from cp_plugins.registry import Registry
from cp_plugins.registry.builtin import DEFAULT_HEAD


def load_any_task(
    source: Any, target: Any, options: ReadOptions, registry: Registry, **labels: Any
) -> Task:
    """Without a target, it is the source's own unlabelled rows, or those of the ``split``."""
    if target is None:
        return load_split_task(source, options, registry, **labels)
    return load_task(source, target, options, registry, **labels)


def _lone_edge_table(graph: Any) -> Any:
    if isinstance(graph, pd.DataFrame):
        return graph
    if not isinstance(graph, str | os.PathLike):
        return None
    path = Path(graph).expanduser()
    if path.is_dir():
        return None if folder.find(path, "nodes") else folder.find(path, "edges")
    return path if path.is_file() and path.suffix.lower() in folder.TABLES else None


def suited_head(source: Any, known: Any, notes: list[str]) -> str:
    """Where none was named. An edge list that comes alone can only have labels for its edges,
    unless ``known`` ones come with it."""
    if _lone_edge_table(source) is None or known is not None:
        return DEFAULT_HEAD
    notes.append("there is no table of nodes, so the edges are labelled, as with --head edge")
    return "edge"
