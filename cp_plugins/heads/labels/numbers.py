"""The label type number. Models work on a standard scale, which tames heavy tails."""

from collections.abc import Mapping, Sequence
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from cp_plugins.errors import InputError
from cp_plugins.graph import Graph, inputs, pyg
from cp_plugins.graph.labels import labelled
from cp_plugins.heads.labels.base import LabelType

VALUE = "value"
"""What the one output is called, in the place of a class."""
_THIRDS = (1 / 3, 2 / 3)
_HEAVY = 10  # a large value over a typical one; 3.4 if normal, and 5.6 if exponential
_QUADRATIC = 0.5  # deviations, beyond which the loss grows as the absolute error does
_WILD = 10
_WILD_SHARE = 0.02  # of the labels at each end; more are a part of the data
_FEWEST_FOR_WILD = 20
_UNBOUNDED = 1e300  # since JSON has no infinity
_HOPELESS = 4  # deviations; such an error counts as wholly wrong
_FURTHEST = 2  # lengths of the source's range beyond its ends, on a logarithmic scale


def errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """In the label's own units. R² is None where all labels are the same."""
    squared = float(np.mean((truth - predicted) ** 2))
    return {
        "mae": float(np.abs(truth - predicted).mean()),
        "rmse": squared**0.5,
        "r2": 1 - squared / float(truth.var()) if np.ptp(truth) else None,
    }


def _logarithm(values: np.ndarray) -> list[float] | None:
    """The origin and the unit of asinh, if the values have a heavy tail."""
    origin = 0.0 if values.min() >= 0 else float(np.median(values))
    sizes = np.abs(values[values != origin] - origin)
    if np.quantile(sizes, 0.99) < _HEAVY * np.median(sizes):
        return None
    if values.min() > 0:  # then it is a logarithm throughout
        return [origin, float(values.min()) / _HEAVY]
    if values.min() == 0:  # as counts are, whose error lies in the large ones
        return [origin, float(values.mean())]
    return [origin, float(np.median(sizes))]


def tame_range(values: np.ndarray) -> list[float]:
    """Bounds that only a wild value, such as a slip of the hand, lies beyond.

    A heavy tail thins out by degrees. A wild value is further from the next than ten times the
    whole range below that.
    """
    ordered = np.sort(values)
    few = max(int(_WILD_SHARE * len(ordered)), 1)
    if len(ordered) < _FEWEST_FOR_WILD or not (span := ordered[-few - 1] - ordered[few]):
        return [-_UNBOUNDED, _UNBOUNDED]
    bounds = []
    for sign, tail in ((-1, -ordered[few::-1]), (1, ordered[-few - 1 :])):
        wild = np.flatnonzero(np.diff(tail) > _WILD * (tail[:-1] - tail[0] + span))
        bounds.append(sign * (float(tail[wild[0]]) if len(wild) else _UNBOUNDED))
    return bounds


class Numbers(LabelType):
    reported: Sequence[str] = ("mae", "rmse", "r2")

    def parse_labels(self, data: Any, rows: int, role: str) -> tuple[np.ndarray, np.ndarray]:
        """NaN and None mean unlabelled. A negative number is a label like any other."""
        if (y := getattr(pyg.homogeneous(data), "y", None)) is None:
            raise InputError(f"{role} has no labels (y)")
        y = inputs.on_host(y)
        if y.shape not in ((rows,), (rows, 1)):
            raise InputError(f"{role}: y must have one number for each of {rows} rows: {y.shape}")
        if y.dtype.kind not in "biuf" and not all(isinstance(v, Real | None) for v in y.flat):
            raise InputError(f"{role}: y must hold numbers, not text")
        if np.isinf(y := y.ravel().astype(float)).any():
            raise InputError(f"{role}: the label of row {np.isinf(y).argmax()} is infinite")
        return np.array([VALUE]), y

    def parse_known(
        self, given: Mapping[int, Any], rows: int, classes: np.ndarray, role: str
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.parse_labels(SimpleNamespace(y=inputs.by_row(given, rows, role)), rows, role)

    def translate(self, labels: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return labels

    def named(self, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return labels

    def fit(self, graph: Graph, labels: np.ndarray, node_labels: np.ndarray | None) -> None:
        values = labels[labelled(labels)]
        if not np.ptp(values):
            raise InputError(f"every label of the source is {values[0]:g}: they must differ")
        self.state["bounds"] = tame_range(values)
        values = values.clip(*self.state["bounds"])
        self.state |= {"log": _logarithm(values), "centre": 0.0, "scale": 1.0}
        bent = self.standardised(values)
        self.state |= {"centre": float(bent.mean()), "scale": float(bent.std())}
        self.state["cuts"] = np.quantile(values, _THIRDS, method="lower").tolist()
        self.state["span"] = float(np.ptp(bent) / bent.std())
        self.state["least"] = 0.0 if values.min() >= 0 else None

    def standardised(self, values: Any) -> Any:
        """Of an array or a tensor."""
        if logarithm := self.state["log"]:
            asinh = torch.asinh if isinstance(values, Tensor) else np.arcsinh
            values = asinh((values - logarithm[0]) / logarithm[1])
        return (values - self.state["centre"]) / self.state["scale"]

    def _tamed(self, labels: Any) -> Any:
        """Standardised, with any wild label held at the edge of the others."""
        low, high = self.state.get("bounds", (-np.inf, np.inf))
        return self.standardised(labels.clip(low, high))

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        """The reverse of ``standardised``. If the source has nothing below 0, neither has this."""
        state = self.state
        values = logits.astype(float)
        if logarithm := state["log"]:
            reach = (1 + _FURTHEST) * state["span"]
            bent = values.clip(-reach, reach) * state["scale"] + state["centre"]
            values = logarithm[0] + logarithm[1] * np.sinh(bent)
        else:
            values = values * state["scale"] + state["centre"]
        return values if state["least"] is None else values.clip(state["least"])

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self._tamed(labels))

    def coarse(self, labels: Any) -> Any:
        """The lowest third, the middle one, or the highest."""
        low, high = self.state["cuts"]
        return (1 + 1 * (labels > low) + 1 * (labels > high)) * labelled(labels) - 1

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return self.coarse(labels)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        rows = labelled(labels)
        wanted = self._tamed(labels).nan_to_num().to(logits.dtype)
        each = smooth_l1_loss(logits[:, 0], wanted, reduction="none", beta=_QUADRATIC)
        return (each * rows).sum() / rows.sum().clamp(min=1)

    def probabilities(self, logits: Tensor) -> Tensor:
        """There are none: the one column passes as it is."""
        return logits

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, 0]

    def labels_from(self, logits: np.ndarray) -> np.ndarray:
        return self.decode(self.outputs(logits))

    def correct(self, logits: Tensor, labels: Tensor) -> Tensor:
        error = (logits[:, 0] - self.standardised(labels).nan_to_num()).abs()
        return (1 - error / _HOPELESS).clamp(min=0).float()

    def majority(self, labels: np.ndarray) -> np.ndarray:
        return np.full_like(labels, np.nanmedian(labels))

    def metrics(self, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        return errors(truth, probabilities[:, 0])

    def validation_scores(self, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
        return errors(truth, predicted)
