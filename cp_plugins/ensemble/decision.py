"""From calibrated probabilities to labels that do not lose the small classes."""

import numpy as np
from scipy.optimize import minimize_scalar

from cp_plugins.ensemble.offsets import reliability
from cp_plugins.nn.softmax import log_softmax

_TILTS = np.linspace(-1.5, 1.5, 21)
_PRICE = 0.005  # of Macro-F1 for a squared tilt, so that a flat optimum moves nothing
_CELLS = 100_000  # of the probabilities, which are plenty for a mean
_MOST_CLASSES = 50  # only the smallest are tilted, since each costs a search
_SWEEPS = 2  # over the classes, as one's best tilt depends on the others'
_SHARE_SWEEPS = 20  # the same for stated shares, where a sweep is cheap
_NUDGE = 1e-4  # so that a share of 0 or 1 leaves no row on the boundary
_SHARPNESS = (0.2, 1.5)  # a shift makes a model too sure far more often than too modest


def expected_macro_f1(p: np.ndarray, labels: np.ndarray) -> float:
    classes = p.shape[1]
    right = np.bincount(labels, p[np.arange(len(p)), labels], classes)
    return float(np.mean(2 * right / (np.bincount(labels, minlength=classes) + p.sum(0) + 1e-12)))


def by_class(
    p: np.ndarray, labels: np.ndarray, accuracy: float, shares: np.ndarray
) -> dict[str, float]:
    """In percent: the Macro-F1 that goes with this estimate of accuracy, and a constant's scores.

    The probabilities are first drawn towards the shares, until they expect that accuracy.
    """
    sure, guessing = p[np.arange(len(p)), labels].mean(), shares[labels].mean()
    kept = np.clip((accuracy - guessing) / (sure - guessing), 0, 1) if sure > guessing else 1
    largest = float(shares.max())
    return {
        "macro_f1": 100 * expected_macro_f1(kept * p + (1 - kept) * shares, labels),
        "constant_accuracy": 100 * largest,
        "constant_macro_f1": 100 * 2 * largest / (1 + largest) / len(shares),
    }


def tilts(log_p: np.ndarray) -> np.ndarray:
    """The offsets for the classes under which the probabilities expect the best Macro-F1."""
    log_p = log_p[:: 1 + log_p.size // _CELLS]
    p = np.exp(log_p)
    best = np.zeros(log_p.shape[1])
    for label in np.tile(np.argsort(p.sum(0))[:_MOST_CLASSES], _SWEEPS):
        others = log_p + best
        others[:, label] = -np.inf
        lead = log_p[:, label] - others.max(1)
        rival = others.argmax(1)
        gains = [expected_macro_f1(p, np.where(lead + t > 0, label, rival)) for t in _TILTS]
        best[label] = _TILTS[np.argmax(gains - _PRICE * _TILTS**2)]
    return best * reliability(len(p))


def tilts_to(log_p: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The offsets under which the labels have these shares. NaN leaves a class to the rest."""
    log_p = log_p[:: 1 + log_p.size // _CELLS]
    found = np.zeros(log_p.shape[1])
    for label in np.tile(np.flatnonzero(~np.isnan(shares)), _SHARE_SWEEPS):
        others = log_p + found
        others[:, label] = -np.inf
        lead = log_p[:, label] - others.max(1)
        rivals_wanted = 1 - shares[label]
        found[label] = -np.quantile(lead, rivals_wanted) + _NUDGE * np.sign(0.5 - rivals_wanted)
    return found


def tilted(log_p: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Log probabilities whose largest is the tilted choice. Only close calls are changed."""
    top = np.sort(log_p + tilt, axis=1)[:, -2:]
    closeness = (1 - (top[:, 1] - top[:, 0]) / (2 * np.ptp(tilt) + 1e-12)).clip(0)
    return log_softmax(log_p + closeness[:, None] * tilt)


def sharpness_for(log_p: np.ndarray, confidence: float, bounds: tuple[float, float]) -> float:
    """The factor for the logits that brings their mean confidence nearest to this one."""
    some = log_p[:: 1 + log_p.size // _CELLS]

    def gap(factor: float) -> float:
        return abs(np.exp(log_softmax(factor * some).max(1)).mean() - confidence)

    return float(minimize_scalar(gap, bounds=bounds, method="bounded").x)


def inverse_temperature(log_p: np.ndarray, accuracy: float) -> float:
    """The same for an estimated accuracy, as far as this many rows can be relied on."""
    return sharpness_for(log_p, accuracy, _SHARPNESS) ** reliability(len(log_p))
