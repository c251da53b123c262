"""Compares fresh runs of the suite ``scoreboard`` with the scores that are stored beside it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from cp_benchmark.suites.plan import Cell
from cp_plugins import storage

NAME = "scoreboard"
FILE = Path(__file__).with_suffix(".json")

_DEVIATIONS = 3  # standard errors of the difference between two means over seeds
_LEAST = 0.01  # of the score, since a few seeds can agree by chance


@dataclass(frozen=True)
class Entry:
    """One configuration's scores on one task, by seed."""

    kind: str
    label: str
    task: str
    measure: str
    scores: list[float]

    @property
    def name(self) -> tuple[str, str, str, str]:
        return self.kind, self.label, self.task, self.measure


@dataclass(frozen=True)
class Comparison:
    """A mean over seeds, beside the stored one."""

    name: tuple[str, str, str, str]
    now: float
    stored: float
    tolerance: float

    @property
    def gain(self) -> float:
        if self.name[-1] == "mae":
            return self.stored - self.now
        return self.now - self.stored

    @property
    def fell(self) -> bool:
        return self.gain < -self.tolerance


def _score(record: Mapping[str, Any]) -> tuple[str, float]:
    if "mae" in record:
        return "mae", record["mae"]
    if "auc" in record.get("metrics", ()):
        return "auc", record["metrics"]["auc"]["value"]
    return "macro_f1", record["macro_f1"]


def entries(cells: Iterable[Cell], records: Mapping[str, Mapping[str, Any]]) -> list[Entry]:
    """Of the cells that have records, by the runs' keys, and no failure among them."""
    found = []
    for cell in cells:
        own = [records[key] for key in cell.runs if key in records]
        if own and all(record["status"] == "done" for record in own):
            measures, scores = zip(*map(_score, own), strict=True)
            rounded = [round(score, 4) for score in scores]
            found.append(Entry(cell.experiment, cell.label, cell.task, measures[0], rounded))
    return found


def stored_entries() -> list[Entry]:
    content = storage.read_json(FILE)
    storage.check_stamp(content, NAME, FILE)
    return [Entry(**entry) for entry in content["entries"]]


def write(path: Path, found: Sequence[Entry], environment: Mapping[str, Any]) -> None:
    content = {**storage.stamp(NAME), **environment, "entries": list(map(vars, found))}
    text = storage.json_text(content, indent=None)
    storage.write_text(path, text.replace('{"kind"', '\n{"kind"') + "\n")  # an entry to a line


def _compared(now: Entry, stored: Entry) -> Comparison:
    """A change of code may act as new seeds do, so both means have their noise."""
    seeds = min(len(now.scores), len(stored.scores))
    before = mean(stored.scores[:seeds])
    noise = stdev(stored.scores) * math.sqrt(2 / seeds)
    tolerance = max(_DEVIATIONS * noise, _LEAST * abs(before))
    return Comparison(now.name, mean(now.scores[:seeds]), before, tolerance)


def _over_tasks(rows: Sequence[Comparison]) -> Comparison:
    """The tasks' noise averages out, so a small fall on all of them shows here."""
    kind, label, _, measure = rows[0].name
    return Comparison(
        name=(kind, label, "mean", measure),
        now=mean(row.now for row in rows),
        stored=mean(row.stored for row in rows),
        tolerance=math.hypot(*(row.tolerance for row in rows)) / len(rows),
    )


def compare(found: Iterable[Entry], stored: Iterable[Entry]) -> list[Comparison]:
    """A row for each entry that is in both, and for each configuration's mean over its tasks."""
    before = {entry.name: entry for entry in stored}
    groups = defaultdict(list)
    for entry in found:
        if entry.name in before:
            row = _compared(entry, before[entry.name])
            groups[entry.kind, entry.label, entry.measure].append(row)
    rows = []
    for (_, _, measure), group in groups.items():
        rows += group
        if len(group) > 1 and measure != "mae":  # errors are in each task's own unit
            rows.append(_over_tasks(group))
    return rows
