"""Fitting a config on a task, scoring it, and writing the result."""
