"""The graph to be labelled, with all that an output says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cp_benchmark.data.drift import Drift
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain


@dataclass(frozen=True)
class Target:
    domain: Domain
    """Its graph is encoded by the model's schema, and its labels are the known ones."""
    keys: Mapping[str, np.ndarray]
    """The columns that name its rows in an output."""
    classes: list[str]
    truth: np.ndarray | None = None
    """Labels that only score. They are apart from the domain, so that no model can read them."""
    calibration: Mapping[int, int] = field(default_factory=dict)
    """Labels that only set the threshold of prediction sets."""
    drift: Drift = field(default_factory=Drift)
    notes: list[str] = field(default_factory=list)
    whole: tuple[Graph, np.ndarray] | None = None
    """For missing links, the graph with none of its edges hidden, and its nodes' ids."""
    positive: str | None = None
    budget: int | None = None
