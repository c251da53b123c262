"""The contract of a head. The base class is the node head: one class for each node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import classes_of, hold_out, translate

F1 = ("macro_f1", "micro_f1")


def f1_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """In percent."""
    return {
        name: 100 * float(f1_score(truth, predicted, average=name[:5], zero_division=0))
        for name in F1
    }


class ReadOut(nn.Module):
    """From a network's outputs for the nodes to the items' logits."""

    on_nodes = False
    """Set if those outputs are logits of the nodes' own classes. Losses then align the nodes."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.columns = columns
        """The outputs that the network must give for each node."""

    def forward(self, outputs: Tensor, items: Graph) -> Tensor:
        return outputs

    def pool(self, embedding: Tensor, items: Graph) -> Tensor:
        """A row for each item, of the same width."""
        return embedding

    def node_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Needed only with ``on_nodes``."""
        raise NotImplementedError


class Head:
    """Labels are positions among the classes, with -1 where there is none."""

    noun = "nodes"
    reported: Sequence[str] = F1
    """The keys of ``metrics``."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        """What ``fit`` learnt, as JSON data. It is saved with the model."""

    def graph(self, data: Any, role: str) -> Graph:
        """The graph in what the user gave. Labels are not read."""
        return Graph.of(data, role)

    def parse(self, data: Any, role: str) -> tuple[Graph, np.ndarray, np.ndarray]:
        """The graph, its classes, and each item's label."""
        graph = self.graph(data, role)
        return graph, *inputs.named_labels(data, graph.num_nodes, role)

    def as_target(self, data: Any) -> Graph:
        """The graph as training sees it."""
        return self.graph(data, "target")

    def several(self, source: Any) -> list[Any]:
        """The sources in ``fit``'s first argument."""
        return list(source) if isinstance(source, list | tuple) else [source]

    def node_labels(self, data: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """The nodes' own classes and labels, if the items are others and these may help."""
        return None

    def translate(self, labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return translate(labels, own, classes)

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        """Look at the source, and fill ``state``."""
        if (count := len(classes_of(labels))) < 2:
            raise InputError(f"the source needs labels of at least two classes, not {count}")

    def items(self, graph: Graph) -> Graph:
        """The graph whose rows are classified."""
        return graph

    def split(self, items: Graph, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
        """The rows to hold out."""
        return hold_out(labels, share, seed)

    def batches(self, items: Graph) -> list[tuple[Graph, Any]]:
        """The parts that an epoch takes one step on, each with an index of its rows."""
        return [(items, slice(None))]

    def read_out(self, classes: int) -> ReadOut:
        return ReadOut(classes)

    def of_nodes(self, items: Graph, labels: Tensor, node_labels: Tensor | None) -> Tensor:
        """What training may know of each node's class, which sets the depth of adaptive parts."""
        return labels

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean over the labelled rows."""
        total = cross_entropy(logits, labels, ignore_index=-1, reduction="sum")
        return total / (labels >= 0).sum().clamp(min=1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(1)

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        """From 0 to 1 for each row."""
        return (logits.argmax(1) == labels).float()

    def majority(self, labels: np.ndarray) -> np.ndarray:
        """The answer of a model that looks at nothing, for each of these rows."""
        return np.full_like(labels, np.bincount(labels[labels >= 0]).argmax())

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        """In percent. Every row has a label."""
        return f1_scores(truth, self.decode(probabilities))
