"""A saved model on another graph, which is read and encoded as the training graphs were."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cp_benchmark.data import drift, known
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.items import arranged
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.schema import encode, feature_names, is_numeric
from cp_benchmark.data.task import class_numbers
from cp_benchmark.runs import assessment, folders, scoring
from cp_benchmark.runs.predictions import prediction_columns, suggestions
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.sets import Sets
from cp_plugins.errors import InputError
from cp_plugins.graph import Graph
from cp_plugins.heads.edge import AGREEMENT
from cp_plugins.registry import make_registry

_PARTS = 8


def load_model(
    path: str | Path, device: str = "auto", plugins: Sequence[object] = ()
) -> GraphAdapter:
    """From a ``model.pt``, or the folder that holds it."""
    path = Path(path)
    folders.finish(path if path.is_dir() else path.parent)
    return GraphAdapter.load(path / "model.pt" if path.is_dir() else path, device, plugins)


@dataclass
class Applied:
    model: GraphAdapter
    dataset: Dataset
    graph: Graph
    options: ReadOptions
    notes: list[str]
    whole: Dataset | None = None
    """For missing links, the graph with none of its edges hidden."""

    @classmethod
    def to(
        cls, model: GraphAdapter, graph: Any, given: ReadOptions, answers: Any = None
    ) -> "Applied":
        """Options that are not ``given`` are those of training, apart from the decimal mark."""
        schema = assessment.schema_of(model)
        stored: dict[str, Any] = {**model.metadata_.get("read_options", {}), "decimal": None}
        stored |= {f.name: value for f in fields(given) if (value := getattr(given, f.name))}
        stored["items"] = model.recipe().head.items
        columns = [*schema.get("fields", []), *schema.get("items", {}).get("fields", [])]
        options = replace(
            ReadOptions(**stored),
            features=[column["name"] for column in columns],
            categorical=[column["name"] for column in columns if not is_numeric(column)],
        )
        whole = load(graph, options, make_registry(model.plugins))
        dataset = arranged(
            whole, options.items, schema.get("derived", model.classes_.tolist() == list(AGREEMENT))
        )
        notes = [] if dataset.quiet else list(dataset.notes)
        self = cls(
            model, dataset, encode(dataset, schema, [] if dataset.quiet else notes), options, notes
        )
        self.whole = whole if options.items == "pairs" else None
        if labels := self.read(answers, "known"):
            self.model = model.with_known(
                self.graph, {k: model.classes_[c] for k, c in labels.items()}
            )
        return self

    @property
    def classes(self) -> list[str]:
        return assessment.class_names(self.model)

    @property
    def known(self) -> np.ndarray:
        return np.flatnonzero(self.model.answers_.of(self.model.items(self.graph)) >= 0)

    def read(self, labels: Any, what: str) -> dict[int, int]:
        answers = known.read_answers(
            labels, self.dataset.rows.node_ids, self.classes, self.options, self.notes
        )
        return known.numbered(answers, self.classes, what)

    def predict(
        self, coverage: float | None = None, calibration: Any = None
    ) -> tuple[np.ndarray, Sets | None, dict[str, Any]]:
        """The probabilities, any sets, and what ``predict --json`` prints."""
        model, drawn = self.model, self.read(calibration, "calibration")
        probabilities = model.predict_proba(self.graph)
        sets = assessment.sets_of(model, self.graph, coverage, drawn)
        truth = known.unscored(
            class_numbers(self.dataset, self.classes, self.options.items), [*self.known, *drawn]
        )
        found = assessment.assess(
            model, self.graph, drift.check(self.dataset, assessment.schema_of(model))
        )
        return (
            probabilities,
            sets,
            {
                "nodes": self.graph.num_nodes,
                "items": model.head_.noun,
                **scoring.by_class(truth, probabilities, self.classes),
                **scoring.metrics(model.head_, truth, probabilities),
                **found,
                "source_shares": assessment.source_shares(model),
                **assessment.describe_sets(sets, drawn),
                "notes": self.notes
                + found["notes"]
                + ([] if len(self.known) else known.hint(self.dataset.name, truth)),
            },
        )

    def columns(self, probabilities: np.ndarray, sets: Sets | None) -> dict[str, Any]:
        model = self.model
        if self.whole is not None:
            return suggestions(
                model, encode(self.whole, assessment.schema_of(model), []), self.whole.node_ids
            )
        marks = model.oracle_, self.known, sets, model.head_
        return prediction_columns(self.dataset.keys, probabilities, self.classes, *marks)

    def explain(self, node_id: str) -> dict[str, Any]:
        """The largest parts of one node's lead over its runner-up, in log odds."""
        ids, model = self.dataset.rows.node_ids, self.model
        model.check_explains()
        if not (places := np.flatnonzero(ids == node_id)).size:
            raise InputError(f"{self.dataset.name} has no node {node_id!r}")
        node = int(places[0])
        found, labels = model.explain(self.graph, node), model.predict_proba(self.graph).argmax(1)
        width = len(found.own)
        schema = (
            assessment.schema_of(model) if width == self.graph.num_features else {"kind": "matrix"}
        )
        features: dict[str, np.ndarray] = {}
        for name, parts in zip(
            feature_names(schema, width), np.c_[found.own, found.around], strict=True
        ):
            features[name] = features.get(name, 0) + parts
        largest = sorted(features, key=lambda name: -abs(features[name].sum()))[:_PARTS]
        others = [
            k
            for k in np.argsort(-np.abs(found.nodes))[: _PARTS + 1]
            if k != node and found.nodes[k]
        ][:_PARTS]
        linked = set(self.graph.links[[node]].indices.tolist())
        label, rival = (
            self.classes[model.classes_.tolist().index(c)] for c in (found.label, found.rival)
        )
        return {
            "id": node_id,
            "label": label,
            "probability": found.probability,
            "runner_up": rival,
            "known": found.known,
            "features": [
                {
                    "name": name,
                    "own": float(features[name][0]),
                    "neighbours": float(features[name][1]),
                }
                for name in largest
                if features[name].any()
            ],
            "itself": float(found.nodes[node]),
            "neighbours": [
                {
                    "id": str(ids[k]),
                    "label": self.classes[labels[k]],
                    "linked": k in linked,
                    "share": float(found.nodes[k]),
                }
                for k in others
            ],
            "other_nodes": float(found.nodes.sum() - found.nodes[[node, *others]].sum()),
            "bias": found.bias,
            "exact": found.exact,
        }
