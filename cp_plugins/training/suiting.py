"""Decides the settings that a user left open, from the graphs and the source's labels alone.

The paper's settings smooth deeply, and align strongly. That suits sparse graphs whose edges
follow the classes, such as its citation graphs, and erases the classes on most others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cp_plugins.candidates import logistic
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.ensemble.ensemble import Ensemble
from cp_plugins.ensemble.folds import random_folds
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.gate import Gate, reach
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.labels import hold_out, single
from cp_plugins.graph.sampling import sample
from cp_plugins.heads.base import Head
from cp_plugins.registry.config import Recipe

_OWN_CHANNELS = 0.5
_PAPER_HOPS = 16
_DEEP = 12  # hops; a graph that bears so many gets the paper's settings
_TRUSTED = 0.5
_LIGHT = 0.1  # of ξ: enough to remove a common offset, and too little to change a class balance
_HELD_OUT = 0.2


def _balance_changed(source: Domain, target: Graph, seed: int) -> bool:
    """Whether two regressions, which were never aligned, find other class shares in the target."""
    tamed = Tamed(target.num_features)
    tamed.fit([sample(source.graph), sample(target)])
    source = source.on(tamed.encoded(source.graph))
    labels = source.codes
    folds = random_folds(labels, hold_out(labels, _HELD_OUT, seed), seed)
    ensemble = Ensemble(logistic.regressions())
    ensemble.validate([source], int(labels.max()) + 1, folds, seed)
    return ensemble.share_estimate(Domain.of(tamed.encoded(target))).changed > 0.5


def _depth(recipe: Recipe, hops: int) -> dict[str, int]:
    """Shorter passes and, if those still go too far, only one."""
    passes = recipe.cascade + 1
    chosen = {}
    steps = recipe.values[recipe.hops] if recipe.hops else _PAPER_HOPS // 2
    if recipe.hops in recipe.open:
        steps = chosen[recipe.hops] = int(np.clip(hops // passes, 1, steps))
    return chosen | {"cascade": recipe.cascade if passes * steps <= hops else 0}


def suit(
    recipe: Recipe,
    head: Head,
    source: Domain,
    targets: Sequence[Graph],
    seed: int,
    node_labels: np.ndarray | None = None,
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe with nothing left open, and what was chosen, with the evidence for it.

    ``targets`` has the target, unless there is none or it shares the source's graph.
    """
    if not recipe.open:
        return recipe, {}
    graphs = [nodes_of(graph).to("cpu") for graph in (source.graph, *targets)]
    of_nodes = None if node_labels is None else torch.as_tensor(node_labels, device="cpu")
    labels = head.of_nodes(source.graph, torch.as_tensor(source.codes, device="cpu"), of_nodes)
    gate = Gate.of(graphs[0], single(labels))
    hops = min(reach(graph, _PAPER_HOPS) for graph in graphs)

    chosen: dict[str, Any] = {}
    if gate.trust() < _TRUSTED or hops < _DEEP:
        chosen["own_channels"] = round(_OWN_CHANNELS * (1 - gate.trust()), 2)
        chosen |= {**_depth(recipe, hops), **recipe.method.shallow_defaults}
    if "xi" in recipe.open:
        strength = _LIGHT if recipe.one_graph else max(gate.trust(), _LIGHT)
        if strength > _LIGHT and targets and recipe.head.native:
            strength = _LIGHT if _balance_changed(source, targets[0], seed) else strength
        chosen["xi"] = round(strength * chosen.get("xi", recipe.values["xi"]), 3)

    decided = recipe.deciding(chosen)
    values = {**decided.values, "cascade": decided.cascade}
    evidence = {"homophily": round(gate.homophily, 3), "safe_hops": hops}
    return decided, evidence | {key: values[key] for key in sorted(recipe.open)}
