"""A fit in three stages: prepare the data, build the model, train it."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from cp_plugins.analysis.collapse import review
from cp_plugins.analysis.held_out import MODEL, held_out_scores
from cp_plugins.encodings.base import Encoding
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph, inputs, pyg
from cp_plugins.graph.labels import UNLABELLED, classes_of, hold_out, translate
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import Lesson, Method, Parts, Verdict
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import RuleSpec
from cp_plugins.selection.rules import last_epoch
from cp_plugins.training import memory, trainer
from cp_plugins.training.devices import paused, seeded
from cp_plugins.training.trainer import Callback, Epoch, History

_REFIT_RATE = 0.1  # of lr; at the full rate, a new optimiser first undoes what was learnt
Progress = Callable[[str, int, int], None]
"""Takes a stage's name, the count done and the total."""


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
    given: list[Graph]
    """The graphs before their encoding."""
    known: np.ndarray | None
    """The target labels that were handed over, with -1 for the other nodes."""
    doubts: list[str]


def check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


def parts_of(recipe: Recipe, features: int, classes: np.ndarray, adapts: bool, seed: int) -> Parts:
    return Parts(recipe, features, len(classes), adapts, seed, tuple(map(str, classes)))


def prepare(
    recipe: Recipe, source: Any, target: Any, seed: int, device: torch.device, known: Any = None
) -> Prepared:
    graphs = [Graph.of(source, "source").to(device)]
    if target is not None:
        graphs.append(Graph.of(target, "target").to(device))
        check_width(graphs[1], graphs[0].num_features, "the target", "the source has")
    classes, labels = inputs.named_labels(source, graphs[0].num_nodes, "source")
    labels, doubts = pyg.masked(labels, pyg.homogeneous(source), recipe.values["train_mask"])
    if (count := len(classes_of(labels))) < 2:
        raise InputError(f"the source needs labels of at least two classes, not {count}")
    truth = None
    if known is not None:
        if target is None or recipe.method.no_known:
            reason = recipe.method.no_known or "there is no target graph"
            raise ConfigError(f"{recipe.method.name} takes no known labels: {reason}")
        own, (classes, known) = (
            classes,
            inputs.answers(known, graphs[1].num_nodes, classes, "known"),
        )
        labels, known = translate(labels, own, classes), known if (known >= 0).any() else None
    held = hold_out(labels, recipe.values["validation"], seed)
    rule = recipe.epoch_rule(has_target=target is not None, can_validate=len(held) > 0)
    if recipe.oracle:
        own, truth = inputs.named_labels(
            target, graphs[1].num_nodes, "oracle selection: the target"
        )
        if not (truth >= 0).any():
            raise InputError("oracle selection: the target has no labels (y)")
        truth = translate(truth, own, classes)
    parts = parts_of(recipe, graphs[0].num_features, classes, target is not None, seed)
    with seeded(seed, device):
        memory.check_fits(parts, graphs)
        encoding = build_encoding(parts)
        encoding.fit(graphs)
        encoded = [encoding.encoded(graph) for graph in graphs]
    return Prepared(
        parts, classes, encoding, encoded, labels, held, rule, truth, graphs, known, doubts
    )


def build_encoding(parts: Parts) -> Encoding:
    spec = parts.recipe.encoding
    with torch.device("cpu"):
        return spec.build(parts.features, **parts.recipe.params_of(spec))


def build(parts: Parts, encoding: Encoding) -> Method:
    spec = parts.recipe.method
    with torch.device("cpu"):  # so that a seed gives the same start on every device
        return spec.build(replace(parts, features=encoding.width), **parts.recipe.params_of(spec))


def train(
    model: Method,
    data: Prepared,
    callbacks: Sequence[Callback] = (),
    progress: Progress | None = None,
) -> tuple[History, np.ndarray]:
    """The history, and the logits of the held-out nodes from before any refit saw their labels."""
    recipe, source, held = data.parts.recipe, data.graphs[0], data.held_out
    on_device = partial(torch.as_tensor, device=source.device)
    target = data.graphs[1] if data.parts.adapts else None
    known = None if data.known is None else on_device(data.known)
    whole = Step(source, target, on_device(data.labels), known=known)
    step = replace(whole, labels=whole.labels.index_fill(0, on_device(held), UNLABELLED))
    report = progress or (lambda *_: None)
    lesson = Lesson(whole, held, partial(report, "Simple models"))
    epochs = recipe.values["epochs"]
    extra = math.ceil(recipe.values["refit"] * epochs) if len(held) else 0

    def relay(epoch: Epoch, before: int = 0) -> None:
        epoch = replace(epoch, number=before + epoch.number, total=epochs + extra)
        with paused():
            for callback in callbacks:
                callback(replace(epoch, evidence=None, score=None) if before else epoch)
            report("Epochs", epoch.number, epoch.total)

    truth: dict[str, Any] = {} if data.truth is None else {"target_labels": on_device(data.truth)}
    rule = partial(data.rule.build, **recipe.params_of(data.rule), **truth)
    validation = on_device(held), on_device(data.labels[held])
    model.to(source.device).survey(lesson)
    history = trainer.train(model, step, validation, recipe, rule, [relay])
    with torch.no_grad():
        verdict = model.eval().conclude(lesson) or _alone(model, data)
    losses, scores = history.losses, held_out_scores(verdict, data.labels, held)
    if extra:
        later = [partial(relay, before=epochs)]
        more = trainer.train(
            model, whole, validation, _refit(recipe, extra), last_epoch, later
        ).losses
        losses = {
            k: losses.get(k, [0.0] * epochs) + more.get(k, [0.0] * extra) for k in losses | more
        }
    if verdict.candidates and scores:
        history = replace(history, source_validation=scores[MODEL]["accuracy"])
    instead = None if data.rule is recipe.rule else data.rule.name
    history = replace(history, losses=losses, held_out=scores, rule=instead)
    return replace(history, warnings=data.doubts + review(model, step)), verdict.logits


def _refit(recipe: Recipe, epochs: int) -> Recipe:
    again, lr = copy.copy(recipe), _REFIT_RATE * recipe.values["lr"]
    again.values = recipe.values | {"epochs": epochs, "lr": lr, "warmup": 0, "burn_in": 1.0}
    return again


def _alone(model: Method, data: Prepared) -> Verdict:
    if not len(data.held_out):
        return Verdict(np.zeros((0, data.parts.classes)), {})
    return Verdict(model.logits(data.graphs[0], "source").cpu().numpy()[data.held_out], {})
