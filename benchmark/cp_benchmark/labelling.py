"""``cpgda label`` for Python: one graph or two in, a data frame of labels out."""

import html
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.loading import head_for, load_any_task, options_for, possible, suited_head
from cp_benchmark.data.readers import ReadOptions
from cp_benchmark.data.readers.objects import is_networkx
from cp_benchmark.data.readers.table import tidy
from cp_benchmark.data.task import Task
from cp_benchmark.report import render, sections_of, write_report
from cp_benchmark.runs import adapting, checks, folders, outputs, runner
from cp_benchmark.runs.applying import Applied, load_model
from cp_benchmark.runs.effort import NORMAL, with_effort
from cp_benchmark.runs.prediction import Prediction
from cp_plugins import migrations, storage
from cp_plugins.adapter import GraphAdapter
from cp_plugins.errors import AdaptationWarning, ConfigError, InputError, unknown
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD
from cp_plugins.registry.config import AUTO, Config, Recipe

REPORT = Path("report", "report.html")
FILES = (*outputs.RUN_FILES, REPORT)


def write_labels(folder: Path, task: Task, outcome: runner.Outcome) -> None:
    """A result with its report, into a reserved folder."""
    with outputs.renewed(folder) as aside:
        outputs.write_files(aside, task, outcome)
        write_report(aside, aside / REPORT.parent)


def _options(given: dict[str, Any]) -> ReadOptions:
    if wrong := given.keys() - ReadOptions.__dataclass_fields__:
        raise ConfigError(unknown("option", min(wrong), ReadOptions.__dataclass_fields__))
    return ReadOptions(**given)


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
    _run: tuple[Task, runner.Outcome] | None = field(default=None, repr=False)
    _folder: Path | None = field(default=None, repr=False)

    def _repr_html_(self) -> str | None:
        """A notebook shows the report, in a frame so that its styles stay inside."""
        with TemporaryDirectory() as scratch:
            if self._run:
                outputs.write_files(Path(scratch), *self._run)
            elif not (self._folder and (self._folder / "details.json").is_file()):
                return None
            page = render(sections_of(self._folder or Path(scratch)))
        style = "width: 100%; height: 45rem; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(page)}" style="{style}"></iframe>'

    @property
    def prediction(self) -> Prediction | None:
        """What ``predictions`` and ``result`` were made from; None in a loaded result."""
        return self._run and self._run[1].prediction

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

        With ``adapt``, scales, class shares and the temperature are estimated on that graph.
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
        """The nodes to label next. Filled in, this frame is ``label``'s ``known``."""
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
        return Applied.to(self.model, graph, _options(options), known, adapt).explain(str(node))

    def adapt(self, graph: Any, *, known: Any = None, **options: Any) -> "Labels":
        """``cpgda adapt``: this model, improved on another graph without its source."""
        read = _options(options)
        task, outcome = adapting.adapt({self.result["source"]: self.model}, graph, read, known)
        model, columns = outcome.first.model, outputs.outcome_columns(task, outcome)
        model.metadata_ = self.model.metadata_ | model.metadata_
        _warn(outcome.result)
        return Labels(_frame(columns, graph, model, read), outcome.result, model, (task, outcome))

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write what ``cpgda label`` writes."""
        if self._run is None:
            raise InputError("this result was loaded, so its files exist: copy their folder")
        folder = Path(folder)
        with outputs.reserved(folder, FILES, overwrite):
            write_labels(folder, *self._run)

    @classmethod
    def load(
        cls, folder: str | Path, device: str = "auto", plugins: Sequence[object] = ()
    ) -> "Labels":
        """Open the folder of ``save``, ``cpgda label`` or ``cpgda run``. Its ids are text."""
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
    """Train ``auto`` on the source, or a list of sources, and label the target.

    Without a target, it is the source's own unlabelled rows, or those that ``split`` names.
    A graph is a pair of data frames or paths (nodes, edges), a networkx graph, a PyG ``Data``, a
    path or a dataset's name. ``known`` and ``calibration`` are tables with ``id`` and ``label``,
    or mappings from one to the other. ``options`` are those of ``ReadOptions``.
    """
    registry = make_registry(plugins)
    pooled = {"candidates": candidate, "without": without}
    params = {**{name: value for name, value in pooled.items() if value}, **(params or {})}
    notes: list[str] = []
    if head == DEFAULT_HEAD:
        head = suited_head(source, known, notes)
    label_type = options.pop("label_type", None)
    config = Config("auto", backbone, params=params, head=head_for(head, label_type))
    sets = coverage is not None or calibration is not None or per_class
    given = [*params, *["shares"] * (shares is not None)]
    read = options_for(registry.get("head", config.head), _options(options), label_type)

    def checked(head: str) -> Config:
        own = replace(config, head=head)
        checks.refuse_ignored(Recipe(own, registry, one_graph=target is None), given, sets)
        return own

    possible(config.head, read, checked)
    task = load_any_task(source, target, read, registry, known=known, calibration=calibration)
    task.notes[:0] = notes
    config = checked(head_for(config.head, "number") if task.options.numeric else config.head)
    if shares is not None:
        config = runner.with_shares(config, shares, task)
    config = with_effort(config, effort, task, registry)
    outcome = runner.run(
        task, config, [seed], device, plugins, coverage=coverage, per_class=per_class
    )
    model, columns = outcome.first.model, outputs.outcome_columns(task, outcome)
    values = _originals(source, task.classes, [*read.label_column, "label"])
    typed = ARRANGEMENTS[read.items].labels_in_node_table
    if typed and values and all(isinstance(value, int | float) for value in values):
        model.metadata_["class_values"] = values
    _warn(outcome.result)
    frame = _frame(columns, source if target is None else target, model, read)
    return Labels(frame, outcome.result, model, (task, outcome))
