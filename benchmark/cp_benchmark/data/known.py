"""Target labels that the user hands over: to train on, or to calibrate sets with."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.readers.cells import folded, natural
from cp_benchmark.data.readers.labels import read_labels
from cp_benchmark.data.readers.options import ReadOptions
from cp_plugins.errors import InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, LabelledGraph, identity
from cp_plugins.graph.items import count_items
from cp_plugins.graph.labels import labelled, without
from cp_plugins.heads.labels.numbers import VALUE
from cp_plugins.registry.items import ITEM_KINDS

Answers = dict[int, str]
"""Class names by node position."""


def are_numbers(classes: Sequence[str]) -> bool:
    """Numbers have one name in the place of their classes, and classes are never so few."""
    return list(classes) == [VALUE]


def new_classes(answers: Answers, classes: Sequence[str]) -> list[str]:
    return [] if are_numbers(classes) else sorted({*answers.values()} - {*classes}, key=natural)


def _spelling(label: str, classes: Sequence[str]) -> str:
    """Typed by hand, a class may differ in case or form. Pasted, it may have our apostrophe."""
    alike = [name for name in classes if folded(name) == folded(label)]
    return alike[0] if label not in classes and len(alike) == 1 else label


def read_answers(
    given: Any,
    ids: np.ndarray,
    classes: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    aliases: np.ndarray | None = None,
) -> Answers:
    """From a file, a data frame or a mapping from id to label, or from a list of those."""
    parts = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if parts and not ITEM_KINDS[options.items].takes_known:
        raise InputError("known and calibration labels need one class for each node, edge or graph")
    answers: Answers = {}
    spelt: dict[str, str] = {}
    for part in parts:
        if isinstance(part, Mapping | pd.Series):
            pairs = [(str(node), label) for node, label in part.items()]
            part = pd.DataFrame(pairs, columns=["id", "label"])
        elif isinstance(part, str | os.PathLike):
            if not (part := Path(part).expanduser()).is_file():
                raise InputError(f"the file of labels {part} does not exist")
        elif not isinstance(part, pd.DataFrame):
            raise InputError(f"labels must be a path, a data frame or a mapping, not {part!r}")
        for node, typed in read_labels(part, ids, options, notes, aliases).items():
            if typed not in spelt and not options.numeric:
                spelt[typed] = _spelling(typed, list({*classes, *spelt.values()}))
            label = spelt.get(typed, typed)
            if answers.setdefault(node, label) != label:
                raise InputError(
                    f"node {str(ids[node])!r} is given as both {answers[node]!r} and {label!r}"
                )
    return answers


def _nearest(label: str, classes: Sequence[str]) -> str | None:
    spellings = {folded(name): name for name in classes}
    near = get_close_matches(folded(label), spellings, n=1)
    return spellings[near[0]] if near else None


def misspelt(new: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Warnings for the new classes that look like slips of the hand."""
    return [
        Finding(
            f"the known labels add the class {label!r}. Did you mean {near!r}? If so, correct it "
            "and run again",
            "known-misspelt",
            label=label,
            near=near,
        )
        for label in new
        if (near := _nearest(label, classes))
    ]


def numbered(answers: Answers, classes: Sequence[str], what: str) -> dict[int, Any]:
    if are_numbers(classes):
        return {row: float(text) for row, text in answers.items() if not np.isnan(float(text))}
    numbers = {name: number for number, name in enumerate(classes)}
    if new := sorted(set(answers.values()) - numbers.keys()):
        near = _nearest(new[0], classes)
        raise InputError(
            f"the {what} labels have the class {new[0]!r}, which the model lacks. "
            + ("" if near is None else f"Did you mean {near!r}? ")
            + "Correct it, or train again with cpgda label --known, which can add a class"
        )
    return {node: numbers[label] for node, label in answers.items()}


def unscored(truth: np.ndarray | None, handed: Sequence[int] | np.ndarray) -> np.ndarray | None:
    """The labels that are left to score."""
    if truth is None:
        return None
    truth = without(truth, np.isin(np.arange(len(truth)), handed))
    return truth if labelled(truth).any() else None


def hint(dataset_name: str, truth: np.ndarray | None, items: str = "nodes") -> list[str]:
    if truth is None or not ITEM_KINDS[items].takes_known or labelled(truth).mean() > 0.5:
        return []
    return [
        f"{dataset_name} has {labelled(truth).sum():,} labels, which are only scored. To train on "
        "them instead, pass a table of their ids and labels with --known"
    ]


def shared_with_sources(
    sources: Sequence[LabelledGraph], target: Graph, notes: list[str]
) -> np.ndarray:
    """The target's rows whose labels a source has. The notes say how equal ids were taken."""
    trained, namesakes = [], 0
    for source in sources:
        here, there = identity.shared_rows(source.graph, target)
        trained.append(there[labelled(np.asarray(source.y))[here]])
        if not len(there) and not identity.are_numbered(target):
            namesakes += np.isin(identity.row_keys(target), identity.row_keys(source.graph)).sum()
    if 0 < len(rows := np.unique(np.concatenate(trained))) < count_items(target):
        notes.append(
            f"{len(rows):,} of the target's rows are labelled in the source too, by their ids. A "
            "label that is trained on counts as known"
        )
    if namesakes:
        notes.append(
            f"{namesakes:,} ids are in both graphs, but with other features, so they are taken "
            "for other rows, whose labels may differ"
        )
    return rows
