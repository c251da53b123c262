"""Estimates a graph's class shares from the scores of models that were not aligned.

Under a pure change of class balance, the graph's scores are a mixture of the source classes'.
But a shift of the features moves the scores too, and the usual EM estimate takes that for a change
of balance. So each model's scores may also be moved, shrunk and spread, at a price. The shares
count only as far as they explain the scores better than that does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits
from torch import Tensor

from cp_plugins.graph.labels import share_gap
from cp_plugins.graph.large import some

_SOURCE_ROWS = 300  # the fit compares every pair of these and the next, so both are few
_TARGET_ROWS = 400
_WORTH = 50  # the model is rough, so no number of nodes counts as more than this many
_MOVE = 0.5  # the prior's deviation of a move of the scores, in class spreads
_STRETCH = 0.25  # and of the logarithm of a factor that shrinks or spreads them
_PRIOR_NODES = 3  # rows that the source's shares are worth
_TAILS = 5  # degrees of freedom of the kernels, so that an outlier decides nothing
_NARROWEST = 0.4  # the kernels' width for two classes, in class spreads; more need wider ones
_WIDENING = 0.4  # the power of the dimension by which it grows
_WIDEST = 0.9
_CONVINCING = 3.0  # log odds against a large change of the shares
_DRIFT = 0.05  # the size of a usual change
_LEAST_FIRM = 0.5


@dataclass(frozen=True)
class ShareEstimate:
    shares: np.ndarray
    changed: float
    """From 0 to 1: how sure it is that the shares differ widely from the source's."""
    distortion: float
    """How far the scores have moved, shrunk and spread, which a change of shares cannot cause."""
    firmness: float = 1.0
    """Falls to a half where the shares have clearly changed, but it is unclear by how much."""


def _host(array: Any) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device="cpu")


def _spaced(scores: np.ndarray, count: int) -> np.ndarray:
    """Rows evenly spaced by best class and its score, which errs less than a random draw."""
    best = scores.argmax(1)
    order = np.lexsort((scores[np.arange(len(best)), best], best))
    count = min(count, len(scores))
    return order[((np.arange(count) + 0.5) * len(scores) / max(count, 1)).astype(int)]


class _View:
    """One model's scores, in units of their spread within a class."""

    def __init__(
        self, held: np.ndarray, labels: np.ndarray, scores: np.ndarray, prior: np.ndarray
    ) -> None:
        members = np.eye(len(prior))[labels]
        means = members.T @ held / np.maximum(members.sum(0), 1)[:, None]
        spread = held - means[labels]
        sizes, axes = np.linalg.eigh(spread.T @ spread / len(held) + 1e-3 * np.eye(len(prior)))
        # Scores that sum to 0 have one direction too many.
        axes = (axes / np.sqrt(sizes))[:, np.argsort(np.abs(axes.sum(0)))[:-1]]
        each = max(_SOURCE_ROWS // len(prior), 3)
        rows = np.concatenate([r[_spaced(held[r], each)] for r in map(np.flatnonzero, members.T)])
        self.size = axes.shape[1]
        self.width = min(_NARROWEST * self.size**_WIDENING, _WIDEST)
        self.labels = labels[rows]
        self.counts = _host(members[rows].sum(0)[labels[rows]])
        self.means = _host((means[labels[rows]] - prior @ means) @ axes)
        self.spread = _host(spread[rows] @ axes * np.sqrt(1 - self.width**2))
        drawn = some(scores)
        self.points = _host((drawn[_spaced(drawn, _TARGET_ROWS)] - prior @ means) @ axes)
        self.worth = 1 / (1 / _WORTH + 1 / len(held) + 1 / len(scores))

    def log_posterior(self, log_shares: Tensor, change: Tensor) -> Tensor:
        """Each class's density is a sum of Student kernels on its held-out source scores."""
        move, shrink, stretch = change[:-2], change[-2], change[-1]
        centres = (shrink.exp() * self.means + move) / stretch.exp() + self.spread
        points = self.points / stretch.exp()
        distances = (
            points.square().sum(1)[:, None] + centres.square().sum(1) - 2 * points @ centres.T
        )
        kernels = (
            -(_TAILS + self.size) / 2 * (distances / (_TAILS * self.width**2)).clamp(min=0).log1p()
        )
        fit = (kernels + log_shares[self.labels] - self.counts.log()).logsumexp(1).mean()
        price = move.square().sum() / _MOVE**2 + change[-2:].square().sum() / _STRETCH**2
        return self.worth * (fit - self.size * stretch) - price / 2


def _maximise(function: Callable[[Tensor], Tensor], start: np.ndarray) -> tuple[float, np.ndarray]:
    @torch.enable_grad()
    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        point = _host(x).requires_grad_()
        value = -function(point)
        return value.item(), torch.autograd.grad(value, point)[0].double().numpy()

    best = minimize(
        objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 25, "ftol": 1e-4}
    )
    return -best.fun, best.x


@threadpool_limits.wrap(limits=1, user_api="blas")  # or its threads fight with torch's
def estimate_shares(
    held: Sequence[np.ndarray], labels: np.ndarray, scores: Sequence[np.ndarray], prior: np.ndarray
) -> ShareEstimate:
    """From each model's centred scores: ``held`` on held-out source nodes, and on the graph."""
    views = [_View(a, labels, b, prior) for a, b in zip(held, scores, strict=True)]
    classes = len(prior)
    log_prior = np.log(prior)
    blank = np.zeros(len(views) * (classes + 1))

    def log_posterior(logits: Tensor, changes: Tensor) -> Tensor:
        log_shares = logits.log_softmax(0)
        fits = [
            v.log_posterior(log_shares, c)
            for v, c in zip(views, changes.chunk(len(views)), strict=True)
        ]
        return torch.stack(fits).mean() + _PRIOR_NODES * _host(prior) @ log_shares

    unchanged, changes = _maximise(lambda x: log_posterior(_host(log_prior), x), blank)
    starts = np.append(log_prior, changes), np.append(-log_prior / 2, blank)
    optima = (_maximise(lambda x: log_posterior(x[:classes], x[classes:]), s) for s in starts)
    value, best = max(optima, key=lambda optimum: optimum[0])
    if not np.isfinite(value - unchanged):  # the scores are too far from the source's to compare
        return ShareEstimate(prior, changed=0.0, distortion=0.0)
    found = softmax(best[:classes])
    changes = best[classes:].reshape(len(views), -1)
    distortion = np.mean(np.linalg.norm(changes[:, :-2], axis=1) + np.abs(changes[:, -2:]).sum(1))
    changed = expit((value - unchanged) / (1 + distortion) - _CONVINCING)
    # The estimate errs by about a quarter of the squared distortion. Shrink it as a noisy reading.
    signal = _DRIFT**2 + (changed * share_gap(found, prior)) ** 2
    belief = signal / (signal + (distortion**2 / 4) ** 2)
    return ShareEstimate(
        shares=prior + belief * (found - prior),
        changed=float(changed),
        distortion=float(distortion),
        firmness=float(1 - changed * min(1 - belief, 1 - _LEAST_FIRM)),
    )
