"""Arranges a graph as it was read for what a head classifies, and joins several sources."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from cp_benchmark.data.arrangements import ARRANGEMENTS
from cp_benchmark.data.dataset import Dataset
from cp_plugins.errors import InputError
from cp_plugins.graph.items import union

DERIVED = "the edges have no labels, so they are classed by whether their ends share one"


def arranged(dataset: Dataset, items: str, derive: bool = False, training: bool = False) -> Dataset:
    """With ``derive``, edges without labels are classed by their ends' labels."""
    ARRANGEMENTS[items].check(dataset)
    return ARRANGEMENTS[items].arranged(dataset, derive, training)


def _joined_column(name: str, parts: list[Any]) -> Any:
    if len({isinstance(part, pd.Categorical) for part in parts}) > 1:
        raise InputError(
            f"column {name!r} is numeric in only some sources. Correct it, or pass --categorical "
            f"{name} or --ignore {name}"
        )
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return union_categoricals([p.set_categories(p.categories.astype(object)) for p in parts])


def joined(datasets: Sequence[Dataset], notes: list[str]) -> Dataset:
    """One table of the columns that all have, to fit a schema on."""
    first = datasets[0]
    name = " + ".join(dataset.name for dataset in datasets)
    if len({dataset.columns is None for dataset in datasets}) > 1:
        raise InputError(f"of {name}, only some have named columns. Give all in one form")
    if len(datasets) == 1 or first.columns is None:
        return first
    each = [dataset.columns or {} for dataset in datasets]
    common = [key for key in each[0] if all(key in own for own in each)]
    if partial := sorted({key for own in each for key in own} - set(common)):
        notes.append(f"ignored features that only some sources have: {', '.join(partial[:8])}")
    labels = [dataset.labels for dataset in datasets]
    return replace(
        first,
        name=name,
        graph=union([dataset.graph for dataset in datasets]),
        labels=None if any(own is None for own in labels) else _joined_column("label", labels),
        ids=np.concatenate([dataset.node_ids for dataset in datasets]),
        columns={key: _joined_column(key, [own[key] for own in each]) for key in common},
    )
