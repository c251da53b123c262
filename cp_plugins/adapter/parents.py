"""Trained estimators as the parents of a source-free method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import SHIFTED, UNLABELLED, positions, share_gap
from cp_plugins.heads.base import Head
from cp_plugins.methods.free.base import Parent
from cp_plugins.methods.weighing import ranking_skill, weigh
from cp_plugins.registry.config import Recipe
from cp_plugins.training import preparing, problem
from cp_plugins.training.preparing import TrainingData


def joined_classes(models: Sequence[Any]) -> tuple[np.ndarray, list[np.ndarray], list[str]]:
    """All classes, each model's places among them, and their names if the models have any."""
    named = [model.metadata_.get("classes") for model in models]
    if not any(named):
        classes = problem.all_classes([model.classes_ for model in models], "models")
        return classes, [positions(model.classes_, classes) for model in models], []
    named = [own or list(map(str, m.classes_)) for own, m in zip(named, models, strict=True)]
    names = list(dict.fromkeys(name for own in named for name in own))
    return np.arange(len(names)), [positions(own, names) for own in named], names


def parents_of(models: Sequence[Any], features: int, weights: Sequence[float] = ()) -> list[Parent]:
    """All take the graph's features, or each takes its own, which stand side by side."""
    widths = [model.n_features_in_ for model in models]
    if set(widths) != {features} and sum(widths) != features:
        raise InputError(
            f"feature widths differ: the graph has {features} features, and the model was trained "
            f"on {' or '.join(map(str, dict.fromkeys(widths)))}"
        )
    stops = widths if set(widths) == {features} else np.cumsum(widths).tolist()
    classes, places, _ = joined_classes(models)
    weights = weights or [1.0] * len(models)
    return [
        Parent(
            name=model.config_.method,
            model=model.model_,
            encoding=model.encoding_,
            columns=(stop - model.n_features_in_, stop),
            places=own,
            classes=len(classes),
            weight=weight,
            close_calls=model.head_.close_calls,
        )
        for model, stop, own, weight in zip(models, stops, places, weights, strict=True)
    ]


def _informed(parent: Parent, model: Any, graph: Graph) -> Parent:
    """With what the model remembers of its source. Shares are the source's unless far off."""
    if (reference := model.reference()) is None:
        return parent
    own = reference.state.shares
    estimate = model.estimate(parent.own(graph))[1]
    shifted = estimate is not None and share_gap(estimate, own) > SHIFTED
    shares = np.bincount(parent.places, estimate if shifted else own, parent.classes)
    return replace(parent, shares=shares, homophily=reference.state.homophily)


def _skill(model: Any) -> float:
    """A model that remembers no held-out labels is given the benefit of the doubt."""
    if (reference := model.reference()) is None or not len(reference.state.labels):
        return np.nan
    return ranking_skill(reference.state.held, reference.state.labels)


def check(recipe: Recipe, models: Sequence[Any]) -> None:
    if not recipe.method.source_free:
        others = [
            n
            for n in recipe.registry.names("method")
            if recipe.registry.get("method", n).source_free
        ]
        raise ConfigError(f"{recipe.method.name} needs a source. These do not: {', '.join(others)}")
    for model in models:
        if not model.recipe().head.native:
            raise ConfigError(
                f"{recipe.method.name} cannot take the head {model.head}: {recipe.method.no_head}"
            )


def readapted(models: Sequence[Any], target: Any) -> list[Any]:
    """Copies, each of which has estimated its scales and shares on its view of the target."""
    graph = Graph.of(target, "target")
    views = parents_of(models, graph.num_features)
    return [model.readapted(view.own(graph)) for model, view in zip(models, views, strict=True)]


def _inherited(models: Sequence[Any], views: Sequence[Parent], graph: Graph) -> np.ndarray | None:
    """The labels of this graph's rows that the models were given, or trained on."""
    labels = np.full(graph.num_nodes, UNLABELLED)
    for model, view in zip(models, views, strict=True):
        own = view.own(graph)
        for found in (model.trained_.of(own, len(model.classes_)), model.answers_.of(own)):
            if found is not None:
                labels = np.where(found >= 0, view.places[found], labels)
    return labels if (labels >= 0).any() else None


def prepare(
    recipe: Recipe, models: Sequence[Any], target: Any, seed: int, device: torch.device, known: Any
) -> TrainingData:
    check(recipe, models)
    head = Head()
    graph = Graph.of(target, "target").to(device)
    classes = joined_classes(models)[0]
    wider, known = problem.read_known(recipe, head, known, graph, classes)
    if new := np.setdiff1d(wider, classes).tolist():
        raise InputError(f"known has the new class {new[0]!r}, which only training can add")
    parents = [
        _informed(*pair, graph)
        for pair in zip(parents_of(models, graph.num_features), models, strict=True)
    ]
    weights: list[float] = []
    doubts: list[str] = []
    if len(parents) > 1:
        skills = np.array([_skill(model) for model in models])
        skills[np.isnan(skills)] = np.nan_to_num(skills).max()
        opinions = [parent.scores(graph).exp().cpu().numpy() for parent in parents]
        found, doubts = weigh(skills.tolist(), opinions, [1] * len(parents))
        weights = found.tolist()
        parents = [replace(p, weight=w) for p, w in zip(parents, weights, strict=True)]
    truth = problem.oracle_labels(target, head, classes)[1] if recipe.oracle else None
    rule = recipe.epoch_rule(has_target=True, can_validate=False)
    parts = preparing.parts_of(recipe, graph.num_features, classes, True, seed, head)
    parts = replace(parts, parents=tuple(parents))
    encoding, (encoded,) = preparing.encode(parts, [graph])
    return TrainingData(
        parts=parts,
        classes=classes,
        head=head,
        encoding=encoding,
        rule=rule,
        source=None,
        target=Domain.of(encoded, known),
        given=[graph],
        truth=truth,
        findings=doubts,
        weights=weights,
        trained=_inherited(models, parents, graph),
    )
