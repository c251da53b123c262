"""A saved model on another graph, which is read and encoded as the training graphs were."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cp_benchmark.data import drift, features, known, splits, text_model
from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.forecasts.rows import LAST_WINDOW
from cp_benchmark.data.freezing import frozen
from cp_benchmark.data.items import arranged
from cp_benchmark.data.readers import ReadOptions, load
from cp_benchmark.data.schema import (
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
from cp_benchmark.runs.label_types import label_type
from cp_benchmark.runs.prediction import Prediction
from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.labels import UNLABELLED, labelled, merged, without
from cp_plugins.graph.split import Split
from cp_plugins.heads.units.edges import AGREEMENT
from cp_plugins.registry import make_registry

_NOT_KEPT = ("decimal", "encoding", "at")
_HISTORY = 0.1  # of the labelled rows that a model was fitted on


def model_file(path: str | Path) -> Path:
    """From a ``model.pt``, or the folder that holds it."""
    path = Path(path)
    folders.finish(path if path.is_dir() else path.parent)
    return path / "model.pt" if path.is_dir() else path


def load_model(
    path: str | Path, device: str = "auto", plugins: Sequence[object] = ()
) -> GraphAdapter:
    return GraphAdapter.load(model_file(path), device, plugins)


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


def _as_in_training(model: GraphAdapter, given: ReadOptions) -> ReadOptions:
    """Options that are not ``given`` are the model's, apart from a few."""
    schema, head = metadata.schema_of(model), model.recipe().head
    stored = model.metadata_.get("read_options", {}) | dict.fromkeys(_NOT_KEPT)
    for option in fields(given):
        if (value := getattr(given, option.name)) and value != option.default:
            stored[option.name] = value
    if given.split is not None:
        stored["split"] = given.split
    stored["items"] = head.items
    stored["label_type"] = "number" if head.numeric else "class"
    of_edges = schema.get("edges") or {"columns": []}
    stored["edge_columns"] = bool(of_edges["columns"]) or "dated" in schema

    columns = [column for column in fields_of(schema) if not is_derived(column)]
    for column in of_edges["columns"]:
        columns.append({"name": column["name"], "numeric": column["kind"] in ("number", "time")})
    options = replace(
        ReadOptions(**stored),
        features=[column["name"] for column in columns],
        categorical=[column["name"] for column in columns if not is_numeric(column)],
    )
    is_database = "tables" in schema and "dated" not in schema
    return _for_tables(options, stored) if is_database else options


def _with_schema(model: GraphAdapter, schema: dict[str, Any]) -> GraphAdapter:
    model = copy.copy(model)
    model.metadata_ = model.metadata_ | {"schema": schema}
    return model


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
        """With ``measure``, the schema is frozen on this graph instead of the target."""
        schema, options = metadata.schema_of(model), _as_in_training(model, given)
        if given.text_model:
            schema = _with_text_model(schema, given.text_model)
            model = _with_schema(model, schema)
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
            model = _with_schema(model, schema)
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
        task = self.task(None, calibration)
        probabilities = self.model.predict_proba(self.graph)
        kind = label_type(self.options)
        return kind.prediction(self.model, task, probabilities, coverage, per_class)
