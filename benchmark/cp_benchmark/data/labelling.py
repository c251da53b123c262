"""Which labels train, and which only score: for two graphs, and for one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cp_benchmark.data import known, splits
from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import WHY_UNLABELLED, Dataset
from cp_benchmark.data.readers import ReadOptions
from cp_plugins.errors import InputError, listed
from cp_plugins.findings import Finding
from cp_plugins.graph.labels import UNLABELLED, labelled, without
from cp_plugins.heads.labels.numbers import VALUE


@dataclass(frozen=True)
class Labelling:
    classes: list[str]
    training: list[np.ndarray]
    """The labels of each source."""
    truth: np.ndarray | None
    """The target's, for scoring."""
    calibration: dict[int, Any]
    warnings: list[str]
    known: dict[int, Any] = field(default_factory=dict)
    """Those that were handed over for a second graph. On one graph they join the source's."""
    handed: Sequence[int] = ()
    """Then, their rows."""
    target: np.ndarray | None = None
    """On one graph, True for the target's rows."""


def _source_classes(source: Dataset, target: Dataset, items: str) -> list[str]:
    if not (classes := ARRANGEMENTS[items].class_names(source)):
        raise InputError(
            f"the source {source.name} has no labels. If they are in a column with an unusual "
            "name, pass --label-column; if they are those of edges or of whole graphs, --head"
            + "".join(f". {n}" for n in source.notes if Finding.of(n).code == WHY_UNLABELLED)
        )
    alone = [name for name in source.columns or {} if name not in (target.columns or {})]
    if alone and source.guessed_label and source.guessed_label == target.guessed_label:
        raise InputError(
            f"both graphs have {source.guessed_label!r}, and only the source has "
            f"{', '.join(alone[:8])}. Say which is the label with --label-column"
        )
    return classes


def _classes(sources: list[Dataset], target: Dataset, items: str, notes: list[str]) -> list[str]:
    each = [_source_classes(source, target, items) for source in sources]
    classes = list(dict.fromkeys(name for own in each for name in own))
    if len(classes) == 1 and sources[0].rows.numbers is None:
        raise InputError(
            f"the source {sources[0].name} has only one class, {classes[0]!r}: it needs two"
        )
    notes += ARRANGEMENTS[items].remarks(classes)
    for source, own in zip(sources, each, strict=True):
        if lacking := [name for name in classes if name not in own]:
            notes.append(f"{source.name} lacks the classes {', '.join(lacking[:8])}")
    return classes


def _handed(
    target: Dataset,
    tables: Sequence[Any],
    classes: list[str],
    options: ReadOptions,
    notes: list[str],
) -> list[known.Answers]:
    """The known labels, and those for calibration."""
    rows = target.rows
    answers, drawn = (
        known.read_answers(table, rows.node_ids, classes, options, notes, rows.aliases)
        for table in tables
    )
    if answers.keys() & drawn.keys():
        raise InputError("calibration labels must not be among the known ones")
    return [answers, drawn]


def _with_new(classes: list[str], answers: known.Answers, notes: list[str]) -> list[str]:
    new = known.new_classes(answers, classes)
    if new and classes:
        notes.append(f"the known labels add the classes {listed(new)}")
    return [*classes, *new]


def of_two_graphs(
    sources: list[Dataset],
    target: Dataset,
    options: ReadOptions,
    tables: Sequence[Any],
    notes: list[str],
) -> Labelling:
    """``tables`` has the known labels and those for calibration, as the user gave them."""
    arrangement = ARRANGEMENTS[options.items]
    own = _classes(sources, target, options.items, notes)
    answers, drawn = _handed(target, tables, own, options, notes)
    classes = _with_new(own, answers, notes)
    if foreign := [name for name in arrangement.class_names(target) if name not in classes]:
        notes.append(f"the source lacks the target's classes {listed(foreign)}")
    return Labelling(
        classes=classes,
        training=[np.asarray(arrangement.labels(source, classes)) for source in sources],
        truth=known.unscored(arrangement.labels(target, classes), [*answers, *drawn]),
        calibration=known.numbered(drawn, classes, "calibration"),
        warnings=known.misspelt(classes[len(own) :], own),
        known=known.numbered(answers, classes, "known"),
    )


def _trained_classes(
    dataset: Dataset, hidden: np.ndarray, answers: known.Answers, items: str, notes: list[str]
) -> list[str]:
    """A class that only hidden rows have must leave no trace in the model."""
    arrangement = ARRANGEMENTS[items]
    own = arrangement.class_names(dataset)
    classes = own if answers else _classes([dataset], dataset, items, notes)
    if (given := arrangement.labels(dataset, classes)) is not None and given.ndim == 1:
        classes = [classes[k] for k in np.unique(given[~hidden & (given >= 0)])]
    classes = _with_new(classes, answers, notes)
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no label"
        raise InputError(f"the rows to train on have {found}: they need two classes")
    if foreign := [name for name in own if name not in classes]:
        notes.append(f"the source lacks the target's classes {listed(foreign)}")
    return classes


def of_one_graph(
    dataset: Dataset, options: ReadOptions, tables: Sequence[Any], notes: list[str]
) -> Labelling:
    """The target is the split's rows, or else those without a label."""
    arrangement = ARRANGEMENTS[options.items]
    own = arrangement.class_names(dataset)
    answers, drawn = _handed(dataset, tables, own, options, notes)
    count = dataset.rows.graph.num_nodes
    hidden = np.zeros(count, bool) if dataset.asked is None else dataset.asked
    eligible = np.ones(count, bool)
    if options.split:
        hidden = eligible = splits.matching_rows(dataset, options.split, notes)

    if options.numeric:
        classes, blank = [VALUE], np.full(count, np.nan)
        if not answers:
            _source_classes(dataset, dataset, options.items)  # which says why there are no labels
    else:
        classes = _trained_classes(dataset, hidden, answers, options.items, notes)
        blank = np.full(count, UNLABELLED)
    if (given := arrangement.labels(dataset, classes)) is None:
        given = blank
    training = without(given, hidden)
    for row, label in known.numbered(answers, classes, "known").items():
        training[row] = label

    source = labelled(training)
    target = eligible & ~source
    if not source.any():
        raise InputError("the rows to train on have no label")
    if not target.any():
        raise InputError(
            f"every row of {dataset.name} has a label, so none is left to predict. To score the "
            "model on some, name them with --split, or give a second graph"
        )
    if source[list(drawn)].any():
        raise InputError("calibration labels must not be among the known ones")
    return Labelling(
        classes=classes,
        training=[training],
        truth=known.unscored(without(given, ~target), list(drawn)),
        calibration=known.numbered(drawn, classes, "calibration"),
        warnings=known.misspelt([name for name in classes if name not in (*own, VALUE)], own),
        handed=list(answers),
        target=target,
    )
