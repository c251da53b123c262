"""The public estimator, and the questions that it answers without labels."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from cp_plugins.adapter import parents
from cp_plugins.adapter.estimator import Fitter
from cp_plugins.analysis.asking import ask
from cp_plugins.analysis.columns import REVERSED, UNRELATED
from cp_plugins.analysis.explain import Explanation, explain, in_units
from cp_plugins.analysis.importance import importance
from cp_plugins.analysis.known import KnownLabels
from cp_plugins.analysis.numbers import Intervals
from cp_plugins.analysis.reference import in_percent
from cp_plugins.analysis.sets import Sets, conformal
from cp_plugins.ensemble.decision import by_class
from cp_plugins.ensemble.estimate import ALL, Accuracy
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import UNLIKE_TARGET, Finding
from cp_plugins.graph import Graph, identity
from cp_plugins.graph.labels import labelled, merged
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.nn.latest import Latest
from cp_plugins.nn.softmax import softmax
from cp_plugins.registry.specs import Param

_SHUFFLED = 10  # columns whose importance is measured, each of which costs a prediction
_LEANED_ON = {UNRELATED: 0.3, REVERSED: 0.15}  # a reversal does twice the harm of a shuffle
_ORDERED = 20  # edges, which are not all in the nodes' order by chance


def _open(graph: Graph, known: np.ndarray) -> np.ndarray:
    return ~known & (np.arange(len(known)) < (graph.asked or len(known)))


def _first(answers: Any, rows: slice) -> Any:
    """These rows of sets or intervals, with what is said of them."""
    part = answers[rows]
    vars(part).update(vars(answers))
    return part


class GraphAdapter(Fitter):
    """Trains on a labelled graph and labels others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``: text, or numbers (negative for unlabelled).
    ``"auto"`` leaves a choice to the method. ``cpgda list`` has all names.

    Args:
        method: The whole model. ``plain`` is the paper's: APPNP with one cascade and MMD.
        backbone: Its propagation.
        cascade: The extra passes of CP; 0 for none.
        align: One alignment loss or several; None for none.
        params: By name, as ``--set`` takes them.
        seed: Of the initial weights, the held-out labels and all sampling.
        select: The rule that chooses the epoch.
        device: ``auto``, ``cpu`` or ``cuda[:N]``.
        transform: Further wrappers of the backbone.
        plugins: Specs, modules, objects or files.
        head: What is labelled: ``node``, ``multilabel``, ``edge``, ``link`` or ``graph``; or what
            gets a number: ``number`` for nodes, ``edge-number`` or ``graph-number``.
    """

    __module__ = "cp_plugins"  # so that a pickle has its public name, wherever this file goes

    @property
    def _numeric(self) -> bool:
        return isinstance(self.head_, Numbers)

    def assess(
        self, graph: Any, features: bool = True, findings: Sequence[str] = (), rows: Any = None
    ) -> dict[str, Any]:
        """Without labels: an ``estimate`` of accuracy and class shares, ``warnings`` and ``notes``.

        Args:
            graph: Any graph with the features of training.
            features: Whether to check the features' units.
            findings: The caller's own, about a table's columns.
            rows: A mask of the rows in question, if not all that lack a label.
        """
        graph = self.items(graph)
        logits = self.decision_function(graph)
        known = labelled(self.answers_.of(graph))
        origin, own = self._with_source(graph)
        accuracy = shares = None
        found = [*findings, *self.answers_.notes(graph)]
        if (reference := origin.reference()) is None:
            text = "this model was saved without a summary of its source, so nothing was checked"
            found.append(Finding(text, "unchecked"))
        else:
            rows = _open(graph, known) if rows is None else ~known & rows
            # An earlier release's model counts all rows.
            accuracy, shares = origin.estimate(own, logits, rows if self.target_.fitted else ALL)
            if origin.one_graph_:
                found += origin._check_rows(own, rows)
            else:
                found += origin._check_inputs(own, features, list(map(Finding.of, findings)))
            labels = (
                self.head_.decode(logits) if self._numeric else self.head_.decided(logits).argmax(1)
            )
            found += reference.doubts(labels[rows], accuracy, shares)
            with torch.no_grad():
                found += self.model_.check(self.model_input(graph))
        offered = self.recipe().head.kind.offered
        worded = [Finding.of(finding).within(offered) for finding in found]
        estimate = in_percent(None, None, ())
        if reference is not None:
            estimate = reference.reported(accuracy, shares, map(str, self.classes_), worded)
        if estimate.get("accuracy") is not None and shares is not None:
            p = softmax(logits[rows])
            estimate |= by_class(p, labels[rows], estimate["accuracy"] / 100, shares)
        return {
            "estimate": estimate,
            "warnings": [finding for finding in worded if finding.severity == "warning"],
            "notes": [finding for finding in worded if finding.severity == "note"],
            "known": int(known.sum()),
            "oracle": self.oracle_,
        }

    def _check_rows(self, graph: Graph, rows: np.ndarray) -> list[str]:
        """On one graph, units cannot differ, and validation has allowed for unfamiliar rows."""
        reference = self._needs_reference("checks")
        found = reference.columns(graph, reference.tamed.encoded(graph), rows) if rows.any() else []
        return reference.summary.edges(graph) + [self._weighed(each, graph) for each in found]

    def _check_inputs(self, graph: Graph, units: bool, earlier: list[Finding]) -> list[str]:
        """A named cause makes rows unfamiliar too, which is then not said as well."""
        reference = self._needs_reference("checks")
        tamed = reference.tamed.encoded(graph)
        found = reference.summary.features(graph) if units and graph.rows_are_nodes else []
        outgrown = {f.values.get("column") for f in earlier if f.code == UNLIKE_TARGET}
        found += [
            self._weighed(finding, graph)
            for finding in reference.columns(graph, tamed)
            if not outgrown.issuperset(finding.values["columns"])
        ]
        if not earlier and all(Finding.of(finding).severity == "note" for finding in found):
            found += reference.summary.strangers(tamed, self.head_.noun)
        assumed = graph.flow is not None and graph.flow is graph.listed_flow
        if assumed and graph.num_edges >= _ORDERED and self.recipe().reads_direction:
            text = (
                "the target's edges had a direction, and these are listed as if they had none. "
                "Export them in the same way, or pass --adapt"
            )
            found.append(Finding(text, "direction"))
        return reference.summary.edges(graph) + found

    def _weighed(self, finding: Finding, graph: Graph) -> Finding:
        """A broken relation is only a note, unless the model leans on that column."""
        if finding.code not in _LEANED_ON:
            return finding
        leaning = max(self._importance(graph, finding.values["columns"]).values(), default=1.0)
        if leaning >= _LEANED_ON[finding.code]:
            return finding
        text = f"{finding}. The model leans little on it"
        return Finding(text, finding.code, "note", **finding.values)

    def _importance(self, graph: Graph, columns: Sequence[str]) -> dict[str, float]:
        if self.recipe().method.no_known:  # it is others' code, which answers for no other graph
            return {}

        def probabilities(changed: Graph) -> np.ndarray:
            return self.head_.probabilities(self._logits(changed, "target")).numpy()

        return importance(probabilities, self._with_visible(graph), columns)

    def importance(self, graph: Any) -> dict[str, float]:
        """For ``graph``'s most telling columns, how far the answers move when one is shuffled.

        At 1 they are as far off as another row's would be.
        """
        origin, own = self._with_source(self.items(graph))
        columns = origin._needs_reference("importances").columns.telling_columns(own)
        return origin._importance(own, columns[:_SHUFFLED])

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

    def _with_source(self, graph: Graph) -> tuple[Self, Graph]:
        """The model whose memory of its source serves this one, and its view of the graph."""
        if (parent := self.main_parent) is self:
            return self, graph
        views = parents.parents_of(self.parents_, self.n_features_in_)
        return parent._with_source(views[self.parents_.index(parent)].own(graph))

    @torch.no_grad()
    def estimate(
        self, graph: Graph, logits: np.ndarray | None = None, rows: Any = ALL
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        """The estimated accuracy of these logits, or of its own, and the graph's class shares."""
        reference = self._needs_reference("estimates")
        logits = self.decision_function(graph) if logits is None else logits
        tamed = reference.tamed.encoded(graph)
        return reference.estimate(
            self.model_, self.model_input(graph), tamed, logits, self.head_.decided(logits), rows
        )

    def _refuse_unless(self, possible: bool, what: str) -> None:
        if not possible:
            raise ConfigError(f"the head {self.head} has no {what}")

    def predict_sets(
        self,
        graph: Any,
        coverage: float = 0.9,
        calibration: Mapping[int, Any] | None = None,
        per_class: bool = False,
    ) -> Sets:
        """For each row, which of ``classes_`` are needed to hold its class. No set is empty.

        Args:
            graph: Any graph with the features of training.
            coverage: How often a set should hold it.
            calibration: Labels by row. If those were drawn at random, the coverage is guaranteed.
            per_class: Whether that holds among the rows of each class.
        """
        self._refuse_unless(self.recipe().head.kind.takes_classes, "prediction sets")
        asked, graph = self._asked(graph), self.items(graph)
        p = self.predict_proba(graph)
        known = self.answers_.of(graph)
        if calibration is None:
            source = self._with_source(graph)[0]._needs_reference("sets without calibration labels")
            sets = conformal(p, source.for_sets, source.state.labels, coverage, False, per_class)
        else:
            labels = self._labels(calibration, graph, "calibration")
            if (known[labels >= 0] >= 0).any():
                raise InputError("calibration labels must not be among the known ones")
            sets = conformal(p, p[labels >= 0], labels[labels >= 0], coverage, True, per_class)
        sets[known >= 0] = np.eye(p.shape[1], dtype=bool)[known[known >= 0]]
        return _first(sets, asked)

    def predict_interval(
        self, graph: Any, coverage: float = 0.9, calibration: Mapping[int, Any] | None = None
    ) -> Intervals:
        """For each row, a low and a high end for its number.

        Args:
            graph: Any graph with the features of training.
            coverage: How often the number should lie between them.
            calibration: Labels by row. If those were drawn at random, the coverage is guaranteed.
        """
        self._refuse_unless(self._numeric, "intervals")
        asked, graph = self._asked(graph), self.items(graph)
        values = self.decision_function(graph)
        known = labelled(self.answers_.of(graph))
        labels = None if calibration is None else self._labels(calibration, graph, "calibration")
        if labels is not None and known[labelled(labels)].any():
            raise InputError("calibration labels must not be among the known ones")
        reference: Any = self._needs_reference("intervals")
        intervals = reference.intervals(values[:, 0], coverage, labels)
        intervals[known] = values[known]
        return _first(intervals, asked)

    def ask(self, graph: Any, count: int) -> np.ndarray:
        """The ``count`` open rows of ``graph`` whose labels would help most, the best first."""
        self._refuse_unless(self.recipe().head.kind.takes_known, "known labels to ask for")
        graph = self.items(graph)
        open_nodes = np.flatnonzero(_open(graph, labelled(self.answers_.of(graph))))
        count = int(Param("count", 1, low=1, high=max(len(open_nodes), 1)).parse(count))
        if not len(open_nodes):
            raise InputError("every node's label is known already")
        p = None if self._numeric else self.predict_proba(graph)
        return ask(p, self.embed(graph), count, open_nodes, self.seed_)

    def check_explains(self) -> None:
        if self.parents_:
            raise ConfigError("an adapted model cannot be explained: explain the one it came from")
        head = self.recipe().head
        if not head.native and not (head.numeric and head.kind.on_nodes):
            raise ConfigError(f"the head {self.head} has no explanations")

    def explain(self, graph: Any, node: int) -> Explanation:
        """The features and the nodes behind the label of ``graph``'s row at position ``node``."""
        self.check_explains()
        graph = self.items(graph)
        node = int(Param("node", 0, low=0, high=graph.num_nodes - 1).parse(node))
        logits = self.decision_function(graph)[node]
        known = bool(labelled(self.answers_.of(graph))[node])
        given = self.model_, self.encoding_, graph, self.model_input(graph), node
        if isinstance(self.head_, Numbers):
            parts = explain(*given, self.head_.standardised(logits), [0])
            start = float(self.head_.outputs(np.zeros(1))[0])
            return Explanation(
                float(logits[0]), start, 1.0, known, **in_units(parts, logits[0] - start)
            )
        leaders = np.argsort(self.head_.decided(logits), kind="stable")[::-1][:2]
        parts = explain(*given, logits, leaders)
        label, rival = self.classes_[leaders].tolist()
        probability = float(softmax(logits[None])[0, leaders[0]])
        return Explanation(label, rival, probability, known, **parts)

    def _labels(self, given: Mapping[int, Any], graph: Graph, role: str) -> np.ndarray:
        classes, labels = self.head_.parse_known(given, graph.num_nodes, self.classes_, role)
        if new := np.setdiff1d(classes, self.classes_).tolist():
            raise InputError(f"{role} has the new class {new[0]!r}, which only training can add")
        return labels

    def with_known(self, graph: Any, known: Mapping[int, Any]) -> Self:
        """A copy that ``known``, labels by row, corrects on ``graph``. No weight is trained."""
        self._refuse_unless(self.recipe().head.kind.takes_known, "known labels")
        graph = self.items(graph)
        return self.with_codes(graph, self._labels(known, graph, "known"))

    def with_codes(self, graph: Any, labels: np.ndarray) -> Self:
        """``with_known``, for each row's number or position in ``classes_``."""
        graph = self.items(graph)
        other = copy.copy(self)
        if labelled(labels).any():
            before = self.answers_.of(graph) if labels.ndim == 1 else labels
            other._learn_known(graph, merged(labels, before))
        return other

    def without_training_labels(self, graph: Any, handed: np.ndarray) -> Self:
        """A copy that keeps no label of its source, but for the rows of this mask."""
        other = copy.copy(self)
        if self.one_graph_:
            graph = self.items(graph)
            other.answers_ = self.answers_.only(identity.row_keys(graph)[handed])
        if (earlier := getattr(self.model_, "earlier", None)) is not None and earlier.fitted:
            other.model_ = copy.copy(self.model_)
            other.model_._modules = {**self.model_._modules, "earlier": type(earlier)()}
            other._latest = Latest()
        return other

    def with_trained(self, graph: Any) -> Self:
        """A copy that also knows the labels of any rows that ``graph`` has from the source."""
        graph = self.items(graph)
        origin, own = self._with_source(graph)
        if (trained := origin.trained_.of(own, len(self.classes_))) is None:
            return self
        known = self.answers_.of(graph)
        other = copy.copy(self)
        other.answers_ = KnownLabels(self.answers_.spreading)
        other.answers_.fit(graph, merged(known, trained), self.answers_)
        return other
