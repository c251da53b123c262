"""Chooses the labels to hold out. They depend on no encoding, so every method has the same."""

from dataclasses import replace

import numpy as np

from cp_plugins.ensemble.folds import Folds, Scheme, choose_folds, random_folds
from cp_plugins.findings import Finding
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.large import is_large
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.heads.base import Head

MOST_HELD = 20_000  # labels of a large graph, which are plenty to judge by
_RARER = 0.5  # a target whose rows have labelled twins this much less often is without them


def _twins(source: Domain) -> np.ndarray | None:
    """An edge's reverse or copy must be hidden with it, unless the target's edges have such too."""
    if (twins := surroundings(source.graph).twins) is None:
        return None
    others = np.bincount(twins, source.labelled)[twins] - source.labelled > 0
    return (
        twins if others[~source.in_play].mean() < _RARER * others[source.labelled].mean() else None
    )


def _held_out(head: Head, source: Domain, share: float, seed: int) -> np.ndarray:
    held = head.split(source.graph, source.codes, share, seed)
    # An edge is held out together with its reverse, which a sample would part.
    if (
        is_large(len(source.labels))
        and len(held) > MOST_HELD
        and nodes_of(source.graph).pairs is None
    ):
        return np.sort(np.random.default_rng(seed).choice(held, MOST_HELD, replace=False))
    return held


def hold_out(
    source: Domain, head: Head, share: float, seed: int, findings: list[str]
) -> tuple[Domain, Folds]:
    """The folds, and the source with the times and groups that they go by."""
    for name in ("times", "groups"):
        values = getattr(source, name)
        if values is not None and len(np.unique(values[source.labelled])) < 2:
            text = f"the labelled rows' {name} are all the same, so validation cannot go by them"
            findings.append(Finding(text, "validation-undivided"))
            source = replace(source, **{name: None})  # type: ignore[arg-type]
    scheme: Scheme
    if source.times is not None:
        scheme = "time"
    elif source.groups is not None:
        scheme = "group"
    elif source.in_play.all():
        held = _held_out(head, source, share, seed)
        return source, random_folds(head.strata(source.codes), held, seed)
    else:
        scheme, source = "resemblance", replace(source, groups=_twins(source))
    coarse = replace(source, labels=head.coarse(source.labels))
    target = replace(coarse, in_play=~source.in_play)
    return source, choose_folds(coarse, target, share, seed, scheme)
