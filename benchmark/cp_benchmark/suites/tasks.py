"""A suite's tasks: ``SOURCE:TARGET`` or ``GRAPH:SPLIT``, and then any ``;KEY=VALUE``."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from cp_benchmark.data import named
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.task import Task
from cp_benchmark.runs.question import Question
from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry import Registry, make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD

_AND = " + "  # between the sources of a run
_SPLIT = re.compile(r"[^\[/]*[<>=].*|")  # a dataset's settings are in brackets
_KEYS = ("head", "time", "group", "label_column", "ignore", "text_model", "as_of", "edge_columns")


@dataclass(frozen=True)
class TargetText:
    """What follows a task's colon."""

    graph: str | None
    """None if the target is within the source."""
    options: dict[str, Any]
    head: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        first, *others = [text] if text and Path(text).exists() else text.split(";")
        options: dict[str, Any] = dict(part.strip().partition("=")[::2] for part in others)
        if wrong := sorted(options.keys() - {*_KEYS}):
            raise ConfigError(unknown("task option", wrong[0], _KEYS))
        head = options.pop("head", None)
        if "edge_columns" in options:
            options["edge_columns"] = options["edge_columns"] == "true"
        if "ignore" in options:
            options["ignore"] = options["ignore"].split(",")
        if _SPLIT.fullmatch(first):
            return cls(None, options | {"split": first or None}, head)
        return cls(first, options, head)


def is_task(text: object) -> bool:
    source, colon, rest = str(text).partition(":")
    first = rest.partition(";")[0]
    return bool(source and colon and (":" not in first or _SPLIT.fullmatch(first)))


def expanded(tasks: list[str]) -> Iterator[str]:
    """``A+B+C:*`` leaves out each in turn, as the target of the others."""
    for task in tasks:
        source, _, rest = task.partition(":")
        if rest.partition(";")[0] != "*":
            yield task
            continue
        graphs = [graph.strip() for graph in source.split("+")]
        if len(graphs) < 2:
            raise ConfigError(f"{task}: leaving one out needs several graphs, as in A+B+C:*")
        for graph in graphs:
            yield f"{'+'.join(own for own in graphs if own != graph)}:{graph}{rest[1:]}"


def _locate(graph: str, folder: Path, registry: Registry) -> str:
    if named.is_named(graph, registry):
        return graph
    if "+" in graph and not (folder / graph).exists():
        return _AND.join(_locate(part.strip(), folder, registry) for part in graph.split("+"))
    return str(folder.absolute() / graph)


def located(task: str, folder: Path, registry: Registry) -> list[str]:
    """Its two sides, with paths that start at this folder."""
    source, _, rest = task.partition(":")
    if (graph := TargetText.parse(rest).graph) is not None:
        rest = _locate(graph, folder, registry) + rest.removeprefix(graph)
    return [_locate(source, folder, registry), rest]


@lru_cache(maxsize=6)
def _named(name: str, plugins: tuple[str, ...]) -> Dataset:
    return load(name, registry=make_registry(plugins))


@lru_cache(maxsize=2)
def _task(source: str, target: str, plugins: tuple[str, ...], head: str) -> Task:
    registry = make_registry(plugins)
    text = TargetText.parse(target)
    graphs: list[Any] = [*_sources(source), text.graph]
    plain = text.graph and not text.options and not registry.get("head", head).numeric
    if plain and all(named.is_named(graph, registry) for graph in graphs):
        graphs = [_named(name, plugins) for name in graphs]
    options = ReadOptions(**text.options)
    return Question(graphs[:-1], graphs[-1], options, head, infers_type=False).task(registry)


def _sources(source: str) -> list[str]:
    return [source] if Path(source).exists() else source.split(_AND)


def suite_task(
    source: str, target: str, plugins: tuple[str, ...], head: str = DEFAULT_HEAD
) -> Task:
    """Registered graphs load once per process, and keep their operators from run to run."""
    registry = make_registry(plugins)
    graphs = filter(None, [*_sources(source), TargetText.parse(target).graph])
    may_change = not all(named.is_named(graph, registry) for graph in graphs)
    return (_task.__wrapped__ if may_change else _task)(source, target, plugins, head)
