"""``--effort``: what ``auto`` gives up to be quick, and what it adds when it has time."""

from dataclasses import replace

from cp_benchmark.data.task import Task
from cp_benchmark.runs.suiting import with_candidates
from cp_plugins.errors import ConfigError, unknown
from cp_plugins.graph.large import is_large
from cp_plugins.registry import Registry
from cp_plugins.registry.builtin import DEFAULT_HEAD
from cp_plugins.registry.config import Config, Recipe

NORMAL = "normal"
ADAPTED = ("cp-free", "dgsda")
"""The methods that ``best`` adds as candidates."""


def _quick(config: Config, task: Task, registry: Registry) -> Config:
    recipe = Recipe(config, registry, one_graph=task.one_graph)
    config = replace(config, params={"epochs": -(-recipe.values["epochs"] // 2), **config.params})
    return with_candidates(config, [], ["cross-validation"]) if recipe.head.exclusive else config


def _best(config: Config, task: Task, registry: Registry) -> Config:
    large = any(is_large(graph.num_nodes) for graph in (task.source.graph, task.target))
    if task.one_graph or task.database or config.head != DEFAULT_HEAD or large:
        task.notes.append(
            "--effort best changes nothing here: the models that it adds classify the nodes of "
            "a second graph, and need both graphs whole in each step"
        )
        return config
    return with_candidates(config, ADAPTED)


EFFORTS = {"quick": _quick, NORMAL: lambda config, task, registry: config, "best": _best}


def with_effort(config: Config, effort: str, task: Task, registry: Registry) -> Config:
    """The effort becomes ordinary parameters, so a stored config replays it. The user's own win."""
    if effort not in EFFORTS:
        raise ConfigError(unknown("effort", effort, EFFORTS))
    return EFFORTS[effort](config, task, registry)
