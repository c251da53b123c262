"""A fitted model applied to a target. The command line, Python and the report all show this."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cp_benchmark.data.known import unscored
from cp_benchmark.data.task import Task
from cp_benchmark.runs import checks, metadata, ranking, scoring
from cp_benchmark.runs.predictions import prediction_columns, suggestions
from cp_plugins.adapter import GraphAdapter
from cp_plugins.analysis.sets import Sets
from cp_plugins.findings import Finding

_AS_GIVEN = "Each row is predicted from its graph as that is given, and sees all of it."


def describe_sets(sets: Sets | None, calibration: Collection[int]) -> dict[str, Any]:
    if sets is None:
        return {}
    size = float(np.asarray(sets).sum(1).mean())
    return {
        "sets": {
            "guaranteed": sets.guaranteed,
            "note": sets.note,
            "mean_size": size,
            "calibration_labels": len(calibration),
        }
    }


def findings_json(warnings: list[str], notes: list[str]) -> dict[str, Any]:
    """Each as a text, and all with their codes."""
    findings = [*map(Finding.of, warnings), *(Finding.of(note, "note") for note in notes)]
    return {"warnings": warnings, "notes": notes, "findings": [f.to_json() for f in findings]}


@dataclass(frozen=True)
class Prediction:
    model: GraphAdapter
    task: Task
    probabilities: np.ndarray
    """A row for each of the target's, and a column for each of its ``classes``."""
    sets: Sets | None = None

    @cached_property
    def assessment(self) -> dict[str, Any]:
        return checks.assess(self.model, self.task.target, self.task.drift, self.task.in_play)

    @cached_property
    def known(self) -> np.ndarray:
        """The rows whose labels were handed over, or trained on in the source."""
        return metadata.known_rows(self.model, self.task.target)

    @cached_property
    def importance(self) -> dict[str, float]:
        """Of a table's most telling columns, from 0 to 1."""
        graph = self.task.target
        named = graph.column_names is not None and self.model.main_parent.reference()
        return self.model.importance(graph) if named else {}

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The rows that were to be labelled."""
        return np.setdiff1d(np.flatnonzero(self.task.in_play), self.known)

    @cached_property
    def positive(self) -> int | None:
        """The position of the class that is sought, if any is."""
        options = self.task.options
        if not self.model.recipe().head.kind.takes_classes:
            return None
        shares = metadata.source_shares(self.model)
        return ranking.sought(self.task.classes, shares, options.positive, options.budget)

    @property
    def budget(self) -> int:
        """Unless one is given, as many rows as would have that class at the source's rate."""
        assert self.positive is not None
        rate = metadata.source_shares(self.model).get(self.task.classes[self.positive], 0)
        count = len(self.open_rows)
        return min(int(self.task.options.budget or max(round(rate * count), 1)), count)

    def likeliest(self, count: int) -> np.ndarray:
        """The open rows that are likeliest to have the class that is sought."""
        if self.positive is None:
            return np.zeros(0, int)
        return ranking.likeliest(self.probabilities[:, self.positive], self.open_rows, count)

    def ranked(self) -> dict[str, Any]:
        """What a result gains where a class is sought."""
        if (positive := self.positive) is None or not len(self.open_rows):
            return {}
        share = self.budget / len(self.open_rows)
        truth = unscored(self.task.truth, self.known)
        own = ranking.of_target(truth, self.probabilities, positive, share)
        held = None
        if reference := self.model.reference():
            held = ranking.of_target(reference.state.labels, reference.state.held, positive, share)
        found = {"positive": self.task.classes[positive], "budget": self.budget}
        scores = {key: own[key] for key in ("average_precision", "roc_auc")} if own else {}
        return scores | {"ranking": found | {"target": own, "held_out": held}}

    @property
    def labels(self) -> np.ndarray:
        """Each row's class by name or, with several labels, a 0 or 1 for each class."""
        chosen = self.model.head_.decode(self.probabilities)
        return chosen if chosen.ndim > 1 else np.array(self.task.classes, object)[chosen]

    @property
    def estimate(self) -> dict[str, Any]:
        return self.assessment["estimate"]

    @property
    def findings(self) -> list[Finding]:
        """The warnings, and then the notes."""
        notes = (Finding.of(note, "note") for note in self.task.notes)
        return [*self.assessment["warnings"], *notes, *self.assessment["notes"]]

    def names_of(self, entries: Sequence[Sequence[Any]]) -> dict[int, str]:
        """For a report, the keys of the rows that these entries start with."""
        mark = " " if self.task.target.pairs is None else " -> "
        keys = [self.task.keys["id"]] if "id" in self.task.keys else self.task.keys.values()
        return {row: mark.join(str(ids[row]) for ids in keys) for row, *_ in entries}

    def table(self) -> dict[str, Any]:
        """The columns of ``predictions.csv``."""
        if self.task.whole:
            return suggestions(self.model, *self.task.whole)
        columns = prediction_columns(
            self.task.keys,
            self.probabilities,
            self.task.classes,
            oracle=self.model.oracle_,
            known=self.known.tolist(),
            sets=self.sets,
            head=self.model.head_,
        )
        if self.positive is not None and (
            self.task.options.positive is not None or self.task.options.budget
        ):
            order = self.likeliest(len(self.open_rows))
            columns["rank"] = np.full(len(self.probabilities), None)
            columns["rank"][order] = range(1, len(order) + 1)
        return columns

    def _described(self) -> dict[str, Any]:
        model = self.model
        return {
            "nodes": len(self.task.target_ids),
            **({} if self.task.whole else {"rows": len(self.probabilities)}),
            "items": "rows" if self.task.options.tables else model.head_.noun,
            **({"one_graph": True, "predicted": len(self.open_rows)} if model.one_graph_ else {}),
            "oracle": model.oracle_,
            "several_labels": not model.recipe().head.kind.takes_one,
            "known": len(self.known),
            "moment": self.task.schema.get("moment", _AS_GIVEN),
            "left_out": self.task.schema.get("left_out", {}),
        }

    def to_json(self) -> dict[str, Any]:
        """What ``predict --json`` prints, and ``result.json`` has too."""
        model, target = self.model, self.task
        truth = unscored(target.truth, self.known)
        return {
            **self._described(),
            **scoring.by_class(
                truth, self.probabilities, model.head_.decode(self.probabilities), target.classes
            ),
            **scoring.metrics(model.head_, truth, self.probabilities),
            **self.ranked(),
            "estimate": self.estimate,
            "source_shares": metadata.source_shares(model),
            **describe_sets(self.sets, target.calibration),
            **findings_json(self.assessment["warnings"], target.notes + self.assessment["notes"]),
        }
