"""The scikit-learn-style estimator."""

from cp_plugins.adapter.graph_adapter import GraphAdapter

__all__ = ["GraphAdapter"]
