"""For numbers: the estimate of the error, intervals, and what known labels correct."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cp_plugins.analysis.drift import FEWEST
from cp_plugins.analysis.known import KnownLabels
from cp_plugins.analysis.reference import Reference, Trained
from cp_plugins.analysis.sets import check_coverage
from cp_plugins.analysis.undermining import WIDENING, WITHHOLDING
from cp_plugins.candidates.evidence import propagated_numbers
from cp_plugins.ensemble.estimate import ALL, FEWEST_HELD
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain, Role
from cp_plugins.graph.labels import labelled, merged
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.methods.base import Method
from cp_plugins.nn.fitted import Fitted

COVERAGE = 0.9
_HELD = 2000  # rows whose errors are kept, which is plenty for a quantile
_LEVELS = 4  # ranges of the prediction, each with its own typical error
_PRIOR_ROWS = 30  # that the overall error is worth in each
_DEVIATIONS = 2  # of the sampling error
_SHIFT_ERROR = 0.28  # how much larger, as a share, the error on a target often is
_LUCK = 0.06  # and how much smaller
_FLATTERY = 6  # held-out labels' worth of error that the blend, which was fitted to them, hides
_WIDEST = 2.25  # times the held-out error, however far the predictions have moved
_DOUBTED = 5  # known labels, whose common residual is half believed
_STRENGTHS = (0.0, 0.5, 1.0)  # of the propagated residuals


class Intervals(np.ndarray):
    """A low and a high end for each row."""

    guaranteed = False
    """Whether target labels set the width. The guarantee needs them to be drawn at random."""
    note = ""
    """The same in words."""


@dataclass(frozen=True)
class HeldOutNumbers:
    """The first three have an entry for some held-out rows, on the standard scale."""

    predicted: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    median: float
    """Of all the source's labels, in their own units."""
    widening: float = 1.0
    """How much larger than the held-out errors those on the target are expected to be."""


def _widening(held: HeldOutNumbers, target: np.ndarray) -> float:
    """Predictions that have moved from the held-out ones, as under growth, may be as far off."""
    if len(target) < FEWEST or not len(held.truth):
        return 1.0
    moved = (target.mean() - np.average(held.predicted, weights=held.weights)) ** 2
    chance = target.var() / len(target) + held.predicted.var() / len(held.truth)
    error = np.abs(held.truth - held.predicted).mean() + 1e-9
    return float(min((1 + max(moved - _DEVIATIONS**2 * chance, 0) / error**2) ** 0.5, _WIDEST))


def _quantile(values: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """Conformal: it counts one more value, which is infinite."""
    order = np.argsort(values)
    needed = round(coverage * (weights.sum() + weights.mean()), 9)
    place = np.searchsorted(weights[order].cumsum(), needed)
    return float(values[order[place]]) if place < len(values) else math.inf


class NumberReference(Reference):
    state: HeldOutNumbers  # type: ignore[assignment]

    def __init__(self, model: Method, features: int, seed: int, head: Numbers) -> None:
        super().__init__(model, features, seed, exclusive=False)
        self.head = head

    def fit(self, trained: Trained, logits: Callable[[Graph, Role], np.ndarray]) -> None:
        labels, held = trained.labels, trained.folds.first.rows
        self.summarise(trained, self.head.coarse(labels))
        some = slice(None, None, 1 + len(held) // _HELD)
        self.state = HeldOutNumbers(
            predicted=trained.held_logits[some, 0].astype(float),
            truth=self.head.targets(labels[held][some]),
            weights=np.array(trained.folds.weights[held][some]),
            median=float(np.nanmedian(labels)),
        )
        target = logits(trained.graphs[-1], "target")[:, 0]
        target = target[~labelled(labels)] if trained.one_graph else target
        self.state = replace(self.state, widening=_widening(self.state, target))

    def typical_error(self, predicted: np.ndarray) -> np.ndarray:
        """For predictions of this size, on the standard scale."""
        held = self.state
        if not len(held.truth):
            return np.ones(len(predicted))
        errors = np.abs(held.truth - held.predicted) + 1e-9
        levels = np.array_split(np.argsort(held.predicted), min(_LEVELS, len(errors)))
        sizes = [
            (errors[k].sum() + _PRIOR_ROWS * errors.mean()) / (len(k) + _PRIOR_ROWS) for k in levels
        ]
        return np.interp(predicted, [held.predicted[k].mean() for k in levels], sizes)

    def intervals(self, values: np.ndarray, coverage: float, labels: Any = None) -> Intervals:
        """Any ``labels`` calibrate them in the place of the held-out ones."""
        check_coverage(coverage)
        predicted = self.head.standardised(values)
        then, truth, weights = self.state.predicted, self.state.truth, self.state.weights
        if labels is not None:
            then, truth = predicted[labelled(labels)], self.head.targets(labels[labelled(labels)])
            weights = np.ones(len(truth))
        width = math.inf
        if len(truth):
            width = _quantile(np.abs(truth - then) / self.typical_error(then), weights, coverage)
            width *= self.state.widening if labels is None else 1
        half = width * self.typical_error(predicted)
        ends = np.column_stack([predicted - half, predicted + half])
        found = (ends if math.isinf(width) else self.head.outputs(ends)).view(Intervals)
        found.guaranteed = labels is not None
        found.note = f"the intervals cover {coverage:.0%}" + (
            f" on average, guaranteed if the {len(truth):,} calibration labels were drawn at "
            "random from this graph"
            if found.guaranteed
            else " of the held-out labels. That is not guaranteed here: calibrate them on labels "
            "drawn at random from this graph"
        )
        if math.isinf(width):
            found.note += ". There are too few labels for that, so they have no ends"
        return found

    def estimate(
        self,
        model: Method,
        encoded: Graph,
        tamed: Graph,
        logits: np.ndarray,
        decided: np.ndarray,
        rows: Any = ALL,
    ) -> tuple[Any, None]:
        """The held-out errors, moved to predictions of the size that these rows have."""
        held, outputs = self.state, self.head.outputs
        if len(held.truth) < FEWEST_HELD or not len(values := logits[rows, 0]):
            return None, None
        predicted = self.head.standardised(values[:: 1 + len(values) // _HELD])
        scaled = (held.truth - held.predicted) / self.typical_error(held.predicted)
        shares = held.weights / held.weights.sum()
        draws = np.random.default_rng(0).choice(
            scaled, (_HELD // len(predicted) + 8, len(predicted)), p=shares
        )
        likely = outputs(predicted + draws * self.typical_error(predicted))
        error = float(np.abs(likely - outputs(predicted)).mean())
        noise = _DEVIATIONS * np.abs(scaled).std() / max(np.abs(scaled).mean(), 1e-9)
        noise = float(noise * (shares @ shares + 1 / len(values)) ** 0.5)
        return {
            "mae": error * held.widening,
            "low": error * held.widening**0.5 / (1 + noise + _LUCK),
            "high": error * held.widening * (1 + noise + _SHIFT_ERROR + _FLATTERY / len(scaled)),
            "constant_mae": float(np.abs(likely - held.median).mean()),
        }, None

    def doubts(self, labels: np.ndarray, accuracy: Any, shares: np.ndarray | None) -> list[str]:
        held = self.state
        if len(labels) < FEWEST or len(held.truth) < FEWEST:
            return []
        predicted = self.head.standardised(labels)
        outside = float(((predicted < held.truth.min()) | (predicted > held.truth.max())).mean())
        if outside < 1 / 2:
            return []
        text = (
            f"{outside:.0%} of the predictions are outside the range of the held-out labels. They "
            "rest on a trend going on, or on columns in the same units"
        )
        return [Finding(text, "extrapolated", share=outside)]

    def reported(
        self, accuracy: Any, shares: Any, names: Iterable[str], findings: Iterable[str]
    ) -> dict[str, Any]:
        estimate: dict[str, Any] = accuracy or dict.fromkeys(("mae", "low", "high", "constant_mae"))
        codes = dict.fromkeys(f.code for f in map(Finding.of, findings) if f.severity == "warning")
        causes = [code for code in codes if code in (*WITHHOLDING, *WIDENING, "extrapolated")]
        if not causes or accuracy is None:
            return estimate
        if {*causes} & {*WITHHOLDING}:
            return dict.fromkeys(estimate) | {"undermined_by": causes}
        high = max(2 * estimate["high"] - estimate["mae"], estimate["constant_mae"])
        return estimate | {"high": high, "undermined_by": causes}


@dataclass(frozen=True)
class Offset:
    offset: float
    strength: float


class Residuals(Fitted):
    """Known labels on a separate target move all rows alike, and their neighbours further."""

    state: Offset

    def fit(self, domain: Domain) -> None:
        """The domain's labels are residuals. Half of them choose the strength."""
        rows = domain.training_rows
        offset = float(np.median(domain.labels[rows])) * len(rows) / (len(rows) + _DOUBTED)
        left = replace(domain, labels=domain.labels - offset)
        near = propagated_numbers(left.hiding(rows[::2]))[rows[::2]]
        errors = [np.abs(left.labels[rows[::2]] - s * near).sum() for s in _STRENGTHS]
        self.state = Offset(offset, _STRENGTHS[np.argmin(errors)])

    def forward(self, domain: Domain) -> np.ndarray:
        state = self.state
        left = replace(domain, labels=domain.labels - state.offset)
        return state.offset + state.strength * propagated_numbers(left)


class KnownNumbers(KnownLabels):
    """It takes and gives numbers in their own units."""

    def __init__(self, head: Numbers) -> None:
        super().__init__()
        self.head = head
        self.residuals = Residuals()

    def residuals_of(self, graph: Graph, values: np.ndarray) -> Domain:
        known = Domain.of(graph, self.of(graph))
        return replace(
            known, labels=self.head.targets(known.labels) - self.head.standardised(values)
        )

    def forward(self, graph: Graph, logits: np.ndarray) -> np.ndarray:
        values = logits[:, 0]
        if self.residuals.fitted:
            added = self.residuals(self.residuals_of(graph, values))
            values = self.head.outputs(self.head.standardised(values) + added)
        known = self.of(graph)
        return merged(known, values)[:, None]
