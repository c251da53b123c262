"""An experiment's stored runs, arranged by configuration and task."""

import json
import re
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from cp_benchmark.runs.scoring import summarise
from cp_benchmark.suites.store import Store

PUBLISHED = json.loads((files(__package__) / "published.json").read_bytes())
_SHORT = {"acmv9": "A", "citationv1": "C", "dblpv7": "D", "twitch-de": "DE", "twitch-en": "EN"}
_SHORT |= {"airport-usa": "USA", "airport-europe": "Europe", "airport-brazil": "Brazil"}
_SHORT |= {"synthetic-heterophily-source": "heterophily", "synthetic-heterophily-target": "shifted"}
_FAMILY = re.compile(r"^(synthetic|facebook|webkb|twitch|airport)-|-table$")


def task_name(task: str) -> str:
    def short(name: str) -> str:
        stem = name.removesuffix("-shuffled")
        return _SHORT.get(stem, _FAMILY.sub("", stem)) + name[len(stem) :]

    return "→".join("+".join(map(short, side.split("+"))) for side in task.split(":"))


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
        return [r[key] for r in self.done if r.get(key) is not None]

    def describe(self, text: str | None) -> str:
        """The text, with whatever is missing from the cell said beside it."""
        if not self.done:
            return "failed" if self.failed else "not run"
        text = text or "no labels"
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

    def marked(self, label: str) -> str:
        cells = (runs for key, runs in self.cells.items() if key[0] == label)
        oracle = any(record["oracle"] for runs in cells for record in runs.done)
        return f"{label} (ORACLE)" if oracle else label


def experiments(store: Store) -> list[Experiment]:
    """Suites that use the same experiment name add rows to one table."""
    found: dict[str, Experiment] = {}
    for plan in store.plans().values():
        for settings in plan["experiments"]:
            known = found.setdefault(settings["name"], Experiment(settings))
            pairs = [*known.settings.get("compare", []), *settings.get("compare", [])]
            known.settings = (
                settings | known.settings | {"compare": dict.fromkeys(map(tuple, pairs))}
            )
        for name, label, task, x, keys in plan["cells"]:
            found[name].cells[label, task, x] = Runs([store.run(key) for key in keys])
    return list(found.values())
