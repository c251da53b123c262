"""One class for each row, as its position among the classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import cross_entropy

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import classes_of, translate
from cp_plugins.heads.labels.base import LabelType, f1_scores

F1 = ("macro_f1", "micro_f1")


class Classes(LabelType):
    reported: Sequence[str] = F1

    def parse_labels(self, data: Any, rows: int, role: str) -> tuple[np.ndarray, np.ndarray]:
        return inputs.named_labels(data, rows, role)

    def translate(self, labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return translate(labels, own, classes)

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        if (count := len(classes_of(labels))) < 2:
            raise InputError(f"the source needs labels of at least two classes, not {count}")

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        total = cross_entropy(logits, labels, ignore_index=-1, reduction="sum")
        return total / (labels >= 0).sum().clamp(min=1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * np.exp(self.decided(np.zeros(1)))).argmax(1)

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (logits.argmax(1) == labels).float()

    def majority(self, labels: np.ndarray) -> np.ndarray:
        return np.full_like(labels, np.bincount(labels[labels >= 0]).argmax())

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        return f1_scores(truth, self.decode(probabilities))


class RankedClasses(Classes):
    """Classes of which one is sought, so that the order of the rows is scored too."""

    reported = (*F1, "roc_auc", "average_precision")

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        super().fit(graph, labels, node_labels)
        present = classes_of(labels)
        self.state["rare"] = int(present[np.bincount(labels[labels >= 0])[present].argmin()])

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        """Of two classes, the source's rarer one is the positive. More are averaged."""
        count = probabilities.shape[1]
        sought = [self.state["rare"]] if count == 2 else range(count)
        classes = [k for k in sought if 0 < (truth == k).sum() < len(truth)]
        found = super().metrics(truth, probabilities)
        measures = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
        for name, measure in measures.items():
            scores = [measure(truth == k, probabilities[:, k]) for k in classes]
            found[name] = 100 * float(np.mean(scores)) if scores else None
        return found
