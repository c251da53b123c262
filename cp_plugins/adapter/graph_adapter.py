"""The questions that a fitted estimator answers without labels."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax

from cp_plugins._released.members import AdapterMembers
from cp_plugins.adapter import parents
from cp_plugins.adapter.estimator import Estimator
from cp_plugins.analysis.answers import ask
from cp_plugins.analysis.explain import Explanation, explain
from cp_plugins.analysis.reference import in_percent
from cp_plugins.analysis.sets import Sets, conformal
from cp_plugins.ensemble.estimate import Accuracy
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, inputs
from cp_plugins.registry.specs import Param


class GraphAdapter(AdapterMembers, Estimator):
    """Trains on a labelled graph and classifies the nodes of others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``: text, or numbers (negative for unlabelled).
    ``"auto"`` leaves a choice to the method: for ``plain``, APPNP with one cascade and MMD.
    ``plugins`` lists extra plugins as modules, objects or paths of Python files.
    ``head`` says what is classified: ``node``, ``multilabel``, ``edge``, ``link`` or ``graph``.
    """

    def assess(self, graph: Any, features: bool = True) -> dict[str, Any]:
        """Without labels: an ``estimate`` of accuracy and class shares, and ``warnings``.

        Clear ``features`` to leave out the check on their units.
        """
        graph = self.items(graph)
        logits = self.decision_function(graph)
        names = map(str, self.classes_)
        marks = {"known": int((self.answers_.of(graph) >= 0).sum()), "oracle": self.oracle_}
        judge, own = self._judge(graph)
        if (reference := judge.reference()) is None:
            text = "this model was saved without a summary of its source, so nothing was checked"
            findings = [Finding(text, "unchecked")]
            return {"estimate": in_percent(None, None, names), "warnings": findings, **marks}
        accuracy, shares = judge.estimate(own, logits)
        summary = reference.summary
        doubts = summary.features(own) if features and own.rows_are_nodes else []
        doubts = doubts or summary.strangers(reference.tamed.encoded(own), self.head_.noun)
        doubts = summary.edges(own) + doubts + reference.doubts(logits.argmax(1), accuracy, shares)
        return {"estimate": in_percent(accuracy, shares, names), "warnings": doubts, **marks}

    @property
    def main_parent(self) -> Self:
        """The heaviest of the parents that have all classes, or else the model itself."""
        if not self.parents_:
            return self
        weights = self.history_.source_weights or [1.0] * len(self.parents_)
        every = list(range(len(self.classes_)))
        places = parents.joined_classes(self.parents_)[1]
        whole = [k for k, own in enumerate(places) if own.tolist() == every]
        return self.parents_[max(whole, key=weights.__getitem__)] if whole else self

    def _judge(self, graph: Graph) -> tuple[Self, Graph]:
        """The model whose memory of its source serves this one, and its view of the graph."""
        if (parent := self.main_parent) is self:
            return self, graph
        views = parents.parents_of(self.parents_, self.n_features_in_)
        return parent._judge(views[self.parents_.index(parent)].own(graph))

    @torch.no_grad()
    def estimate(
        self, graph: Graph, logits: np.ndarray | None = None
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        """The estimated accuracy of these logits, or of its own, and the graph's class shares."""
        reference = self._needs_reference("estimates")
        logits = self.decision_function(graph) if logits is None else logits
        tamed = reference.tamed.encoded(graph)
        return reference.judge(self.model_, self.model_input(graph), tamed, logits)

    def _refuse_unless(self, possible: bool, what: str) -> None:
        if not possible:
            raise ConfigError(f"the head {self.head} has no {what}")

    def predict_sets(
        self, graph: Any, coverage: float = 0.9, calibration: Mapping[int, Any] | None = None
    ) -> Sets:
        """For each node, which of ``classes_`` are needed to hold its class that often.

        That is guaranteed only if ``calibration`` maps randomly drawn nodes to their labels.
        """
        self._refuse_unless(self.recipe().head.exclusive, "prediction sets")
        graph = self.items(graph)
        p = self.predict_proba(graph)
        known = self.answers_.of(graph)
        if calibration is None:
            source = self._judge(graph)[0]._needs_reference("sets without calibration labels").state
            sets = conformal(p, source.held, source.labels, coverage, on_target=False)
        else:
            labels = self._labels(calibration, graph, "calibration")
            if (known[labels >= 0] >= 0).any():
                raise InputError("calibration labels must not be among the known ones")
            sets = conformal(p, p[labels >= 0], labels[labels >= 0], coverage, on_target=True)
        sets[known >= 0] = np.eye(p.shape[1], dtype=bool)[known[known >= 0]]
        return sets

    def ask(self, graph: Any, count: int) -> np.ndarray:
        """The nodes whose labels would help most, the best first. Known ones are left out."""
        self._refuse_unless(self.recipe().head.kind.takes_known, "known labels to ask for")
        graph = self.items(graph)
        open_nodes = np.flatnonzero(self.answers_.of(graph) < 0)
        count = int(Param("count", 1, low=1, high=max(len(open_nodes), 1)).parse(count))
        if not len(open_nodes):
            raise InputError("every node's label is known already")
        return ask(self.predict_proba(graph), self.embed(graph), count, open_nodes, self.seed_)

    def check_explains(self) -> None:
        if self.parents_:
            raise ConfigError("an adapted model cannot be explained: explain the one it came from")
        if not self.recipe().head.native:
            raise ConfigError(f"the head {self.head} has no explanations")

    def explain(self, graph: Any, node: int) -> Explanation:
        """The features and the nodes behind one node's label."""
        self.check_explains()
        graph = self.items(graph)
        node = int(Param("node", 0, low=0, high=graph.num_nodes - 1).parse(node))
        logits = self.decision_function(graph)[node]
        parts = explain(self.model_, self.encoding_, graph, self.model_input(graph), node, logits)
        rival, label = self.classes_[np.argsort(logits, kind="stable")[-2:]].tolist()
        known = bool(self.answers_.of(graph)[node] >= 0)
        return Explanation(label, rival, float(softmax(logits).max()), known, **parts)

    def _labels(self, given: Mapping[int, Any], graph: Graph, role: str) -> np.ndarray:
        classes, labels = inputs.answers(given, graph.num_nodes, self.classes_, role)
        if new := np.setdiff1d(classes, self.classes_).tolist():
            raise InputError(f"{role} has the new class {new[0]!r}, which only training can add")
        return labels

    def with_known(self, graph: Any, known: Mapping[int, Any]) -> Self:
        """A copy that these labels correct on this graph. Its weights are not trained again."""
        self._refuse_unless(self.recipe().head.kind.takes_known, "known labels")
        graph = self.items(graph)
        other = copy.copy(self)
        labels = self._labels(known, graph, "known")
        if (labels >= 0).any():
            other._answer(graph, np.where(labels >= 0, labels, self.answers_.of(graph)))
        return other
