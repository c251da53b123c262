"""Datasets, scoring, studies, suites, reports and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING

import cp_plugins as cp_plugins  # it must come before pandas; see there

_HOMES = {
    "Cells": "data.columns.base",
    "Column": "data.columns.base",
    "Labels": "labelling",
    "Prediction": "runs.prediction",
    "forecast": "forecasting",
    "label": "labelling",
}

if TYPE_CHECKING:
    from cp_benchmark.data.columns.base import Cells as Cells
    from cp_benchmark.data.columns.base import Column as Column
    from cp_benchmark.forecasting import forecast as forecast
    from cp_benchmark.labelling import Labels as Labels
    from cp_benchmark.labelling import label as label
    from cp_benchmark.runs.prediction import Prediction as Prediction
else:

    def __getattr__(name: str) -> object:
        """These load on first use, so that the command's help needs no torch."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
