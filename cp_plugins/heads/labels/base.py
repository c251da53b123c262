"""The contract of a label type: parsing, loss, decoding and metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.graph import Graph


class LabelType:
    """Labels are in torch's form: a row without one is negative."""

    reported: Sequence[str] = ()
    """The keys of ``metrics``."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        """What ``fit`` learnt, as JSON data. It is saved with the model."""

    def parse_labels(self, data: Any, rows: int, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The classes in ``data.y``, and each row's label."""
        raise NotImplementedError

    def translate(self, labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """From a graph's ``own`` classes to the model's."""
        raise NotImplementedError

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        """Look at the source, and fill ``state``."""

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A group for each row. A held-out sample has its share of each."""
        return labels

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labelled rows."""
        raise NotImplementedError

    def probabilities(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def labels_from(self, logits: np.ndarray) -> np.ndarray:
        return self.decode(self.probabilities(torch.as_tensor(logits, device="cpu")).numpy())

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        """From 0 to 1 for each row."""
        raise NotImplementedError

    def majority(self, labels: np.ndarray) -> np.ndarray:
        """The answer of a model that looks at nothing, for each of these rows."""
        raise NotImplementedError

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        """In percent. Every row has a label."""
        raise NotImplementedError
