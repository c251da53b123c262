"""Shows how far a model's labels can be trusted."""

from collections.abc import Sequence
from typing import Any

from cp_benchmark.cli import display
from cp_benchmark.report import findings
from cp_benchmark.report.blocks import Table


def show(found: dict[str, Any], first: Sequence[Table] = ()) -> None:
    for table in (
        *findings.sources(found),
        *first,
        *findings.by_class(found, "classes", "labels"),
        *findings.shares(found),
    ):
        display.table(table.title, table.header, table.rows)
    for line in findings.verdict(found):
        display.say(line)
    display.show_marks(found)
