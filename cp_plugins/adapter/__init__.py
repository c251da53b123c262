"""The scikit-learn-style estimator."""

from importlib import import_module
from typing import TYPE_CHECKING

from cp_plugins.adapter.questions import Adapter
from cp_plugins.graph.labels import hold_out

__all__ = ["Adapter", "GraphAdapter", "hold_out"]

if TYPE_CHECKING:
    from cp_plugins.adapter.graph_adapter import GraphAdapter
else:

    def __getattr__(name: str) -> object:
        """It loads on first use, so that predicting needs no scikit-learn."""
        if name != "GraphAdapter":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.graph_adapter").GraphAdapter
