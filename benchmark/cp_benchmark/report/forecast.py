"""A forecast in sentences and tables, for the terminal and the report alike."""

from typing import Any

from cp_benchmark.names import quantity
from cp_benchmark.report.blocks import Table

_RIVALS = {"ours": "This model", "as_before": "As in the last window", "constant": "A constant"}


def _is_yes_or_no(forecast: dict[str, Any]) -> bool:
    return forecast["measure"] == "roc_auc"


def _score(forecast: dict[str, Any], value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.1f}" if _is_yes_or_no(forecast) else quantity(value)


def _level(forecast: dict[str, Any], value: float) -> str:
    return f"{value:.1%}" if _is_yes_or_no(forecast) else quantity(value)


def _expected(forecast: dict[str, Any]) -> str:
    level, total, count = forecast["level"], forecast["total"], forecast["entities"]
    if _is_yes_or_no(forecast):
        line = f"Expect a yes for {total['total']:,.0f} of the {count:,}, or {level['mean']:.0%}"
        ends = level["low"] is not None and f"{level['low']:.0%} and {level['high']:.0%}"
    else:
        own, what = (total, "total") if total else (level, "mean")
        line = f"Expect a {what} of {quantity(own[what])} over the {count:,}"
        ends = own["low"] is not None and f"{quantity(own['low'])} and {quantity(own['high'])}"
    return f"{line}, likely between {ends}." if ends else f"{line}."


def _tested(forecast: dict[str, Any]) -> str:
    skill = forecast["skill"]
    if skill["score"] is None:
        return "There were too few earlier outcomes to test this on past dates."
    score, low, high = (_score(forecast, skill[key]) for key in ("score", "low", "high"))
    if _is_yes_or_no(forecast):
        return (
            f"By the back-test, a yes comes before a no in the list {score}% of the time "
            f"(ROC-AUC), likely between {low} and {high}."
        )
    return (
        f"By the back-test, a label is off by {score} on average, likely between {low} and {high}."
    )


def verdict(forecast: dict[str, Any]) -> list[str]:
    lines = [forecast["question"], _expected(forecast), _tested(forecast)]
    if own := forecast["happened"]:
        measure = "ROC-AUC" if _is_yes_or_no(forecast) else "mean absolute error"
        lines.append(
            f"What then happened: {_level(forecast, own['actual'])} on average, and a {measure} of "
            f"{_score(forecast, own['ours'])}."
        )
    return lines


def back_test(forecast: dict[str, Any]) -> list[Table]:
    periods = list(forecast["backtest"])
    if own := forecast["happened"]:
        periods.append(own | {"dates": f"{forecast['at']}, the forecast"})
    rows = [
        [
            own["dates"],
            f"{own['rows']:,}",
            *(_score(forecast, own[key]) for key in _RIVALS),
            *(_level(forecast, own[key]) for key in ("expected", "actual")),
        ]
        for own in periods
    ]
    measure = "ROC-AUC" if _is_yes_or_no(forecast) else "Mean absolute error"
    header = ["From", "Entities", *_RIVALS.values(), "Expected", "Happened"]
    title = f"{measure} at past dates, with only what was known then"
    return [Table("back-test", title, header, rows)] if rows else []


def top(
    forecast: dict[str, Any], keys: list[str], values: list[float], reasons: list[str]
) -> Table:
    header = [forecast["key"], "Chance of a yes" if _is_yes_or_no(forecast) else "Expected"]
    rows = [[key, _level(forecast, value)] for key, value in zip(keys, values, strict=True)]
    if reasons:
        header.append("Why")
        rows = [[*row, why] for row, why in zip(rows, reasons, strict=True)]
    return Table("top", "The top of the list", header, rows)
