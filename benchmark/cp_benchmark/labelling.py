"""``cpgda label`` for Python: one graph or two in, a data frame of labels out."""

import html
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.readers.objects import is_networkx
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.task import Task
from cp_benchmark.report import render, sections_of, write_sections
from cp_benchmark.report.blocks import Section
from cp_benchmark.report.single import run_sections
from cp_benchmark.runs import adapting, folders, outputs, runner
from cp_benchmark.runs.applying import Applied, load_model
from cp_benchmark.runs.details import details_of
from cp_benchmark.runs.effort import NORMAL
from cp_benchmark.runs.explaining import explain
from cp_benchmark.runs.prediction import Prediction
from cp_benchmark.runs.question import Question
from cp_plugins import migrations, storage
from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import AdaptationWarning, ConfigError, InputError, unknown
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD
from cp_plugins.registry.config import AUTO, Config

REPORT = Path("report", "report.html")
FILES = (*outputs.RUN_FILES, REPORT)


def _sections(outcome: runner.Outcome, details: dict[str, Any]) -> list[Section]:
    return run_sections(outcome.result, details, outcome.prediction.names_of)


def write_labels(folder: Path, outcome: runner.Outcome) -> None:
    """A result with its report, into a reserved folder."""
    with outputs.renewed(folder) as aside:
        details = outputs.write_files(aside, outcome)
        write_sections(_sections(outcome, details), aside / REPORT.parent)


def _options(given: dict[str, Any]) -> ReadOptions:
    if wrong := given.keys() - ReadOptions.__dataclass_fields__:
        raise ConfigError(unknown("option", min(wrong), ReadOptions.__dataclass_fields__))
    return ReadOptions(**given)


def _labelled_table(graph: Any, task: Task) -> Any:
    """A database's, in the place of a graph's table of nodes."""
    if task.database is None or task.options.kind is not None or task.options.forecast:
        return graph
    tables = graph if isinstance(graph, dict) else {task.database["labelled"]: graph}
    return {tidy(str(name)): own for name, own in tables.items()}.get(
        task.database["labelled"]
    ), None


def _node_table(graph: Any) -> pd.DataFrame | None:
    if is_networkx(graph):
        index = pd.Index(list(graph), tupleize_cols=False)
        return pd.DataFrame([attributes for _, attributes in graph.nodes(data=True)], index)
    nodes = graph[0] if isinstance(graph, tuple | list) else None
    return nodes if isinstance(nodes, pd.DataFrame) else None


def _edges_first(graph: Any) -> Any:
    """For finding the edges' own ids."""
    if isinstance(graph, pd.DataFrame):
        return graph, None
    return graph[::-1] if isinstance(graph, tuple | list) else None


def _originals(
    graph: Any, texts: Sequence[str], prefer: Sequence[str], some: bool = False
) -> list[Any] | None:
    """The objects that were read as these texts, so that results join the user's own tables."""
    if (nodes := _node_table(graph)) is None:
        return None
    named = sorted(nodes.items(), key=lambda item: tidy(str(item[0])) not in map(tidy, prefer))
    for values in (*(column for _, column in named[:1]), nodes.index, *(c for _, c in named[1:])):
        if isinstance(values.dtype, pd.StringDtype) or len(nodes) == 0:
            continue
        by_text: dict[str, Any] = {}
        for value in values.dropna().tolist():
            if isinstance(value, bool):
                by_text[str(value).lower()] = value
            elif isinstance(value, float) and value.is_integer():
                by_text[str(int(value))] = int(value)
            else:
                by_text[str(value)] = value
        if by_text.keys() == set(texts) or (some and by_text.keys() > set(texts)):
            return [by_text[text] for text in texts]
    return None


def _frame(
    columns: dict[str, Any], graph: Any, model: GraphAdapter, options: ReadOptions
) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    if options.tables:  # a database's keys have their types already
        frame, graph = frame.infer_objects(), None
    for key in frame.columns.intersection(["id", "source", "target"]):
        tables = _edges_first(graph) if key == "id" and "source" in frame else graph
        if key != "id" and isinstance(graph, pd.DataFrame):
            tables = graph, None
        if ids := _originals(tables, frame[key].tolist(), [*options.id_column, key], key != "id"):
            frame[key] = ids
    if values := model.metadata_.get("class_values"):
        frame["label"] = frame["label"].map(
            dict(zip(model.metadata_["classes"], values, strict=True))
        )
    return frame


def _read_predictions(path: Path, texts: dict[str, Any], result: dict[str, Any]) -> pd.DataFrame:
    try:
        frame = pd.read_csv(path, dtype=texts, keep_default_na=False)
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            ends = file.read() in (b"\n", b"\r")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    rows = result.get("nodes") if result.get("items") == "nodes" else result.get("rows")
    if not ends or "label" not in frame or len(frame) < (rows or 0):
        raise InputError(f"{path} is incomplete: it has {len(frame):,} rows, or is cut off in one")
    return frame


def _warn(found: Mapping[str, Any]) -> None:
    for warning in found["warnings"]:
        warnings.warn(warning, AdaptationWarning, stacklevel=3)


@dataclass
class Labels:
    """What ``label`` found."""

    predictions: pd.DataFrame
    """``id``, ``label`` and ``p_CLASS``; for numbers, ``low`` and ``high``."""
    result: dict[str, Any]
    """The content of ``result.json``."""
    model: GraphAdapter
    _run: runner.Outcome | None = field(default=None, repr=False)
    _folder: Path | None = field(default=None, repr=False)

    def _repr_html_(self) -> str | None:
        """A notebook shows the report, in a frame so that its styles stay inside."""
        if self._run:
            page = render(_sections(self._run, details_of(self._run.prediction)))
        elif self._folder and (self._folder / "details.json").is_file():
            page = render(sections_of(self._folder))
        else:
            return None
        style = "width: 100%; height: 45rem; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(page)}" style="{style}"></iframe>'

    @property
    def prediction(self) -> Prediction | None:
        """What ``predictions`` and ``result`` were made from; None in a loaded result."""
        return self._run.prediction if self._run else None

    @property
    def estimate(self) -> dict[str, Any]:
        return self.result.get("estimate", {})

    @property
    def warnings(self) -> list[str]:
        return self.result["warnings"]

    def predict(
        self,
        graph: Any,
        *,
        known: Any = None,
        coverage: float | None = None,
        calibration: Any = None,
        per_class: bool = False,
        adapt: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Labels for another graph. The frame's ``attrs`` have its estimate, warnings and notes.

        Args:
            graph: In any form that ``label`` takes.
            known: Labels that correct the answers: a table with ``id`` and ``label``, or a mapping.
            coverage: How often prediction sets or intervals should hold the truth.
            calibration: Labels, drawn at random, that set their size.
            per_class: Whether sets hold their coverage for each class.
            adapt: Whether scales, class shares and the temperature are estimated on this graph.
            options: How to read the tables, where that differs from training.
        """
        applied = Applied.to(self.model, graph, _options(options), known, adapt)
        prediction = applied.prediction(coverage, calibration, per_class)
        found = prediction.to_json()
        frame = _frame(prediction.table(), graph, self.model, applied.options)
        frame.attrs.update(found)
        _warn(found)
        return frame

    def ask(
        self, graph: Any, count: int, *, known: Any = None, adapt: bool = False, **options: Any
    ) -> pd.DataFrame:
        """The ``count`` rows to label next. Filled in, this frame is ``label``'s ``known``.

        The other arguments are ``predict``'s.
        """
        applied = Applied.to(self.model, graph, _options(options), known, adapt)
        ids = applied.dataset.rows.node_ids
        if applied.graph.pairs is not None:
            graph = _edges_first(graph)
        ids = np.fromiter(_originals(graph, ids.tolist(), ["id"]) or ids, object)
        return pd.DataFrame(
            {"id": ids[applied.model.ask(applied.graph, count)].tolist(), "label": None}
        )

    def explain(
        self, graph: Any, node: Any, *, known: Any = None, adapt: bool = False, **options: Any
    ) -> dict[str, Any]:
        """What lies behind the label of the id ``node``. The other arguments are ``predict``'s."""
        return explain(Applied.to(self.model, graph, _options(options), known, adapt), str(node))

    def adapt(self, graph: Any, *, known: Any = None, **options: Any) -> "Labels":
        """This model, improved on ``graph`` without its source. Arguments are ``predict``'s."""
        read = _options(options)
        outcome = adapting.adapt({self.result["source"]: self.model}, graph, read, known)
        model, columns = outcome.model, outcome.prediction.table()
        model.metadata_ = self.model.metadata_ | model.metadata_
        _warn(outcome.result)
        return Labels(_frame(columns, graph, model, read), outcome.result, model, outcome)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write ``cpgda label``'s files to ``folder``, over others only with ``overwrite``."""
        if self._run is None:
            raise InputError("this result was loaded, so its files exist: copy their folder")
        folder = Path(folder)
        with outputs.reserved(folder, FILES, overwrite):
            write_labels(folder, self._run)

    @classmethod
    def load(
        cls, folder: str | Path, device: str = "auto", plugins: Sequence[object] = ()
    ) -> "Labels":
        """Open a stored result. Its ids are text.

        Args:
            folder: From ``save``, ``cpgda label`` or ``cpgda run``.
            device: ``auto``, ``cpu`` or ``cuda[:N]``.
            plugins: Those that its model uses, unless they are installed.
        """
        folders.finish(Path(folder))
        path = Path(folder, "result.json")
        result = migrations.upgraded("result", storage.read_json(path), path)
        with storage.whole(path):
            result = {key: result[key] for key in ("source", "warnings", "config")} | result
        model, texts = (
            load_model(folder, device, plugins),
            dict.fromkeys(("id", "source", "target", "label", "set"), str),
        )
        if model.recipe().head.numeric:
            del texts["label"]
        frame = _read_predictions(Path(folder, "predictions.csv"), texts, result)
        for name in texts.keys() & set(frame):
            frame[name] = frame[name].map(outputs.from_text)
        return cls(_frame(frame, None, model, ReadOptions()), result, model, None, Path(folder))


def label(
    source: Any,
    target: Any = None,
    *,
    known: Any = None,
    shares: str | Mapping[Any, float] | None = None,
    coverage: float | None = None,
    calibration: Any = None,
    seed: int = 0,
    device: str = "auto",
    plugins: Sequence[object] = (),
    params: Mapping[str, Any] | None = None,
    head: str = DEFAULT_HEAD,
    backbone: str = AUTO,
    candidate: str | Sequence[str] = (),
    without: str | Sequence[str] = (),
    per_class: bool = False,
    effort: str = NORMAL,
    **options: Any,
) -> Labels:
    """Train ``auto`` on the source, and label the target.

    Args:
        source: A pair of data frames or paths (nodes, edges), a dictionary of tables, a networkx
            graph, a PyG ``Data``, a path or a dataset's name; or a list of those.
        target: The same. Without it, the source's unlabelled rows, or those that ``split`` names.
        known: Target labels to train on: a table with ``id`` and ``label``, or a mapping.
        shares: The target's class shares, by name; or ``source`` or ``estimate``.
        coverage: How often prediction sets or intervals should hold the truth.
        calibration: Target labels, drawn at random, that set their size.
        seed: Of the folds, the initial weights and all sampling.
        device: ``auto``, ``cpu`` or ``cuda[:N]``.
        plugins: Specs, modules, objects or files.
        params: Parameters of ``auto``, as ``--set`` takes them.
        head: What is labelled, such as ``edge`` or ``graph``.
        backbone: The network's.
        candidate: More candidates or methods to pool.
        without: Candidates or stages to leave out.
        per_class: Whether sets hold their coverage for each class.
        effort: ``quick``, ``normal`` or ``best``.
        options: How to read the tables: the fields of ``ReadOptions``.
    """
    registry = make_registry(plugins)
    pooled = {"candidates": candidate, "without": without}
    params = {**{name: value for name, value in pooled.items() if value}, **(params or {})}
    params |= {} if shares is None else {"shares": shares}
    label_type = options.pop("label_type", None)
    read = _options(options)
    named = None if head == DEFAULT_HEAD else head
    question = Question(
        source, target, read, named, label_type, known=known, calibration=calibration, device=device
    )
    task, config = question.posed(
        lambda own: Config("auto", backbone, params=params, head=own),
        registry,
        stated=params,
        sets=coverage is not None or calibration is not None or per_class,
        effort=effort,
    )
    outcome = runner.run(
        task, config, [seed], device, plugins, coverage=coverage, per_class=per_class
    )
    model, columns = outcome.model, outcome.prediction.table()
    names = [name.rpartition(".")[2] for name in task.options.label_column]
    values = _originals(_labelled_table(source, task), task.classes, [*names, "label"])
    typed = ARRANGEMENTS[task.options.items].labels_in_node_table
    if typed and values and all(isinstance(value, int | float) for value in values):
        model.metadata_["class_values"] = values
    _warn(outcome.result)
    frame = _frame(columns, source if target is None else target, model, task.options)
    return Labels(frame, outcome.result, model, outcome)
