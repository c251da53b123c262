"""What holds for a graph's classes in every format."""

from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from cp_benchmark.data.dataset import WHY_UNLABELLED, Dataset
from cp_benchmark.data.readers.cells import MISSING
from cp_benchmark.data.readers.options import ReadOptions
from cp_plugins.errors import InputError
from cp_plugins.findings import Finding

MAX_CLASSES = 1000
TRUTH = ("false", "true")
_MARKERS = (
    *MISSING,
    "-1",
    "-999",
    "?",
    "-",
    "unknown",
    "unk",
    "unlabelled",
    "unlabeled",
    "missing",
)


def markers(options: ReadOptions) -> set[str]:
    return {normalize("NFC", str(value)).strip().casefold() for value in options.unlabelled}


def _as_read(name: str) -> str:
    """Without what a reader's eye passes over: a letter's width, spaces, a final full stop."""
    return "".join(normalize("NFKC", name).casefold().split()).rstrip(".,;")


def with_tidy_classes(dataset: Dataset, options: ReadOptions) -> Dataset:
    """With one Unicode form for each class, and without those that mean unlabelled."""
    if dataset.labels is None:
        return dataset
    notes, none = list(dataset.notes), markers(options)
    names = [normalize("NFC", name) for name in dataset.classes]
    if {name.lower() for name in names} <= {*TRUTH}:  # as each program spells them
        names = [name.lower() for name in names]
    classes = [name for name in dict.fromkeys(names) if name.casefold() not in none]
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{dataset.name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. If these "
            "are not the labels, pass --label-column; if they are numbers, --label-type number"
        )
    codes = np.append(pd.Index(classes, object).get_indexer(names), -1)[dataset.labels.codes]
    if none:
        blanked = ((codes < 0) & (dataset.labels.codes >= 0)).sum()
        text = f"{blanked:,} nodes have a label that --unlabelled names"
        notes.append(Finding(text, WHY_UNLABELLED, "note"))
    for name in classes:
        if name.lower() in _MARKERS:
            notes.append(f"{name!r} is read as a class. If it means none, pass --unlabelled={name}")
    if len({name.casefold() for name in classes}) < len(classes):
        notes.append("some labels differ only in letter case, and are separate classes")
    alike: dict[str, dict[str, str]] = {}
    for name in classes:
        alike.setdefault(_as_read(name), {})[name.casefold()] = name
    for first, second, *_ in (own.values() for own in alike.values() if len(own) > 1):
        notes.append(f"the labels {first!r} and {second!r} look alike, and are separate classes")
    return replace(
        dataset,
        labels=pd.Categorical.from_codes(codes, classes) if classes else None,
        notes=notes,
        numbered_as=dataset.numbered_as if len(classes) == len(names) else None,
    )
