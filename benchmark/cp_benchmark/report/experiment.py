"""An experiment's stored runs, arranged by configuration and task."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from cp_benchmark.runs.scoring import summarise
from cp_benchmark.suites.plan import ORACLE_MARK
from cp_benchmark.suites.store import Store
from cp_benchmark.suites.tasks import TargetText
from cp_plugins.registry.files import file_hash

PUBLISHED = json.loads((files(__package__) / "published.json").read_bytes())
TITLES = {
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "Average precision",
    "mae": "MAE",
    "rmse": "RMSE",
    "estimated_mae": "Estimated MAE",
    "coverage": "Covered by 90% intervals",
    "calibrated_coverage": "Covered, once calibrated",
}
ERRORS = ("mae", "rmse")
"""The metrics for which less is better."""
OF_NUMBERS = (*ERRORS, "estimated_mae", "coverage", "calibrated_coverage")
STALE = " (STALE: its plugin has been edited)"
_RANKING = ("roc_auc", "average_precision", "auc", "ap")
_SHORT = {"acmv9": "A", "citationv1": "C", "dblpv7": "D", "twitch-de": "DE", "twitch-en": "EN"}
_SHORT |= {"airport-usa": "USA", "airport-europe": "Europe", "airport-brazil": "Brazil"}
_SHORT |= {"synthetic-heterophily-source": "heterophily", "synthetic-heterophily-target": "shifted"}
_FAMILY = re.compile(r"^(synthetic|facebook|webkb|twitch|airport)-|-table$")


def task_name(task: str, aliases: Mapping[str, Any] | None = None) -> str:
    """``aliases`` name whole tasks, or graphs."""
    names = _SHORT | dict(aliases or {})

    def short(name: str) -> str:
        stem = name if name in names else name.removesuffix("-shuffled")
        return f"{names.get(stem, _FAMILY.sub('', stem))}{name[len(stem) :]}"

    source, _, target = task.partition(":")
    if (text := TargetText.parse(target)).graph is None:
        parts = short(source), text.options["split"]
        return str(names.get(task, ", ".join(filter(None, parts))))
    sides = ("+".join(map(short, side.split("+"))) for side in (source, text.graph))
    return str(names.get(task, "→".join(sides)))


def score_of(record: Mapping[str, Any], metric: str) -> Any:
    further = record.get("metrics", {})
    return further[metric]["value"] if metric in further else record.get(metric)


def signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")


def spread(values: list[float]) -> str:
    mean, deviation = summarise(values)
    return f"{mean:.2f}" + (f" ± {deviation:.2f}" if len(values) > 1 else "")


@dataclass(frozen=True)
class Runs:
    """One cell's records, by seed. None stands for a run not yet made."""

    records: list[dict[str, Any] | None]

    @property
    def done(self) -> list[dict[str, Any]]:
        return [r for r in self.records if r and r["status"] == "done"]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [r for r in self.records if r and r["status"] == "failed"]

    def values(self, key: str) -> list[float]:
        return list(self.by_seed(key).values())

    def by_seed(self, key: str) -> dict[int, float]:
        return {r["seed"]: value for r in self.done if (value := score_of(r, key)) is not None}

    def collapsed(self, metric: str) -> int:
        """The number of runs that predicted one class, unless the metric is only of their order."""
        return (metric not in _RANKING) * sum(bool(record.get("collapsed")) for record in self.done)

    @property
    def stale(self) -> int:
        """The number of runs whose plugins' files are here, and have been edited since."""
        files = (record.get("plugin_files", {}).items() for record in self.done)
        return sum(
            any(Path(p).is_file() and file_hash(Path(p)) != then for p, then in own)
            for own in files
        )

    def describe(self, text: str | None, metric: str = "") -> str:
        """The text, with whatever is missing from the cell said beside it."""
        if not self.done:
            return "failed" if self.failed else "not run"
        text = text or "no labels"
        if self.collapsed(metric):
            text += f" (collapsed in {self.collapsed(metric)} of {len(self.done)})"
        if self.stale:
            text += STALE
        if len(self.done) < len(self.records):
            failures = f", {len(self.failed)} failed" if self.failed else ""
            text += f" ({len(self.done)} of {len(self.records)} seeds{failures})"
        return text


@dataclass
class Experiment:
    settings: dict[str, Any]
    cells: dict[tuple[str, str, Any], Runs] = field(default_factory=dict)
    """By label, task and swept value."""

    @property
    def name(self) -> str:
        return self.settings["name"]

    def axis(self, position: int) -> list[Any]:
        """The labels (0), tasks (1) or swept values (2), in the suite's order."""
        return list(dict.fromkeys(key[position] for key in self.cells))

    def runs(self, label: str, task: str, x: Any = None) -> Runs:
        return self.cells.get((label, task, x), Runs([]))

    @property
    def maths(self) -> bool:
        return self.settings.get("maths", False)

    def task_name(self, task: str) -> str:
        return task_name(task, self.settings.get("aliases"))

    def is_oracle(self, label: str) -> bool:
        cells = (runs for key, runs in self.cells.items() if key[0] == label)
        return label.endswith(ORACLE_MARK) or any(r["oracle"] for c in cells for r in c.done)

    def marked(self, label: str) -> str:
        return label.removesuffix(ORACLE_MARK) + ORACLE_MARK * self.is_oracle(label)

    def row_name(self, label: str, x: Any) -> str:
        swept = "" if x is None else f", {next(iter(self.settings['sweep']))} = {x}"
        return self.marked(label) + swept

    def title_of(self, metric: str) -> str:
        further = (r.get("metrics", {}) for runs in self.cells.values() for r in runs.done)
        return next(
            (m[metric]["title"] for m in further if metric in m), TITLES.get(metric, metric)
        )


def experiments(store: Store) -> list[Experiment]:
    """Suites that use the same experiment name add rows to one table."""
    found: dict[str, Experiment] = {}
    for plan in store.plans().values():
        for settings in plan["experiments"]:
            known = found.setdefault(settings["name"], Experiment(settings))
            pairs = [*known.settings.get("compare", []), *settings.get("compare", [])]
            metrics = dict.fromkeys(
                [*known.settings.get("metrics", ()), *settings.get("metrics", ())]
            )
            joined = {"compare": dict.fromkeys(map(tuple, pairs)), "metrics": metrics}
            known.settings = settings | known.settings | joined
        for name, label, task, x, keys in plan["cells"]:
            found[name].cells[label, task, x] = Runs([store.run(key) for key in keys])
    return list(found.values())
