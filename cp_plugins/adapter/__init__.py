"""The scikit-learn-style estimator."""

from cp_plugins.adapter.graph_adapter import GraphAdapter
from cp_plugins.graph.labels import hold_out

__all__ = ["GraphAdapter", "hold_out"]
