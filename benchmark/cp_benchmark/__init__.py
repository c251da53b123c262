"""Datasets, scoring, studies, suites, reports and the command line."""

from cp_benchmark._moved import MOVED
from cp_plugins._aliases import Aliases  # cp_plugins must come before pandas; see there

Aliases(__name__, MOVED).install()
