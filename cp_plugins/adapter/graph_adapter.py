"""The questions that a fitted estimator answers without labels."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax

from cp_plugins.adapter.estimator import Estimator
from cp_plugins.analysis.answers import ask
from cp_plugins.analysis.explain import Explanation, explain
from cp_plugins.analysis.reference import in_percent
from cp_plugins.analysis.sets import Sets, conformal
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.registry.specs import Param


class GraphAdapter(Estimator):
    """Trains on a labelled graph and classifies the nodes of others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``: text, or numbers (negative for unlabelled).
    ``"auto"`` leaves a choice to the method: for ``plain``, APPNP with one cascade and MMD.
    ``plugins`` lists extra plugins as modules, objects or paths of Python files.
    """

    def assess(self, graph: Any, features: bool = True) -> dict[str, Any]:
        """Without labels: an ``estimate`` of accuracy and class shares, and ``warnings``.

        Clear ``features`` to leave out the check on their units.
        """
        graph, reference = Graph.of(graph), self.reference()
        logits, names = self.decision_function(graph), map(str, self.classes_)
        found = {"known": int((self.answers_.of(graph) >= 0).sum()), "oracle": self.oracle_}
        if reference is None:
            doubt = "this model was saved without a summary of its source, so nothing was checked"
            return {"estimate": in_percent(None, None, names), "warnings": [doubt], **found}
        tamed, summary = reference.tamed.encoded(graph), reference.summary
        with torch.no_grad():
            accuracy, shares = reference.judge(self.model_, self.model_input(graph), tamed, logits)
        units = summary.features(graph) if features else []
        doubts = summary.edges(graph) + (units or summary.strangers(tamed))
        doubts += reference.doubts(logits.argmax(1), accuracy, shares)
        return {"estimate": in_percent(accuracy, shares, names), "warnings": doubts, **found}

    def predict_sets(
        self, graph: Any, coverage: float = 0.9, calibration: Mapping[int, Any] | None = None
    ) -> Sets:
        """For each node, which of ``classes_`` are needed to hold its class that often.

        That is guaranteed only if ``calibration`` maps randomly drawn nodes to their labels.
        """
        graph = Graph.of(graph)
        p, known = self.predict_proba(graph), self.answers_.of(graph)
        if calibration is None:
            kept = self._needs_reference("sets without calibration labels").kept
            sets = conformal(p, kept["held"], kept["labels"], coverage, on_target=False)
        else:
            labels = self._labels(calibration, graph, "calibration")
            if (known[labels >= 0] >= 0).any():
                raise InputError("calibration labels must not be among the known ones")
            sets = conformal(p, p[labels >= 0], labels[labels >= 0], coverage, on_target=True)
        sets[known >= 0] = np.eye(p.shape[1], dtype=bool)[known[known >= 0]]
        return sets

    def ask(self, graph: Any, count: int) -> np.ndarray:
        """The nodes whose labels would help most, the best first. Known ones are left out."""
        graph = Graph.of(graph)
        open_nodes = np.flatnonzero(self.answers_.of(graph) < 0)
        count = int(Param("count", 1, low=1, high=max(len(open_nodes), 1)).parse(count))
        if not len(open_nodes):
            raise InputError("every node's label is known already")
        return ask(self.predict_proba(graph), self.embed(graph), count, open_nodes, self.seed_)

    def explain(self, graph: Any, node: int) -> Explanation:
        """The features and the nodes behind one node's label."""
        graph = Graph.of(graph)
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
        graph, other = Graph.of(graph), copy.copy(self)
        labels = self._labels(known, graph, "known")
        if (labels >= 0).any():
            other._answer(graph, np.where(labels >= 0, labels, self.answers_.of(graph)))
        return other
