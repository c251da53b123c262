"""Fits the candidates fold by fold, and keeps their scores on labels that they had not seen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from cp_plugins.candidates.base import Candidate
from cp_plugins.ensemble.folds import Folds
from cp_plugins.graph.domain import SAMPLED, Domain
from cp_plugins.graph.large import is_large

Scores = dict[str, np.ndarray]
"""By member: a row for each row, and a column for each class."""
Tick = Callable[[int, int], None]
"""Takes the count of fits done, and their total."""


@dataclass(frozen=True)
class Validation:
    folds: Folds
    first: Scores
    """On all of the source's rows, by the models of the first fold."""
    unseen: Scores
    """On ``folds.rows``, each by the models that lacked its label."""


def _gains_from_all_labels(source: Domain, folds: Folds) -> bool:
    """On a large graph, a model sees only a sample of the labels anyway."""
    sampled = is_large(len(source.labelled)) and len(source.training_rows) > 2 * SAMPLED
    return not (sampled and folds.folds and folds.scheme != "time")


@threadpool_limits.wrap(limits=1, user_api="blas")  # its products are too small to share
def cross_fit(
    models: Mapping[str, Candidate],
    domains: Sequence[Domain],
    classes: int,
    folds: Folds,
    score: Callable[[str, Domain], np.ndarray],
    tick: Tick,
) -> Validation:
    """Fit each model without each fold's labels, and then on all of them.

    ``domains`` has the source first. ``score`` gives a fitted model's scores, by its name.
    """
    source, *others = domains
    one_graph = not source.in_play.all()
    rounds = [fold.view(source) for fold in folds.folds]
    if _gains_from_all_labels(source, folds):
        rounds.append(source)

    first: Scores = {}
    unseen = {name: [np.zeros((0, classes), np.float32)] for name in models}
    for number, training in enumerate(rounds):
        beside = [domain.on(training.graph) for domain in others] if one_graph else others
        # On one graph, the held-out rows stand for the target's.
        judged = replace(training, role="target") if one_graph else training
        for done, (name, model) in enumerate(models.items(), 1):
            usable = [domain for domain in beside if model.adapts or domain.labelled.any()]
            model.fit([training, *usable], classes)
            if number < len(folds.folds):
                scores = score(name, judged)
                first.setdefault(name, scores)
                unseen[name].append(scores[folds.folds[number].rows])
            tick(number * len(models) + done, len(rounds) * len(models))
    return Validation(folds, first, {name: np.vstack(parts) for name, parts in unseen.items()})
