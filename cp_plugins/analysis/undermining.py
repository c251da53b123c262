"""What a warning does to the estimate of accuracy, which assumes that the columns mean the same."""

from collections.abc import Iterable
from typing import Any

from cp_plugins.analysis.collapse import COLLAPSE
from cp_plugins.analysis.columns import LEAK, REVERSED, UNRELATED
from cp_plugins.analysis.drift import UNFAMILIAR_ROWS
from cp_plugins.findings import UNLIKE_TARGET, Finding

WITHHOLDING = (LEAK, REVERSED)
"""With these, the model is sure and may be worse than chance."""
WIDENING = (
    *(UNRELATED, UNFAMILIAR_ROWS, UNLIKE_TARGET, COLLAPSE, "balance-missed", "units"),
    *("no-edges", "edge-count", "direction", "no-features", "no-labels", "more-columns"),
    *("column-range", "column-blank", "column-respelt", "column-words"),
)
"""With these, it may be no better than chance."""


def undermined(estimate: dict[str, Any], warnings: Iterable[str]) -> dict[str, Any]:
    """An estimate as results hold it, withheld or widened, with the codes that caused it."""
    codes = dict.fromkeys(f.code for f in map(Finding.of, warnings) if f.severity == "warning")
    causes = [code for code in codes if code in (*WITHHOLDING, *WIDENING)]
    if not causes or estimate["accuracy"] is None:
        return estimate
    if any(code in WITHHOLDING for code in causes):
        return estimate | dict.fromkeys(("accuracy", "low", "high")) | {"undermined_by": causes}
    guessing = 100 * sum(share**2 for share in estimate["shares"].values())
    # Where one class has nearly all rows, guessing scores well, and a broken model need not.
    twice_as_far = 2 * estimate["low"] - estimate["accuracy"]
    low = min(guessing, twice_as_far)
    return estimate | {"low": max(low, 0.0), "undermined_by": causes}
