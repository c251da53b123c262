"""The task that a user's arguments stand for, whatever the shape of the data."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cp_benchmark.data.one_graph import load_split_task
from cp_benchmark.data.readers import ReadOptions, folder, workbooks
from cp_benchmark.data.schema import fields_of, is_sentence
from cp_benchmark.data.task import Task, load_task
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.registry import Registry
from cp_plugins.registry.builtin import DEFAULT_HEAD, NUMBER_HEADS
from cp_plugins.registry.specs import HeadSpec


def load_any_task(
    source: Any, target: Any, options: ReadOptions, registry: Registry, **labels: Any
) -> Task:
    """Without a target, it is the source's own unlabelled rows, or those of the ``split``."""
    if target is None:
        task = load_split_task(source, options, registry, **labels)
    else:
        task = load_task(source, target, options, registry, **labels)
    if options.text_model and not any(map(is_sentence, fields_of(task.schema))):
        raise InputError(f"--text-model: {task.names[0]} has no column of text to encode")
    return task


def head_for(head: str, label_type: str | None) -> str:
    """The head with the same rows as this one, and labels of that type."""
    if label_type == "labels" and head in (DEFAULT_HEAD, "multilabel"):
        return "multilabel"
    if label_type == "number" and head in (*NUMBER_HEADS, *NUMBER_HEADS.values()):
        return NUMBER_HEADS.get(head, head)
    if label_type in ("labels", "number"):
        raise ConfigError(f"the head {head} does not take --label-type {label_type}")
    if label_type == "class" and head in ("multilabel", *NUMBER_HEADS.values()):
        raise ConfigError(f"the head {head} does not take --label-type class")
    return head


def options_for(head: HeadSpec, options: ReadOptions, label_type: str | None) -> ReadOptions:
    """Unless a type is given, labels that look like numbers are taken so, if the rows can be."""
    if head.numeric or label_type == "class" or head.name not in NUMBER_HEADS:
        label_type = "number" if head.numeric else "class"
    return replace(options, items=head.items, label_type=label_type or "auto")


def _lone_edge_table(graph: Any) -> Any:
    if isinstance(graph, pd.DataFrame):
        return graph
    if not isinstance(graph, str | os.PathLike):
        return None
    path = Path(graph).expanduser()
    if path.is_dir():
        return None if folder.find(path, "nodes") else folder.find(path, "edges")
    if workbooks.is_workbook(path):
        nodes, edges = folder.sheets_of(path)
        return None if nodes else edges
    return path if path.is_file() and path.suffix.lower() in folder.TABLES else None


def suited_head(source: Any, known: Any, notes: list[str]) -> str:
    """Where none was named. An edge list that comes alone can only have labels for its edges,
    unless ``known`` ones come with it."""
    if _lone_edge_table(source) is None or known is not None:
        return DEFAULT_HEAD
    notes.append("there is no table of nodes, so the edges are labelled, as with --head edge")
    return "edge"


def possible(head: str, options: ReadOptions, check: Callable[[str], object]) -> None:
    """Before the labels are read: ``check`` must pass the head, or the one that it may become."""
    try:
        check(head)
    except ConfigError as error:
        if options.label_type != "auto":
            raise
        try:
            check(head_for(head, "number"))
        except ConfigError:
            raise error from None
