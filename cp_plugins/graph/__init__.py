"""Graphs, their operators and their labels."""

from cp_plugins.graph.graph import Graph, LabelledGraph, T

__all__ = ["Graph", "LabelledGraph", "T"]
