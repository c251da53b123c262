"""Datasets, scoring, studies, suites, reports and the command line."""

import cp_plugins  # noqa: F401  (it must come before pandas; see there)
