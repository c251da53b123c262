"""The contract of a label type: parsing, loss, decoding and metrics."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import accuracy_score, f1_score
from torch import Tensor

from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import single
from cp_plugins.graph.large import is_large


def f1_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """In percent, over the classes that occur or, with several labels a row, over all columns."""
    counts = None
    if truth.ndim == 1 and is_large(len(truth)):  # each pair of classes stands for its rows
        pairs = pd.DataFrame({"truth": truth, "predicted": predicted}).value_counts()
        truth, predicted, counts = pairs.reset_index().to_numpy().T
    f1 = partial(f1_score, truth, predicted, sample_weight=counts, zero_division=0)
    return {f"{mean}_f1": 100 * float(f1(average=mean)) for mean in ("macro", "micro")}


class LabelType:
    """A row without a label has -1 or, among numbers, NaN."""

    reported: Sequence[str] = ()
    """The keys of ``metrics``."""

    close_calls: np.ndarray | None = None
    """For classes: what a fitted model adds to the logits to choose a label."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        """What ``fit`` learnt, as JSON data. It is saved with the model."""

    def parse_labels(self, data: Any, rows: int, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The classes in ``data.y``, and each row's label."""
        raise NotImplementedError

    def parse_known(
        self, given: Mapping[int, Any], rows: int, classes: np.ndarray, role: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """From labels by row: the classes with any new ones, and each row's label."""
        return inputs.answers(given, rows, classes, role)

    def named(self, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Labels as a user gives them."""
        return labels if labels.ndim > 1 else classes[labels]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Labels as a candidate takes them."""
        return labels

    def coarse(self, labels: Any) -> Any:
        """One of a few classes for each row of an array or a tensor, by which homophily shows."""
        return single(labels)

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

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        """What ``decision_function`` makes of a model's logits."""
        return logits

    def probabilities(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def decided(self, logits: np.ndarray) -> np.ndarray:
        """Scores whose largest is the label."""
        return logits if self.close_calls is None else logits + self.close_calls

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

    def validation_scores(self, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
        """From 0 to 1. With several labels, accuracy is the share of rows that get all right."""
        return {
            "accuracy": float(accuracy_score(truth, predicted)),
            "macro_f1": float(f1_score(truth, predicted, average="macro", zero_division=0)),
        }
