"""How good a result's labels are, in sentences: what was measured first, then what is estimated."""

from typing import Any

from scipy.special import betaincinv

from cp_benchmark.names import has_numbers, has_several_labels, is_table, quantity
from cp_benchmark.report import forecast
from cp_benchmark.runs.ranking import RARE
from cp_plugins.graph.labels import SHIFTED, share_gap

_TAIL = 0.025  # on each side of a 95% interval
CHECKED = (
    "No check gave a warning. They compare this graph with the source in its number of edges, "
    "each column's range, blanks and spelling, how the columns relate to each other, and the class "
    "shares. They also look for a column that gives the label away, and for rows unlike any before."
)
UNCHECKED = (
    "Without labels, no check can tell whether rows that look the same now belong to other "
    "classes, or whether the labels that were given are right."
)
UNCHECKED_NUMBERS = (
    "Without labels, no check can tell whether rows that look the same now have larger or smaller "
    "numbers. A few known labels correct such a shift, and calibration labels widen the intervals."
)


def interval(accuracy: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, in percent."""
    right = round(accuracy * count / 100)
    low = betaincinv(right, count - right + 1, _TAIL) if right else 0
    high = betaincinv(right + 1, count - right, 1 - _TAIL) if right < count else 1
    return 100 * float(low), 100 * float(high)


def _whose(found: dict[str, Any]) -> str:
    return "table" if is_table(found) else "graph"


def _of_hidden_edges(found: dict[str, Any]) -> bool:
    return found.get("items") == "pairs"


def _measured(found: dict[str, Any]) -> list[str]:
    if not (count := found.get("scored")):
        return []
    own = "pairs" if _of_hidden_edges(found) else f"of the {_whose(found)}'s own labels"
    macro, micro = found["macro_f1"], found["micro_f1"]
    if has_several_labels(found):
        return [f"Scored on {count:,} {own}: Macro-F1 {macro:.2f}, Micro-F1 {micro:.2f}."]
    low, high = interval(micro, count)
    return [
        f"Measured accuracy: {micro:.1f}%, with a 95% interval from {low:.1f}% to {high:.1f}%.",
        f"Scored on {count:,} {own}; Macro-F1 is {macro:.2f}.",
    ]


def _disagrees(found: dict[str, Any]) -> bool:
    """If only some rows were scored, their own interval must leave out the estimate too."""
    count, estimate = found.get("scored"), found["estimate"]
    if not count or round(estimate["low"]) <= round(found["micro_f1"]) <= round(estimate["high"]):
        return False
    low, high = interval(found["micro_f1"], count)
    is_whole = count + found.get("known", 0) >= found.get("nodes", 0)
    return is_whole or not low <= estimate["accuracy"] <= high


def _estimated(found: dict[str, Any]) -> list[str]:
    estimate = found.get("estimate") or {}
    undermined = estimate.get("undermined_by")
    if estimate.get("accuracy") is None:
        if undermined:
            return ["Accuracy is not estimated: by a warning below, it may be worse than chance."]
        if estimate.get("shares"):
            return ["Accuracy cannot be estimated, since too few labels were held out."]
        return []
    accuracy, low, high = (f"{estimate[key]:.0f}%" for key in ("accuracy", "low", "high"))
    if undermined:
        line = (
            f"Estimated accuracy: from {low} to {high}, a range that a warning below has widened."
        )
    else:
        line = f"Estimated accuracy: {accuracy}, likely between {low} and {high}."
    if _disagrees(found):
        line += " That disagrees with the measured accuracy, which is the one to go by"
        line += " if its labels are typical of the graph."
    if "macro_f1" not in estimate:
        return [line]
    served = (
        f"Estimated Macro-F1, which counts every class alike: {estimate['macro_f1']:.0f}. Always "
        f"answering the commonest class would have {estimate['constant_macro_f1']:.0f}, and an "
        f"accuracy of {estimate['constant_accuracy']:.0f}%."
    )
    return [served, line]


def _ranked(found: dict[str, Any]) -> list[str]:
    if not (ranking := found.get("ranking")):
        return []
    lines = []
    for key, what in (
        ("target", f"of the {_whose(found)}'s own labels"),
        ("held_out", "held-out labels"),
    ):
        if own := ranking[key]:
            lines.append(
                f"Ranking by {ranking['positive']!r}, on {own['rows']:,} {what}: average precision "
                f"{own['average_precision']:.1f}% (chance: {own['chance']:.1f}%), ROC-AUC "
                f"{own['roc_auc']:.1f}. The likeliest {own['first']:,} have precision "
                f"{own['precision']:.0f}% and recall {own['recall']:.0f}%."
            )
    own = ranking["target"] or ranking["held_out"]
    if own and len(found["source_shares"]) == 2 and own["chance"] < 100 * RARE:
        lines.append(
            f"Accuracy says little here: never answering {ranking['positive']!r} would be right "
            f"for {100 - own['chance']:.0f}%."
        )
    return lines


def _validated(found: dict[str, Any]) -> list[str]:
    ways = {
        "time": "the latest labels by {!r}",
        "group": "whole groups by {!r}",
        "resemblance": "labelled rows that resemble the others",
    }
    own = found.get("validation") or {}
    way = ways.get(own.get("by", ""))
    return [f"It was validated on {way.format(own['column'])}."] if way else []


def _errors(found: dict[str, Any]) -> list[str]:
    lines = []
    if found["scored"]:
        lines.append(
            f"Measured on {found['scored']:,} of the {_whose(found)}'s own labels: mean absolute "
            f"error {quantity(found['mae'])}, where a constant has "
            f"{quantity(found['majority']['mae'])}. "
            f"The intervals hold {found['intervals']['covered']:.0f}% of them."
        )
    estimate = found["estimate"]
    if estimate["mae"] is not None:
        error, low, high, constant = (
            quantity(estimate[k]) for k in ("mae", "low", "high", "constant_mae")
        )
        widened = (
            ", a range that a warning below has widened" if "undermined_by" in estimate else ""
        )
        lines.append(
            f"Estimated mean absolute error: {error}, likely between {low} and {high}{widened}. A "
            f"constant would have about {constant}."
        )
    else:
        cause = (
            "by a warning below" if "undermined_by" in estimate else "with so few labels held out"
        )
        lines.append(f"The error cannot be estimated, {cause}.")
    intervals = found["intervals"]
    return [
        *lines,
        f"With a mean width of {quantity(intervals['mean_width'])}, {intervals['note']}.",
    ]


def _seen(found: dict[str, Any]) -> list[str]:
    lines = [found["moment"]] if "moment" in found else []
    for name, reason in found.get("left_out", {}).items():
        lines.append(f"Left out {name!r}: {reason}. To use it, pass --keep {name}")
    return lines


def _known(found: dict[str, Any]) -> list[str]:
    if not (count := found.get("known")):
        return []
    return [f"KNOWN LABELS: {count:,} were used, and are left out of every score."]


def verdict(found: dict[str, Any]) -> list[str]:
    if "forecast" in found:
        return forecast.verdict(found["forecast"]) + _seen(found)
    if has_numbers(found):
        return _errors(found) + _validated(found) + _seen(found) + _known(found)
    lines = _ranked(found) + _measured(found)
    if found.get("average_precision") is not None and "ranking" not in found:
        hidden = " hidden edges against as many random pairs" if _of_hidden_edges(found) else ""
        lines.append(
            f"Ranking{hidden}: ROC-AUC {found['roc_auc']:.2f}, average precision "
            f"{found['average_precision']:.2f}."
        )
    if before := found.get("unadapted"):
        lines.append(
            f"Before adaptation: accuracy {before['micro_f1']:.1f}%, "
            f"Macro-F1 {before['macro_f1']:.2f}."
        )
    lines += _estimated(found) + _validated(found) + _seen(found)
    then, now = found.get("source_shares", {}), (found.get("estimate") or {}).get("shares", {})
    if share_gap([then[name] for name in now], list(now.values())) > SHIFTED:
        lines.append("The class balance seems to have shifted from that of the labels.")
    lines += _known(found)
    if sets := found.get("sets"):
        lines.append(f"With {sets['mean_size']:.2f} classes on average, {sets['note']}.")
    return lines


def what_was_checked(found: dict[str, Any]) -> list[str]:
    """A result without ``importance`` is from a release that had fewer checks."""
    if has_numbers(found):
        return [UNCHECKED_NUMBERS]
    if found["warnings"]:
        return [UNCHECKED]
    if "database" in found:
        return ["No check of the columns and of the classes' shares gave a warning.", UNCHECKED]
    return [CHECKED if "importance" in found else "No check gave a warning.", UNCHECKED]
