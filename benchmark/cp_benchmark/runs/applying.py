"""A saved model on another graph, which is read and encoded as the training graphs were."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cp_benchmark.data import drift, features, known, splits, text_model
from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.forecasts.rows import LAST_WINDOW
from cp_benchmark.data.freezing import frozen, revealed
from cp_benchmark.data.items import arranged
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.schema import (
    feature_names,
    fields_of,
    is_derived,
    is_numeric,
    is_sentence,
    whole_for_links,
)
from cp_benchmark.data.tables import kinds, planning
from cp_benchmark.data.tables.layout import tables_in
from cp_benchmark.data.task import Task
from cp_benchmark.data.text_model import TextModel
from cp_benchmark.runs import folders, metadata
from cp_benchmark.runs.predicting import prediction_of
from cp_benchmark.runs.prediction import Prediction
from cp_plugins import adapter
from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.labels import UNLABELLED, labelled, merged, positions, without
from cp_plugins.graph.split import Split
from cp_plugins.heads.units.edges import AGREEMENT
from cp_plugins.registry import make_registry

_NOT_KEPT = ("decimal", "encoding", "at")
_HISTORY = 0.1  # of the labelled rows that a model was fitted on
_PARTS = 8  # features, and neighbours, that an explanation lists


def model_file(path: str | Path) -> Path:
    """From a ``model.pt``, or the folder that holds it."""
    path = Path(path)
    folders.finish(path if path.is_dir() else path.parent)
    return path / "model.pt" if path.is_dir() else path


def load_model(
    path: str | Path, device: str = "auto", plugins: Sequence[object] = ()
) -> "adapter.GraphAdapter":
    return adapter.GraphAdapter.load(model_file(path), device, plugins)


def _with_text_model(schema: dict[str, Any], name: str) -> dict[str, Any]:
    """The same encoder in another place, or with leave to download it."""
    schema = copy.deepcopy(schema)
    if not (encoded := list(filter(is_sentence, fields_of(schema)))):
        raise ConfigError("this model was trained without a text model: train again to add one")
    for field in encoded:
        field["model"] = TextModel.find(name, download=True, revision=field["revision"]).name
    return schema


def _for_tables(options: ReadOptions, stored: dict[str, Any]) -> ReadOptions:
    """The fields are those of the labelled table, and other tables may have their names too."""
    own = [*options.categorical]
    if options.kind is None and not options.forecast:
        table = str(options.label_column[0]).partition(".")[0]
        own = [f"{table}.{name}" for name in own]
        options = replace(options, tables=options.tables or sorted(tables_in(stored["layout"])))
    categorical = [*stored.get("categorical", ()), *own]
    return replace(
        options, categorical=categorical, features=options.features or ["id"], edge_columns=True
    )


def _own_labels(
    dataset: Dataset, classes: list[str], options: ReadOptions, stored: bool, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The rows of any split's target, whose labels still only score; and the other rows' labels."""
    hidden = dataset.asked
    if split := options.split:
        hidden = splits.matching_rows(dataset, split, notes, proper=not stored)
    if (labels := ARRANGEMENTS[options.items].labels(dataset, classes)) is None:
        return hidden, None
    if hidden is not None:
        if stored and split and (count := (labelled(labels) & hidden).sum()):
            notes.append(
                f"the {count:,} labels with {split} only score, as in training. To use them, pass "
                "--split none"
            )
        labels = without(labels, hidden)
    if labels.ndim == 1 and not options.numeric and (new := labels >= len(classes)).any():
        name = dataset.rows.labels[int(new.argmax())]  # type: ignore[index]
        raise InputError(
            f"{dataset.name} has the class {name!r}, which the model lacks. Correct it, or train "
            "again with cpgda label"
        )
    return hidden, labels


@dataclass
class Applied:
    model: GraphAdapter
    dataset: Dataset
    graph: Graph
    options: ReadOptions
    notes: list[str]
    labels: np.ndarray
    """On one graph, those that its rows have and a prediction may rest on."""
    whole: Dataset | None = None
    """For missing links, the graph with none of its edges hidden."""
    hidden: np.ndarray | None = None
    """Under a split, True for the target's rows."""

    @classmethod
    def to(
        cls,
        model: GraphAdapter,
        graph: Any,
        given: ReadOptions,
        answers: Any = None,
        adapt: bool = False,
    ) -> "Applied":
        """With ``adapt``, all that the model took from its target is estimated on this graph."""
        self = cls.reading(model, graph, given, adapt)
        if model.one_graph_:
            self.model = self.model.with_codes(self.graph, self.labels)
            if not adapt:
                self._check_history()
        elif given.dividing:
            raise ConfigError("--split is for a model that was fitted on one graph")
        if adapt:
            self._share_labels()
            self.model = self.model.readapted(self.graph)
        self.model = self.model.with_trained(self.graph)
        if labels := self.read(answers, "known"):
            given_as = model.head_.named(np.array(list(labels.values())), model.classes_)
            handed = dict(zip(labels, given_as, strict=True))
            self.model = self.model.with_known(self.graph, handed)
        self._share_labels()
        return self

    @classmethod
    def reading(
        cls, model: GraphAdapter, graph: Any, given: ReadOptions, measure: bool
    ) -> "Applied":
        """Options that are not ``given`` are those of training, apart from a few.

        With ``measure``, the schema is frozen on this graph instead of the target.
        """
        schema = metadata.schema_of(model)
        stored = model.metadata_.get("read_options", {}) | dict.fromkeys(_NOT_KEPT)
        stored |= {
            f.name: value
            for f in fields(given)
            if (value := getattr(given, f.name)) and value != f.default
        }
        stored |= {} if given.split is None else {"split": given.split}
        stored["items"] = model.recipe().head.items
        stored["label_type"] = "number" if model.recipe().head.numeric else "class"
        if given.text_model:
            schema = _with_text_model(schema, given.text_model)
            model = copy.copy(model)
            model.metadata_ = model.metadata_ | {"schema": schema}
        plan = schema.get("edges")
        stored["edge_columns"] = plan is not None
        columns = [column for column in fields_of(schema) if not is_derived(column)]
        columns += [
            {"name": column["name"], "numeric": column["kind"] in ("number", "time")}
            for column in (plan["columns"] if plan else ())
        ]
        options = replace(
            ReadOptions(**stored),
            features=[column["name"] for column in columns],
            categorical=[column["name"] for column in columns if not is_numeric(column)],
        )
        if "dated" in schema:
            options = replace(options, edge_columns=True)
        elif "tables" in schema:
            options = _for_tables(options, stored)
        whole = load(graph, options, make_registry(model.plugins))
        dataset = arranged(
            whole, options.items, schema.get("derived", model.classes_.tolist() == list(AGREEMENT))
        )
        if "dated" in schema:
            dataset = kinds.as_tables(dataset, replace(options, layout=schema["dated"]))
        if tables := schema.get("tables"):
            schema = schema | {"tables": planning.frozen_at(tables, given.as_of, dataset)}
        classes = metadata.class_names(model)
        notes = [] if dataset.quiet else list(dataset.notes)
        hidden = labels = None
        if model.one_graph_:
            hidden, labels = _own_labels(dataset, classes, options, given.split is None, notes)
        if labels is None:
            labels = np.full(
                dataset.rows.graph.num_nodes, np.nan if options.numeric else UNLABELLED
            )
        dataset = features.derived(dataset, schema, labelled(labels))
        dataset = features.with_labels(dataset, schema, labels, classes)
        if measure:
            schema = frozen(schema, dataset)
            model = copy.copy(model)
            model.metadata_ = model.metadata_ | {"schema": schema}
        with text_model.on(model.device):
            graph = features.encoded(dataset, schema, len(classes), [] if dataset.quiet else notes)
        self = cls(model, dataset, graph, options, notes, labels, hidden=hidden)
        self.whole = whole if ARRANGEMENTS[options.items].hides_edges else None
        return self

    def _share_labels(self) -> None:
        """A database's features rest on the labels that the model now knows."""
        schema = metadata.schema_of(self.model)
        if not schema.get("tables", {}).get("usual"):
            return
        labels = self.model.answers_.of(self.graph)
        if (labelled(labels) > labelled(self.labels)).any():
            self.labels = merged(self.labels, labels)
            self.dataset = features.with_labels(self.dataset, schema, self.labels, self.classes)
            self.graph = features.encoded(self.dataset, schema, len(self.classes), [])

    def _check_history(self) -> None:
        """Without it, every row would pass for a newcomer."""
        tables = metadata.schema_of(self.model).get("tables", {})
        database = self.dataset.database
        if "labelled" not in tables or database is None or not database.is_dated:
            return
        earlier = int((database.labelled.times < tables["labels_end"]).sum())
        if (
            tables["features"]
            and earlier < _HISTORY * tables["labelled"]
            and len(self.known) < _HISTORY * tables["labelled"]
        ):
            raise InputError(
                f"{database.main} lacks the earlier rows, with their labels, that each row is "
                f"judged by: it has {earlier:,} of {tables['labelled']:,}. Give the whole table, "
                "or pass --adapt if this is another database"
            )

    @property
    def classes(self) -> list[str]:
        return metadata.class_names(self.model)

    @property
    def known(self) -> np.ndarray:
        return metadata.known_rows(self.model, self.graph)

    def read(self, labels: Any, what: str) -> dict[int, Any]:
        rows = self.dataset.rows
        answers = known.read_answers(
            labels, rows.node_ids, self.classes, self.options, self.notes, rows.aliases
        )
        return known.numbered(answers, self.classes, what)

    def task(self, handed: dict[int, Any] | None = None, calibration: Any = None) -> Task:
        """``handed`` has known labels that the model has not been given yet."""
        dataset, items = self.dataset, self.options.items
        schema = metadata.schema_of(self.model)
        known_rows = list(handed) if handed is not None else self.known.tolist()
        drawn = self.read(calibration, "calibration")
        truth = ARRANGEMENTS[items].labels(dataset, self.classes)
        truth = known.unscored(truth, [*known_rows, *drawn])
        hint = (
            []
            if known_rows or dataset.asked is not None
            else known.hint(dataset.name, truth, items)
        )
        rows = np.ones(dataset.rows.graph.num_nodes, bool)
        split, checked = None, dataset
        if self.model.one_graph_ and handed is None:
            rows[known_rows] = False
            split = Split(rows if self.hidden is None else rows & self.hidden)
            checked = dataset.part(split.rows) if split.rows.any() else dataset
        found = drift.check(checked, schema)
        if split and not known_rows and self.model.model_.reads_labels and dataset.asked is None:
            text = "no row has a label, and the model was validated with labels around its rows"
            found.warnings.append(Finding(text, "no-labels"))
        return Task(
            names=("the model", dataset.name),
            source=LabelledGraph(self.graph, np.full(len(rows), UNLABELLED)),
            target=self.graph,
            truth=truth,
            target_ids=dataset.rows.node_ids,
            keys=dataset.keys,
            classes=self.classes,
            schema=schema,
            options=self.options,
            notes=[*dict.fromkeys(self.notes), *hint],
            drift=found,
            known=handed or {},
            calibration=drawn,
            whole=whole_for_links(self.whole, schema) if self.whole else None,
            split=split,
            calendar=splits.calendar_of(dataset.database) if dataset.database else None,
            as_before=(dataset.columns or {}).get(LAST_WINDOW),
        )

    def prediction(
        self, coverage: float | None = None, calibration: Any = None, per_class: bool = False
    ) -> Prediction:
        return prediction_of(self.model, self.task(None, calibration), coverage, None, per_class)

    def explain(self, node_id: str) -> dict[str, Any]:
        """The largest parts of one node's lead over its runner-up, in log odds."""
        ids = self.dataset.rows.node_ids
        model = self.model
        model.check_explains()
        if not (places := np.flatnonzero(ids == node_id)).size:
            raise InputError(f"{self.dataset.name} has no node {node_id!r}")
        node = int(places[0])
        found = model.explain(self.graph, node)
        labels = self._shown(model.predict(self.graph))
        width = len(found.own)
        schema = (
            metadata.schema_of(model) if width == self.graph.num_features else {"kind": "matrix"}
        )
        by_name: dict[str, np.ndarray] = {}
        for name, parts in zip(
            feature_names(revealed(schema, self.dataset), width, self.dataset.kinds),
            np.c_[found.own, found.around],
            strict=True,
        ):
            by_name[name] = by_name.get(name, 0) + parts
        largest = sorted(by_name, key=lambda name: -abs(by_name[name].sum()))[:_PARTS]
        others = [
            k
            for k in np.argsort(-np.abs(found.nodes))[: _PARTS + 1]
            if k != node and found.nodes[k]
        ][:_PARTS]
        linked = set(self.graph.links[[node]].indices.tolist())
        label, rival = self._shown(np.array([found.label, found.rival]))
        return {
            "id": node_id,
            "label": label,
            **(
                {"typical": rival}
                if self.options.numeric
                else {"probability": found.probability, "runner_up": rival}
            ),
            "known": found.known,
            "features": [
                {
                    "name": name,
                    "own": float(by_name[name][0]),
                    "neighbours": float(by_name[name][1]),
                }
                for name in largest
                if by_name[name].any()
            ],
            "itself": float(found.nodes[node]),
            "neighbours": [
                {
                    "id": str(ids[k]),
                    "label": labels[k],
                    "linked": k in linked,
                    "share": float(found.nodes[k]),
                }
                for k in others
            ],
            "other_nodes": float(found.nodes.sum() - found.nodes[[node, *others]].sum()),
            "bias": found.bias,
            "exact": found.exact,
            "unexplained": list(found.unexplained),
            **({"labels_nearby": self._labels_among(linked)} if model.one_graph_ else {}),
        }

    def _shown(self, labels: np.ndarray) -> list[Any]:
        """From the model's labels to the user's."""
        if self.options.numeric:
            return [float(f"{value:.12g}") for value in labels]
        return [self.classes[k] for k in positions(labels, self.model.classes_)]

    def _labels_among(self, nodes: set[int]) -> dict[str, int]:
        model = self.model
        codes = model.answers_.of(self.graph)[sorted(nodes)]
        labels = self._shown(model.head_.named(codes[labelled(codes)], model.classes_))
        return dict(Counter(map(str, labels)).most_common(_PARTS))
