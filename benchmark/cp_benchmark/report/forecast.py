"""A forecast in sentences and tables, for the terminal and the report alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cp_benchmark.names import quantity
from cp_benchmark.report.blocks import Table

_RIVALS = {"ours": "This model", "as_before": "As in the last window", "constant": "A constant"}


def _expect_yes(forecast: dict[str, Any]) -> str:
    level, total, count = forecast["level"], forecast["total"], forecast["entities"]
    line = f"Expect a yes for {total['total']:,.0f} of the {count:,}, or {level['mean']:.0%}"
    if level["low"] is None:
        return f"{line}."
    return f"{line}, likely between {level['low']:.0%} and {level['high']:.0%}."


def _expect_amount(forecast: dict[str, Any]) -> str:
    what = "total" if forecast["total"] else "mean"
    own = forecast["total"] or forecast["level"]
    line = f"Expect a {what} of {quantity(own[what])} over the {forecast['entities']:,}"
    if own["low"] is None:
        return f"{line}."
    return f"{line}, likely between {quantity(own['low'])} and {quantity(own['high'])}."


@dataclass(frozen=True)
class _Wording:
    measure: str
    score: Callable[[float | None], str]
    level: Callable[[float], str]
    column: str
    skill: str
    expected: Callable[[dict[str, Any]], str]


_BY_MEASURE = {
    "roc_auc": _Wording(
        measure="ROC-AUC",
        score=lambda value: "–" if value is None else f"{value:.1f}",
        level="{:.1%}".format,
        column="Chance of a yes",
        skill="a yes comes before a no in the list {}% of the time (ROC-AUC)",
        expected=_expect_yes,
    ),
    "mae": _Wording(
        measure="mean absolute error",
        score=quantity,
        level=quantity,
        column="Expected",
        skill="a label is off by {} on average",
        expected=_expect_amount,
    ),
}


def _tested(skill: dict[str, Any], words: _Wording) -> str:
    if skill["score"] is None:
        return "There were too few earlier outcomes to test this on past dates."
    score, low, high = (words.score(skill[key]) for key in ("score", "low", "high"))
    return f"By the back-test, {words.skill.format(score)}, likely between {low} and {high}."


def verdict(forecast: dict[str, Any]) -> list[str]:
    words = _BY_MEASURE[forecast["measure"]]
    lines = [forecast["question"], words.expected(forecast), _tested(forecast["skill"], words)]
    if own := forecast["happened"]:
        lines.append(
            f"What then happened: {words.level(own['actual'])} on average, and a {words.measure} "
            f"of {words.score(own['ours'])}."
        )
    return lines


def back_test(forecast: dict[str, Any]) -> list[Table]:
    words, periods = _BY_MEASURE[forecast["measure"]], list(forecast["backtest"])
    if own := forecast["happened"]:
        periods.append(own | {"dates": f"{forecast['at']}, the forecast"})
    rows = [
        [
            own["dates"],
            f"{own['rows']:,}",
            *(words.score(own[key]) for key in _RIVALS),
            *(words.level(own[key]) for key in ("expected", "actual")),
        ]
        for own in periods
    ]
    header = ["From", "Entities", *_RIVALS.values(), "Expected", "Happened"]
    title = f"The {words.measure} at past dates, with only what was known then"
    return [Table("back-test", title, header, rows)] if rows else []


def top(
    forecast: dict[str, Any], keys: list[str], values: list[float], reasons: list[str]
) -> Table:
    words = _BY_MEASURE[forecast["measure"]]
    header = [forecast["key"], words.column]
    rows = [[key, words.level(value)] for key, value in zip(keys, values, strict=True)]
    if reasons:
        header.append("Why")
        rows = [[*row, why] for row, why in zip(rows, reasons, strict=True)]
    return Table("top", "The top of the list", header, rows)
