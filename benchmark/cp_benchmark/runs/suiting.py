"""What a task changes in a config: shares by class, a text model's vectors, or several tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cp_benchmark.data.task import Task
from cp_plugins.ensemble.stated import stated_shares
from cp_plugins.registry import Registry
from cp_plugins.registry.builtin import SHARES
from cp_plugins.registry.config import AUTO, Config
from cp_plugins.registry.pooling import NETWORK
from cp_plugins.registry.specs import Param

_FOR_TABLES = {
    False: ["no-edges", "table-trees"],
    True: ["ridge", "table-mean", "table-median"],
}
"""By whether the labels are numbers."""
_FOR_FORECASTS = {False: ["no-edges", "quick-trees"], True: ["table-mean", "table-trend"]}
_SET_BY_ONE_DATE = ("weighting", "smoothing")
"""Stages that a forecast leaves out: the next date differs too much from the one held out."""
_MOST_FOR_NETWORK = 50_000  # rows; beyond that it takes longer than all the rest


def _names(config: Config, key: str) -> list[str]:
    listed = str(Param(key, "").parse(config.params.get(key, "")))
    return [name.strip() for name in listed.split(",") if name.strip()]


def with_candidates(config: Config, wanted: Sequence[str], usual: Sequence[str] = ()) -> Config:
    """With the ``wanted`` candidates in the place of the ``usual`` ones, and the user's changes."""
    added, without = _names(config, "candidates"), _names(config, "without")
    added += [name for name in wanted if name not in (*added, *without, *usual)]
    without = [name for name in without if name not in wanted or name in usual]
    without += [name for name in usual if name not in (*wanted, *added, *without)]
    return replace(config, params={**config.params, "candidates": added, "without": without})


def _with_class_numbers(config: Config, task: Task, registry: Registry) -> Config:
    """A user states shares by the classes' names, and a fit knows only their positions."""
    if SHARES not in registry.get("method", config.method).params or "shares" not in config.params:
        return config
    text = str(SHARES.parse(config.params["shares"]))
    if (stated := stated_shares(text, task.classes)) is not None:
        text = ",".join(f"#{k}={share}" for k, share in enumerate(stated) if not np.isnan(share))
    return replace(config, params={**config.params, "shares": text})


def adjust_to_task(config: Config, task: Task, registry: Registry) -> Config:
    """It changes nothing in a config that it has adjusted already."""
    config = _with_class_numbers(config, task, registry)
    if not registry.get("method", config.method).pools:
        return config
    head = registry.get("head", config.head)
    if task.target.is_embedded.any() and registry.get("candidate", "sentences").takes(head):
        config = with_candidates(config, ["sentences"])
    if task.database is None:
        return config
    usual = head.kind.on_one_graph if task.one_graph else head.kind.candidates
    if config.backbone == AUTO:
        slow = task.target.num_nodes > _MOST_FOR_NETWORK or task.options.forecast
        usual = (*usual, NETWORK) if slow else usual
        params = {"features": "tamed", **config.params}
        config = replace(config, backbone="relational", params=params)
    if task.options.forecast:
        stages = _SET_BY_ONE_DATE if head.numeric else (*_SET_BY_ONE_DATE, "offsets")
        return with_candidates(config, _FOR_FORECASTS[head.numeric], (*usual, *stages))
    return with_candidates(config, _FOR_TABLES[head.numeric], usual)
