"""All that a fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cp_plugins.analysis.answers import Answers
from cp_plugins.analysis.reference import Reference
from cp_plugins.encodings.base import Encoding
from cp_plugins.methods.base import Method, Parts
from cp_plugins.training.trainer import History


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
    answers: Answers = field(default_factory=Answers)
    reference: Reference | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
