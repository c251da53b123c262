"""The words of a forecast's question, and what they mean."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cp_benchmark.data.readers.options import Condition
from cp_benchmark.data.readers.table import tidy
from cp_plugins.errors import ConfigError

YES, NO = "yes", "no"
_WHAT = re.compile(r"(?i)(count|sum|mean|min|max)\s*\((.+)\)\s*(?:(>=|<=|!=|==?|<|>)\s*(\S+))?")
_SPAN = re.compile(r"(?i)(\d+\.?\d*)\s*(?:(h|d|w|mo|y)[a-z]*)?")
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "mo": 30, "y": 365}
_SIGNS = {
    "=": (operator.eq, "exactly"),
    "!=": (operator.ne, "other than"),
    "<": (operator.lt, "under"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "over"),
    ">=": (operator.ge, "at least"),
}
_TITLES = {"sum": "total", "mean": "mean", "min": "least", "max": "greatest"}


def days_in(span: str | float, flag: str) -> float:
    found = _SPAN.fullmatch(str(span).strip())
    if not found or not float(found[1]):
        raise ConfigError(f"{flag} needs a span such as 12h, 90d, 4w, 6mo or 1y, not {span!r}")
    return float(found[1]) * _DAYS[(found[2] or "d").lower()]


def span_in_words(days: float) -> str:
    return f"{days:.4g} days" if days >= 1 else f"{24 * days:.3g} hours"


class What(NamedTuple):
    function: str
    subject: str
    """TABLE for a count, and otherwise TABLE.COLUMN. As it was typed."""
    sign: str | None
    threshold: float

    @classmethod
    def parse(cls, text: str) -> "What":
        found = _WHAT.fullmatch(str(text).strip())
        try:
            threshold = float(found[4] or 0) if found else np.nan
        except ValueError:
            threshold = np.nan
        if not found or np.isnan(threshold):
            raise ConfigError(
                "--what is count(TABLE), or sum, mean, min or max of (TABLE.COLUMN), perhaps with "
                f"a comparison such as > 0, and not {text!r}. In a shell, put it in quotes"
            )
        sign = found[3] and found[3].replace("==", "=")
        return cls(found[1].lower(), found[2].strip(), sign, threshold)

    @property
    def quantity(self) -> str:
        if self.function == "count":
            return f"number of {self.subject}"
        table, _, column = self.subject.rpartition(".")
        return f"{_TITLES[self.function]} {column}" + (f" of {table}" if table else "")

    def answers(self, values: np.ndarray) -> np.ndarray:
        """The values themselves or, with a comparison, 1 for yes and 0 for no. NaN stays."""
        if self.sign is None:
            return values
        return np.where(np.isnan(values), np.nan, _SIGNS[self.sign][0](values, self.threshold))


@dataclass(frozen=True)
class Forecast:
    """Its fields are what ``forecast`` documents, and what a model stores."""

    each: str
    what: str
    horizon: str | float
    where: Sequence[str] = ()
    active: str | float | None = None
    since: float | None = None
    """In a fitted model, the moment of its own forecast. It is never asked about an earlier one
    unless that is named."""

    def __post_init__(self) -> None:
        _ = self.outcome, self.days, self.active_days, self.conditions  # each raises its own error

    @cached_property
    def outcome(self) -> What:
        return What.parse(self.what)

    @property
    def days(self) -> float:
        return days_in(self.horizon, "--horizon")

    @property
    def active_days(self) -> float | None:
        return None if self.active is None else days_in(self.active, "--active")

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.parse(text, "--where") for text in self.where]

    @property
    def tables(self) -> set[str]:
        """Those that it may name."""
        named = [tidy(self.each), tidy(self.outcome.subject)]
        return {*named, *(name.rpartition(".")[0] for name in named)}

    def in_words(self, start: str) -> str:
        what, entity = self.outcome, self.each.rpartition(".")[2]
        counted = f" with {' and '.join(self.where)}" if self.where else ""
        window = f"in the {span_in_words(self.days)} from {start}"
        whose = f"each {entity}" if "." in self.each else f"each of {entity}"
        if active := self.active_days:
            whose += f" that was active in the {span_in_words(active)} before"
        if what.sign is None:
            return f"For {whose}: what will be its {what.quantity}{counted} {window}?"
        if (what.function, what.sign, what.threshold) in (("count", ">", 0), ("count", ">=", 1)):
            return f"For {whose}: will it have any {what.subject}{counted} {window}?"
        bound = f"{_SIGNS[what.sign][1]} {what.threshold:g}"
        return f"For {whose}: will its {what.quantity}{counted} be {bound} {window}?"
