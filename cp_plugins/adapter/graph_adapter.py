"""The questions that a fitted estimator answers without labels."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax

from cp_plugins.adapter import parents
from cp_plugins.adapter.estimator import Estimator
from cp_plugins.analysis.answers import ask
from cp_plugins.analysis.explain import Explanation, explain
from cp_plugins.analysis.reference import in_percent
from cp_plugins.analysis.sets import Sets, conformal
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.items import Items
from cp_plugins.methods.auto.jury import Accuracy
from cp_plugins.registry.specs import Param


class GraphAdapter(Estimator):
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
        logits, names = self.decision_function(graph), map(str, self.classes_)
        found = {"known": int((self.answers_.of(graph) >= 0).sum()), "oracle": self.oracle_}
        judge, own = self._judge(graph)
        if (reference := judge.reference()) is None:
            doubt = "this model was saved without a summary of its source, so nothing was checked"
            return {"estimate": in_percent(None, None, names), "warnings": [doubt], **found}
        (accuracy, shares), summary = judge.judged(own, logits), reference.summary
        doubts = summary.features(own) if features and not isinstance(own, Items) else []
        doubts = doubts or summary.strangers(reference.tamed.encoded(own), self.head_.noun)
        doubts = summary.edges(own) + doubts + reference.doubts(logits.argmax(1), accuracy, shares)
        return {"estimate": in_percent(accuracy, shares, names), "warnings": doubts, **found}

    @property
    def elder(self) -> Self:
        """The model whose memory of its source serves this one: itself, or a parent.

        That is the heaviest of the parents that have all classes.
        """
        weights = self.history_.source_weights or [1.0] * len(self.parents_)
        places, every = (
            parents.joined_classes(self.parents_)[1] if self.parents_ else [],
            list(range(len(self.classes_))),
        )
        whole = [k for k, own in enumerate(places) if own.tolist() == every]
        return self.parents_[max(whole, key=weights.__getitem__)] if whole else self

    def _judge(self, graph: Graph) -> tuple[Self, Graph]:
        if (elder := self.elder) is self:
            return self, graph
        views = parents.parents_of(self.parents_, self.n_features_in_)
        return elder._judge(views[self.parents_.index(elder)].own(graph))

    @torch.no_grad()
    def judged(
        self, graph: Graph, logits: np.ndarray | None = None
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        """The estimated accuracy of these logits, or of its own, and the graph's class shares."""
        reference = self._needs_reference("estimates")
        logits = self.decision_function(graph) if logits is None else logits
        tamed = reference.tamed.encoded(graph)
        return reference.judge(self.model_, self.model_input(graph), tamed, logits)

    def _refuse(self, what: str, *items: str) -> None:
        if self.recipe().head.items in items:
            raise ConfigError(f"the head {self.head} has no {what}")

    def predict_sets(
        self, graph: Any, coverage: float = 0.9, calibration: Mapping[int, Any] | None = None
    ) -> Sets:
        """For each node, which of ``classes_`` are needed to hold its class that often.

        That is guaranteed only if ``calibration`` maps randomly drawn nodes to their labels.
        """
        self._refuse("prediction sets", "labels")
        graph = self.items(graph)
        p, known = self.predict_proba(graph), self.answers_.of(graph)
        if calibration is None:
            kept = self._judge(graph)[0]._needs_reference("sets without calibration labels").kept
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
        self._refuse("known labels to ask for", "labels", "pairs")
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
        self._refuse("known labels", "labels", "pairs")
        graph, other = self.items(graph), copy.copy(self)
        labels = self._labels(known, graph, "known")
        if (labels >= 0).any():
            other._answer(graph, np.where(labels >= 0, labels, self.answers_.of(graph)))
        return other
