"""All that a fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cp_plugins.analysis.known import KnownLabels
from cp_plugins.analysis.numbers import NumberReference
from cp_plugins.analysis.reference import Reference
from cp_plugins.analysis.trained import TrainedRows
from cp_plugins.analysis.validated import OneGraphReference
from cp_plugins.encodings.base import Encoding
from cp_plugins.ensemble.stated import stated_shares
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.methods.base import Method, Parts
from cp_plugins.nn.frozen import Frozen
from cp_plugins.training.trainer import History


@dataclass(frozen=True)
class TargetState:
    """What the estimator itself keeps of the target, beside its encoding's and its method's."""

    directed: bool
    """Whether its edges were listed with a direction. Every later graph's are then read so."""
    tilts: np.ndarray | None = None
    """The class offsets under which its labels have the shares that the user stated."""


def blank_reference(parts: Parts, model: Method) -> Reference:
    """Of the kind that suits the labels and the graphs, and not yet fitted."""
    recipe = parts.recipe
    if isinstance(parts.head, Numbers):
        return NumberReference(model, parts.features, parts.seed, parts.head)
    if parts.one_graph:
        return OneGraphReference(model, parts.features, parts.seed, recipe.head.exclusive)
    stated = stated_shares(recipe.shares, parts.names)
    return Reference(model, parts.features, parts.seed, recipe.head.exclusive, stated)


@dataclass
class FittedState:
    """An estimator takes these as its fitted attributes, after training or loading."""

    parts: Parts
    classes: np.ndarray
    encoding: Encoding
    model: Method
    history: History
    parents: list[Any] = field(default_factory=list)
    """The estimators that a source-free method started from."""
    target: Frozen[TargetState] = field(default_factory=lambda: Frozen(TargetState))
    answers: Any = field(default_factory=KnownLabels)
    trained: TrainedRows = field(default_factory=TrainedRows)
    reference: Reference | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
