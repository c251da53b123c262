"""Shows how far a model's labels can be trusted."""

from collections.abc import Sequence
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.report import findings, forecast
from cp_benchmark.report.blocks import Table
from cp_benchmark.runs.forecasts import Forecasted
from cp_benchmark.runs.prediction import Prediction

_LISTED = 10


def likeliest(prediction: Prediction) -> list[Table]:
    if isinstance(prediction, Forecasted):
        rows = prediction.order[:_LISTED]
        keys = prediction.names_of([[place] for place in range(len(rows))]).values()
        found = prediction.to_json()["forecast"]
        return [forecast.top(found, list(keys), prediction.expected[rows].tolist(), [])]
    return _of_labels(prediction)


def _of_labels(prediction: Prediction) -> list[Table]:
    if (positive := prediction.positive) is None:
        return []
    target = prediction.task
    keys = dict(target.keys)
    if target.options.tables and len(keys) > 1:  # a database's key is there by its own name too
        keys.pop("id", None)
    rows = [
        [
            *(str(ids[k]) for ids in keys.values()),
            f"{prediction.probabilities[k, positive]:.0%}",
        ]
        for k in prediction.likeliest(_LISTED)
    ]
    header = [*(name.title() if name == "id" else name for name in keys), "Probability"]
    title = f"The likeliest to be {target.classes[positive]!r}"
    return [Table("likeliest", title, header, rows)] if rows else []


def show(found: dict[str, Any], first: Sequence[Table] = ()) -> None:
    if "forecast" in found:
        tables = [*first, *forecast.back_test(found["forecast"])]
    else:
        tables = [*findings.sources(found), *first, *findings.by_class(found, "classes", "labels")]
        tables += findings.shares(found)
    for table in tables:
        display.table(table.title, table.header, table.rows)
    for line in findings.verdict(found):
        display.say(line)
    display.show_marks(found)
