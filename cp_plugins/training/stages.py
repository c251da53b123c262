"""A fit in three stages: prepare the data, build the model, train it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from cp_plugins.encodings.base import Encoding
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import UNLABELLED, classes_of, hold_out, renumber
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import Method, Parts
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import RuleSpec
from cp_plugins.training import memory, trainer
from cp_plugins.training.devices import seeded
from cp_plugins.training.trainer import Callback, History


@dataclass(frozen=True)
class Prepared:
    """Checked and encoded data, on the device."""

    parts: Parts
    classes: np.ndarray
    encoding: Encoding
    graphs: list[Graph]
    """The source and, if there is one, the target."""
    labels: np.ndarray
    """The source's, as positions in ``classes``."""
    held_out: np.ndarray
    rule: RuleSpec
    truth: np.ndarray | None
    """The target's labels, if the rule is the oracle."""


def check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


def prepare(recipe: Recipe, source: Any, target: Any, seed: int, device: torch.device) -> Prepared:
    graphs = [Graph.of(source, "source").to(device)]
    if target is not None:
        graphs.append(Graph.of(target, "target").to(device))
        check_width(graphs[1], graphs[0].num_features, "the target", "the source has")
    given = inputs.labels(source, graphs[0].num_nodes, "source")
    classes = classes_of(given)
    if len(classes) < 2:
        raise InputError(f"the source needs labels of at least two classes, not {len(classes)}")
    labels, truth = renumber(given, classes), None
    held = hold_out(labels, recipe.values["validation"], seed)
    rule = recipe.epoch_rule(has_target=target is not None, can_validate=len(held) > 0)
    if recipe.oracle:
        truth = inputs.labels(target, graphs[1].num_nodes, "oracle selection: the target")
        if not (truth >= 0).any():
            raise InputError("oracle selection: the target has no labels (y)")
        truth = renumber(truth, classes)
    parts = Parts(recipe, graphs[0].num_features, len(classes), target is not None, seed)
    with seeded(seed, device):
        memory.check_fits(parts, graphs)
        encoding = build_encoding(parts)
        encoding.fit(graphs)
        graphs = [encoding.encoded(graph) for graph in graphs]
    return Prepared(parts, classes, encoding, graphs, labels, held, rule, truth)


def build_encoding(parts: Parts) -> Encoding:
    spec = parts.recipe.encoding
    with torch.device("cpu"):
        return spec.build(parts.features, **parts.recipe.params_of(spec))


def build(parts: Parts, encoding: Encoding) -> Method:
    spec = parts.recipe.method
    with torch.device("cpu"):  # so that a seed gives the same start on every device
        return spec.build(replace(parts, features=encoding.width), **parts.recipe.params_of(spec))


def train(model: Method, data: Prepared, callbacks: Sequence[Callback] = ()) -> History:
    recipe, source = data.parts.recipe, data.graphs[0]
    on_device = partial(torch.as_tensor, device=source.device)
    visible = data.labels.copy()
    visible[data.held_out] = UNLABELLED
    step = Step(source, data.graphs[1] if data.parts.adapts else None, on_device(visible))
    truth: dict[str, Any] = {} if data.truth is None else {"target_labels": on_device(data.truth)}
    rule = partial(data.rule.build, **recipe.params_of(data.rule), **truth)
    held_out = on_device(data.held_out), on_device(data.labels[data.held_out])
    history = trainer.train(model.to(source.device), step, held_out, recipe, rule, callbacks)
    return history if data.rule is recipe.rule else replace(history, rule=data.rule.name)
