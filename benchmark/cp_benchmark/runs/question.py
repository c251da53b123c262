"""What a user asks. The command line, Python and suites all build this one object."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cp_benchmark.data import text_model
from cp_benchmark.data.forecasts.wording import Forecast
from cp_benchmark.data.readers import ReadOptions, folder, workbooks
from cp_benchmark.data.tables.sources import is_database
from cp_benchmark.data.task import Task, load_task
from cp_benchmark.runs.effort import NORMAL, with_effort
from cp_benchmark.runs.suiting import adjust_to_task
from cp_plugins.errors import ConfigError
from cp_plugins.registry import Registry
from cp_plugins.registry.builtin import DEFAULT_HEAD, NUMBER_HEADS
from cp_plugins.registry.config import Config, Recipe
from cp_plugins.registry.items import HEADS


def head_for(head: str, label_type: str | None) -> str:
    """The head with the same rows as this one, and labels of that type."""
    if label_type in (None, "auto"):
        return head
    # A plugin's head has classes, and so has the first of a unit's, until a type is named.
    unit = next((own for own in HEADS.values() if head in own.values()), {"class": head})
    wanted = unit.get(str(label_type))
    if wanted is None or head not in (wanted, unit["class"]):
        raise ConfigError(f"the head {head} does not take --label-type {label_type}")
    return wanted


def forecast_options(
    each: str, what: str, horizon: Any, where: str | Sequence[str], active: Any
) -> dict[str, Any]:
    """The options that make a ``Question`` one about the future."""
    conditions = [where] if isinstance(where, str) else list(where or ())
    forecast = Forecast(each, what, horizon, conditions, active)
    label_type = "number" if forecast.outcome.sign is None else "class"
    return {"forecast": asdict(forecast), "label_type": label_type}


def _lone_edge_table(graph: Any) -> Any:
    if isinstance(graph, pd.DataFrame):
        return graph
    if not isinstance(graph, str | os.PathLike):
        return None
    path = Path(graph).expanduser()
    if path.is_dir():
        return None if folder.find(path, "nodes") else folder.find(path, "edges")
    if workbooks.is_workbook(path):
        nodes, edges = folder.sheets_of(path)
        return None if nodes else edges
    return path if path.is_file() and path.suffix.lower() in folder.TABLES else None


def _refuse_ignored(recipe: Recipe, parameters: Collection[str], sets: bool) -> None:
    """What the user asked for, and this head would ignore."""
    head = recipe.head
    if sets and "sets" not in head.kind.offered:
        raise ConfigError(f"the head {head.name} has no prediction sets")
    keys = {recipe.key(name) for name in parameters}
    if "shares" in keys and not head.kind.exclusive:
        raise ConfigError(f"the head {head.name} takes no shares")
    if ignored := [key for key in recipe.ignored if key in keys and key in head.unused]:
        raise ConfigError(f"{', '.join(ignored)}: no effect under the head {head.name}")


@dataclass(frozen=True)
class Question:
    source: Any
    """A graph or a database in any form that ``load`` takes, or a list of them."""
    target: Any = None
    """Without it, the target is the source's unlabelled rows, or those of the split."""
    options: ReadOptions = field(default_factory=ReadOptions)
    head: str | None = None
    """What is labelled. Unless it is named: nodes, or edges if those come alone."""
    label_type: str | None = None
    infers_type: bool = True
    """Whether labels that look like numbers are taken so, if no type is named."""
    known: Any = None
    calibration: Any = None
    device: str | None = None
    """For a text model."""

    def _head(self) -> str:
        alone = (
            not (self.head or self.known is not None or self.options.forecast)
            and _lone_edge_table(self.source) is not None
            and not is_database(self.source, self.options)
        )
        return head_for("edge" if alone else self.head or DEFAULT_HEAD, self.label_type)

    def _options(self, registry: Registry) -> ReadOptions:
        head = registry.get("head", self._head())
        label_type = self.label_type or ("auto" if self.infers_type else "class")
        if head.numeric:
            label_type = "number"
        elif head.name not in NUMBER_HEADS:
            label_type = "class"
        return replace(self.options, items=head.items, label_type=label_type)

    def task(self, registry: Registry) -> Task:
        labels = {"known": self.known, "calibration": self.calibration}
        with text_model.on(self.device):
            task = load_task(self.source, self.target, self._options(registry), registry, **labels)
        if self.head is None and self._head().startswith("edge"):
            note = "there is no table of nodes, so the edges are labelled, as with --head edge"
            task.notes.insert(0, note)
        return task

    def posed(
        self,
        configure: Callable[[str], Config],
        registry: Registry,
        stated: Collection[str] = (),
        sets: bool = False,
        effort: str = NORMAL,
    ) -> tuple[Task, Config]:
        """Check every choice, and only then read the data.

        Args:
            configure: Gives the config under a head, which may turn out to be one for numbers.
            registry: Has any plugins.
            stated: The parameters that the user set.
            sets: Whether prediction sets were asked for.
            effort: For ``auto``.
        """

        if self.options.forecast and (self.options.as_of or self.options.label_column):
            raise ConfigError("a forecast makes its own labels, at the date that --at names")

        def checked(head: str) -> Config:
            config = configure(head)
            apart = self.target is not None or not registry.get("head", head).kind.on_one_graph
            _refuse_ignored(Recipe(config, registry, one_graph=not apart), stated, sets)
            return config

        head = self._head()
        try:
            checked(head)
        except ConfigError as error:
            if self._options(registry).label_type != "auto":
                raise
            try:
                checked(head_for(head, "number"))
            except ConfigError:
                raise error from None
        task = self.task(registry)
        config = checked(head_for(head, "number") if task.options.numeric else head)
        return task, adjust_to_task(with_effort(config, effort, task, registry), task, registry)
