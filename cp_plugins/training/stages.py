"""The stages of a fit after its data is prepared: build the model, and train it."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cp_plugins.analysis.collapse import review
from cp_plugins.analysis.held_out import MODEL, held_out_scores
from cp_plugins.encodings.base import Encoding
from cp_plugins.ensemble.folds import NO_FOLD, Fold
from cp_plugins.errors import TooLargeError
from cp_plugins.findings import Finding
from cp_plugins.graph.split import InPlay
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import HeldOutPredictions, Method, Parts, TrainingSplit
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.pooled import anchored
from cp_plugins.registry.builtin import BASE
from cp_plugins.registry.config import AUTO, Recipe
from cp_plugins.selection.rules import last_epoch
from cp_plugins.training import batches, memory, processes, trainer
from cp_plugins.training.checkpoint import Checkpoint
from cp_plugins.training.devices import paused
from cp_plugins.training.holding import MOST_HELD
from cp_plugins.training.preparing import TrainingData
from cp_plugins.training.trainer import Callback, Epoch, History, Sampled

_REFIT_RATE = 0.1  # of lr; at the full rate, a new optimiser first undoes what was learnt
Progress = Callable[[str, int, int], None]
"""Takes a stage's name, the count done and the total."""


def build(parts: Parts, encoding: Encoding) -> Method:
    spec = parts.recipe.method
    parts = replace(parts, features=encoding.width)
    params = parts.recipe.params_of(spec)
    if spec.source_free:  # these served to train its parents
        spec = replace(spec, params=[p for p in spec.params if p.name not in BASE])
        params = {key: value for key, value in params.items() if key not in BASE}
    make = partial(spec.build, **params)
    with torch.device("cpu"):  # so that a seed gives the same start on every device
        model = make(parts) if parts.head is None or spec.own_head else Headed(parts, make)
    anchors = parts.one_graph and parts.recipe.follows_graph and parts.recipe.head.exclusive
    return anchored(parts, model) if anchors and not model.reads_labels else model


def _step(data: TrainingData, fold: Fold) -> Step:
    """With every source label but those that the fold hides."""
    source = data.trained_on.hiding(fold.hidden).on(fold.graph or data.trained_on.graph)

    def on_device(labels: np.ndarray | None) -> Any:
        return None if labels is None else torch.as_tensor(labels, device=source.graph.device)

    step = Step(
        source.graph,
        data.target.graph if data.target else None,
        on_device(source.codes),
        known=on_device(data.known),
        sources=data.places,
        node_labels=on_device(data.node_labels),
    )
    if not data.parts.one_graph:
        return step
    graph = source.graph.seeing(source.codes)
    return replace(
        step,
        source=graph,
        target=graph,
        source_rows=InPlay(source.in_play),
        target_rows=InPlay(~source.in_play),
        times=source.times,
        groups=source.groups,
    )


def _batches(
    model: Method, data: TrainingData, step: Step
) -> tuple[batches.Batches | None, list[str]]:
    """None for whole graphs, which ``auto`` also takes where walks are too noisy; and warnings."""
    recipe = data.parts.recipe
    if not batches.wanted(recipe, data.graphs):
        return None, []
    drawing = batches.Batches(model, data.parts, step.source)
    if (
        signal := drawing.steady(
            [step.source] if step.target is None else [step.source, step.target]
        )
    ) is None:
        return drawing, []
    cause = f"this backbone smooths so much here that only {signal:.0%} of a batch is signal"
    advice = "Raise alpha or use cp-plus"
    if recipe.values["sampling"] == AUTO and processes.count() == 1:
        with suppress(TooLargeError):
            memory.check_fits(data.parts, data.graphs)
            return None, [f"{cause}, so it trains on whole graphs, which is slow. {advice}"]
    return drawing, [f"{cause}, so its accuracy is erratic. {advice}, or set sampling=full"]


def train(
    model: Method,
    data: TrainingData,
    callbacks: Sequence[Callback] = (),
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> tuple[History, np.ndarray]:
    """The history, and the logits of the held-out nodes from before any refit saw their labels."""
    recipe = data.parts.recipe
    held = data.held_out
    labels = data.trained_on.codes
    whole = _step(data, NO_FOLD)
    on_device = partial(torch.as_tensor, device=whole.source.device)
    step = _step(data, data.folds.first)
    report = progress or (lambda *_: None)
    split = TrainingSplit(whole, data.folds, partial(report, "Simple models"))
    epochs = recipe.values["epochs"]
    extra = math.ceil(recipe.values["refit"] * epochs) if len(held) else 0

    def relay(epoch: Epoch, before: int = 0) -> None:
        epoch = replace(epoch, number=before + epoch.number, total=epochs + extra)
        epoch = replace(epoch, seed=data.parts.seed, model=model)
        with paused():
            for callback in callbacks:
                callback(replace(epoch, evidence=None, score=None) if before else epoch)
            report("Epochs", epoch.number, epoch.total)

    model.to(whole.source.device).survey(split)
    validation = on_device(held), on_device(labels[held])
    truth = data.truth
    sampled = None
    drawing, noise = _batches(model, data, whole)
    if drawing:
        memory.check_prediction(data.parts, data.graphs, chunked=drawing.kind == batches.WALKS)
        graphs, some, places, others = drawing.evidence(step, held)
        validation = on_device(places), on_device(labels[some])
        truth = None if truth is None else truth[others]
        saved = Checkpoint(checkpoint, data) if checkpoint else None
        own = step.target_rows and InPlay(step.target_rows.mask[others])
        sampled = Sampled(drawing, graphs, saved, own)
    oracle: dict[str, Any] = {} if truth is None else {"target_labels": on_device(truth)}
    rule = partial(data.rule.build, **recipe.params_of(data.rule), **oracle)
    history = trainer.train(model, step, validation, recipe, rule, [relay], data.head, sampled)

    with torch.no_grad():
        predicted = model.eval().conclude(split) or _alone(model, step, data)
    scores = held_out_scores(predicted, labels, held, data.head)
    if predicted.candidates and "accuracy" in scores.get(MODEL, ()):
        history = replace(history, source_validation=scores[MODEL]["accuracy"])

    losses = history.losses
    if extra:
        later = [partial(relay, before=epochs)]
        sampled = sampled and replace(sampled, checkpoint=None)
        more = trainer.train(
            model, whole, validation, _refit(recipe, extra), last_epoch, later, data.head, sampled
        ).losses
        losses = {
            k: losses.get(k, [0.0] * epochs) + more.get(k, [0.0] * extra) for k in losses | more
        }

    # On one graph, the checks of any prediction see more: they know which rows are open.
    kind = recipe.head.kind
    doubts = [] if data.parts.one_graph or kind.numeric else review(model, step, kind.takes_classes)
    findings = [*data.findings, *map(Finding.of, [*noise, *doubts])]
    used = {k: v for module in model.modules() for k, v in getattr(module, "effective", {}).items()}
    used = data.chosen | used | _cut_settings(data) | (drawing.effective if drawing else {})
    history = replace(
        history,
        losses=losses,
        held_out=scores,
        rule=None if data.rule is recipe.rule else data.rule.name,
        source_weights=data.weights,
        warnings=findings,
        validation=data.folds.scheme,
        effective={name: value for name, value in used.items() if name not in recipe.unused},
    )
    return history, predicted.logits


def _cut_settings(data: TrainingData) -> dict[str, Any]:
    """A warm-up takes at most half of the run, and a large graph holds out a limited number."""
    recipe = data.parts.recipe
    cut: dict[str, Any] = {}
    if recipe.warmup < recipe.values.get("warmup", 0):
        cut["warmup"] = recipe.warmup
    if len(data.held_out) == MOST_HELD:
        cut["validation"] = round(MOST_HELD / int(data.trained_on.labelled.sum()), 4)
    return cut


def _refit(recipe: Recipe, epochs: int) -> Recipe:
    again = copy.copy(recipe)
    lr = _REFIT_RATE * recipe.values["lr"]
    again.values = recipe.values | {"epochs": epochs, "lr": lr, "warmup": 0, "burn_in": 1.0}
    return again


def _alone(model: Method, step: Step, data: TrainingData) -> HeldOutPredictions:
    if not len(data.held_out):
        return HeldOutPredictions(np.zeros((0, data.parts.classes)), {})
    logits = model.logits(step.source, "target" if data.parts.one_graph else "source")
    return HeldOutPredictions(logits.cpu().numpy()[data.held_out], {})
