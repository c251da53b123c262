"""The contract of a source-free method, and the trained models that it starts from."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from cp_plugins.candidates.base import ABSENT
from cp_plugins.encodings.base import Encoding
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms, known_loss
from cp_plugins.nn.latest import Latest


@dataclass
class Parent:
    """A trained model. It is never changed: a method copies what it wants to train."""

    name: str
    model: Method
    encoding: Encoding
    columns: tuple[int, int]
    """The range of the given features that it takes."""
    places: np.ndarray
    """Its classes' positions among all."""
    classes: int
    weight: float = 1.0
    shares: np.ndarray | None = None
    """The class shares that it expects on the target, if it remembers its source."""
    homophily: float | None = None
    """Its source's."""
    close_calls: np.ndarray | None = None
    """What it adds to its logits to choose a label."""
    _inputs: Latest = field(default_factory=Latest)

    def own(self, graph: Graph) -> Graph:
        """The given graph with its features alone."""
        graph, (start, stop) = graph.given or graph, self.columns
        if stop - start == graph.num_features:
            return graph
        return graph.with_features(graph.matrix[:, start:stop])

    def inputs(self, graph: Graph) -> Graph:
        return self._inputs(graph.given or graph, lambda: self.encoding.encoded(self.own(graph)))

    def widened(self, logits: Tensor) -> Tensor:
        """Log probabilities of all classes."""
        places = torch.as_tensor(self.places, device=logits.device)
        blank = logits.new_full((len(logits), self.classes), ABSENT)
        return blank.index_copy(1, places, logits.log_softmax(1))

    @torch.no_grad()
    def scores(self, graph: Graph, domain: Role = "target") -> Tensor:
        return self.widened(self.model.to(graph.device).eval().logits(self.inputs(graph), domain))


class SourceFree(Method):
    """Subclasses define ``forward`` and ``objective``. Their step's source is the target too."""

    scores_source = False
    own_steps = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.parents: list[Parent] = [parent for parent in parts.parents if parent.weight]
        self.align = parts.alignments(parts.classes)

    def mixed(self, each: list[Tensor]) -> Tensor:
        """The log of the weighted mean of the parents' probabilities."""
        weighted = [x + float(np.log(p.weight)) for x, p in zip(each, self.parents, strict=True)]
        return torch.stack(weighted).logsumexp(0)

    def unadapted(self, graph: Graph) -> Tensor:
        return self.mixed([parent.scores(graph) for parent in self.parents])

    def objective(self, output: Output, step: Step) -> Terms:
        raise NotImplementedError

    def losses(self, step: Step) -> Iterator[Terms]:
        output = self(step.source, "target")
        terms = self.objective(output, step)
        if step.known is not None:
            everyone = torch.zeros_like(step.known)
            terms["known"] = known_loss(output.logits, step.known, everyone)
        yield terms
