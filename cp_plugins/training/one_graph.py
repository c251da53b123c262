"""Prepares a fit whose source and target are rows of one graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cp_plugins.ensemble.folds import Folds, Scheme, choose_folds
from cp_plugins.errors import InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.kinds import widened
from cp_plugins.graph.labels import UNLABELLED, labelled
from cp_plugins.graph.split import Split
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.heads.base import Head
from cp_plugins.registry.config import Recipe
from cp_plugins.training import preparing
from cp_plugins.training.preparing import TrainingData
from cp_plugins.training.suiting import suit

_RARER = 0.5  # a target whose rows have labelled twins this much less often is without them


def _without(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows, UNLABELLED, codes.T).T


def read_split(
    recipe: Recipe, data: Any, split: Split, head: Head, known: Any, findings: list[str]
) -> tuple[Domain, np.ndarray, np.ndarray]:
    """The source, with any ``known`` labels among its own; its classes; and the target's labels."""
    if len(given := head.several(data)) != 1:
        raise InputError(f"a split is of one graph, not of {len(given)}")
    whole, own = preparing.read_source(given[0], "graph", head, recipe, findings)
    if whole.graph.asked is not None:
        split = widened(split, whole.graph, whole.labelled)
    in_target = split.target(whole.labelled)
    codes = _without(whole.codes, in_target)
    classes = own[np.unique(codes[codes >= 0])] if recipe.head.exclusive else own
    if not len(classes):
        raise InputError("the split leaves no label to train on")
    classes, handed = preparing.read_known(recipe, known, whole.graph, classes)
    codes = head.translate(codes, own, classes)
    if handed is not None:
        codes = np.where(handed >= 0, handed, codes)
        in_target = in_target & (handed < 0)
    if not in_target.any():
        raise InputError("the target has no rows: every row has a label that may be trained on")
    truth = _without(head.translate(whole.labels, own, classes), ~in_target)
    count = len(in_target)
    source = Domain(
        whole.graph,
        in_play=~in_target,
        labels=codes,
        labelled=labelled(codes),
        role="source",
        times=split.time_numbers(count),
        groups=split.group_numbers(count),
    )
    return source, classes, truth


def as_two(recipe: Recipe, data: Any, split: Split) -> tuple[LabelledGraph, ...]:
    """For a source-free method: the graph with the source's labels, and with the target's."""
    source, classes, truth = read_split(recipe, data, split, Head(), None, [])
    blank = "" if classes.dtype.kind == "U" else UNLABELLED
    names = np.append(classes, blank)
    return tuple(
        LabelledGraph(source.graph, names[y.clip(UNLABELLED)]) for y in (source.codes, truth)
    )


def _twins(source: Domain) -> np.ndarray | None:
    """An edge's reverse or copy must be hidden with it, unless the target's edges have such too."""
    if (twins := surroundings(source.graph).twins) is None:
        return None
    others = np.bincount(twins, source.labelled)[twins] - source.labelled > 0
    return (
        twins if others[~source.in_play].mean() < _RARER * others[source.labelled].mean() else None
    )


def _scheme(source: Domain, findings: list[str]) -> tuple[Domain, Scheme]:
    """The source without any times or groups that cannot divide its labels, and what does."""
    for name in ("times", "groups"):
        values = getattr(source, name)
        if values is not None and len(np.unique(values[source.labelled])) < 2:
            text = f"the labelled rows' {name} are all the same, so validation cannot go by them"
            findings.append(Finding(text, "validation-undivided"))
            source = replace(source, **{name: None})  # type: ignore[arg-type]
    if source.times is not None:
        return source, "time"
    if source.groups is not None:
        return source, "group"
    return replace(source, groups=_twins(source)), "resemblance"


def _folds(source: Domain, head: Head, scheme: Scheme, share: float, seed: int) -> Folds:
    """They depend on no encoding, so every method has the same."""
    source = replace(source, labels=head.coarse(source.labels))
    return choose_folds(source, replace(source, in_play=~source.in_play), share, seed, scheme)


def prepare(
    recipe: Recipe, data: Any, split: Split, seed: int, device: torch.device, known: Any = None
) -> TrainingData:
    head = preparing.make_head(recipe)
    preparing.check_shares(recipe)
    findings: list[str] = []
    source, classes, truth = read_split(recipe, data, split, head, known, findings)
    if recipe.oracle and not labelled(truth).any():
        raise InputError("oracle selection: the target has no labels (y)")
    head.fit(source.graph, source.codes, None)
    given = head.items(source.graph.to(device))
    recipe, chosen = suit(recipe, head, source.on(given), [], seed)
    parts = preparing.parts_of(recipe, source.graph.num_features, classes, True, seed, head)
    parts = replace(parts, one_graph=True)
    source, scheme = _scheme(source.on(given), findings)
    folds = _folds(source, head, scheme, recipe.values["validation"], seed)
    encoding, (encoded,) = preparing.encode(parts, [given])
    return TrainingData(
        parts=parts,
        classes=classes,
        head=head,
        encoding=encoding,
        rule=recipe.epoch_rule(has_target=True, can_validate=bool(folds.folds)),
        source=source.on(encoded),
        target=replace(Domain.of(encoded), in_play=~source.in_play, times=source.times),
        given=[given, given],
        held_out=folds.folds[0].rows if folds.folds else np.zeros(0, int),
        truth=truth if recipe.oracle else None,
        findings=findings,
        trained=source.codes,
        folds=folds,
        chosen=chosen,
    )
