"""Datasets, scoring, studies, suites, reports and the command line."""

from typing import TYPE_CHECKING

from cp_benchmark._moved import MOVED
from cp_plugins._aliases import Aliases  # cp_plugins must come before pandas; see there

Aliases(__name__, MOVED).install()

if TYPE_CHECKING:
    from cp_benchmark.labelling import Labels as Labels
    from cp_benchmark.labelling import label as label
else:

    def __getattr__(name: str) -> object:
        """These load on first use, so that the command's help needs no torch."""
        if name not in ("label", "Labels"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from cp_benchmark import labelling

        return getattr(labelling, name)
