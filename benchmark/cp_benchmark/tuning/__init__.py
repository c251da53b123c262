"""Optuna studies that need no target labels."""

from cp_benchmark.tuning.api import tune

__all__ = ["tune"]
