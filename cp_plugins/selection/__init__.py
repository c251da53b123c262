"""Choosing an epoch or a trial: the evidence, and the rules that score it."""

from cp_plugins.selection.evidence import BestState, Evidence

__all__ = ["BestState", "Evidence"]
