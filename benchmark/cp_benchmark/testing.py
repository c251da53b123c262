"""The conformance check for a kind of column. ``cp_plugins.testing`` has the others."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cp_benchmark.data.columns.base import Cells, Column
from cp_benchmark.data.dataset import Dataset
from cp_benchmark.data.readers import load
from cp_plugins.encodings.tamed import dense
from cp_plugins.registry import make_registry
from cp_plugins.registry.specs import Spec

_RESERVED = {"name", "kind", "numeric", "summary", "frozen"}


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise AssertionError(reason)


def _cells(values: Sequence[Any]) -> Cells:
    """As a reader gives them, on a ring."""
    ids = np.arange(len(values))
    edges = pd.DataFrame({"source": ids, "target": np.roll(ids, 1)})
    dataset: Dataset = load((pd.DataFrame({"id": ids, "cells": list(values)}), edges))
    return Cells(dataset, "cells", [])


def _through_json(content: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(content, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise AssertionError(f"its {what} is not JSON data: {error}") from None


def check_column(
    column: str | Spec,
    source: Sequence[Any],
    target: Sequence[Any] | None = None,
    plugins: Sequence[object] = (),
) -> None:
    """On two graphs' cells of its kind: finite named features, from a field that can be saved."""
    spec = column if isinstance(column, Spec) else make_registry(plugins).get("column", column)
    kind = spec.build()
    _require(isinstance(kind, Column), "it must subclass cp_benchmark.Column")
    target = source if target is None else target
    first, second = _cells(source), _cells(target)
    _require(kind.recognises(first, second), "it does not recognise these cells")
    _require((fitted := kind.fit(first, second)) is not None, "it fits no field to these cells")
    _require(
        not _RESERVED & fitted.keys(), f"its field must not have {', '.join(sorted(_RESERVED))}"
    )
    field = {"name": "cells", "kind": spec.name, "numeric": first.numeric, **fitted}
    saved = _through_json(field, "field")

    features = dense(kind.transform(field, second))
    shape = len(target), len(kind.names(field))
    _require(features.shape == shape, "it must give a row for each cell, and name each feature")
    again = dense(spec.build().transform(saved, second))
    _require(np.array_equal(features, again), "it keeps something outside its field")
    gaps = dense(kind.transform(saved, _cells([None, *target[1:]])))
    _require(
        np.isfinite([features, gaps]).all(), "its features are not finite, perhaps for a blank"
    )

    if measures := kind.measure(saved, second):
        saved["frozen"] = _through_json(measures, "measure")
    half = len(target) // 2
    few = dense(kind.transform(saved, _cells(target[:half])))
    _require(
        np.allclose(few[1:-1], features[1 : half - 1]),  # the ends of the ring have new neighbours
        "a row's features depend on far rows: put what is taken from all of them into measure",
    )

    saved["summary"] = _through_json(kind.summarise(saved, first), "summary")
    comparison = kind.compare(saved, first)
    _require(not (comparison and comparison.warning), "it warns about the source's own cells")
