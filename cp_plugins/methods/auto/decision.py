"""From calibrated probabilities to labels that do not lose the small classes."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from cp_plugins.methods.auto.pool import pull

_TILTS = np.linspace(-1.5, 1.5, 21)
_PRICE = 0.005  # of Macro-F1 for a squared tilt, so that a flat optimum moves nothing
_CELLS, _MOST_CLASSES = 100_000, 50
_SHARPNESS = (0.2, 1.5)


def expected_macro_f1(p: np.ndarray, labels: np.ndarray) -> float:
    classes = p.shape[1]
    right = np.bincount(labels, p[np.arange(len(p)), labels], classes)
    return float(np.mean(2 * right / (np.bincount(labels, minlength=classes) + p.sum(0) + 1e-12)))


def tilts(log_p: np.ndarray) -> np.ndarray:
    """The offsets for the classes under which the probabilities expect the best Macro-F1."""
    log_p = log_p[:: 1 + log_p.size // _CELLS]
    p, best = np.exp(log_p), np.zeros(log_p.shape[1])
    for label in np.tile(np.argsort(p.sum(0))[:_MOST_CLASSES], 2):
        others = log_p + best
        others[:, label] = -np.inf
        lead, rival = log_p[:, label] - others.max(1), others.argmax(1)
        gains = [expected_macro_f1(p, np.where(lead + t > 0, label, rival)) for t in _TILTS]
        best[label] = _TILTS[np.argmax(gains - _PRICE * _TILTS**2)]
    return best * pull(len(p))


def decide(log_p: np.ndarray) -> np.ndarray:
    """Log probabilities whose largest is the tilted choice. Only close calls are changed."""
    tilt = tilts(log_p)
    top = np.sort(log_p + tilt, axis=1)[:, -2:]
    closeness = (1 - (top[:, 1] - top[:, 0]) / (2 * np.ptp(tilt) + 1e-12)).clip(0)
    return log_softmax(log_p + closeness[:, None] * tilt, axis=1)


def tempered(log_p: np.ndarray, accuracy: float) -> np.ndarray:
    """The same labels, with a mean confidence as near to ``accuracy`` as a temperature gets it."""
    some = log_p[:: 1 + log_p.size // _CELLS]

    def gap(factor: float) -> float:
        return abs(np.exp(log_softmax(factor * some, axis=1).max(1)).mean() - accuracy)

    factor = minimize_scalar(gap, bounds=_SHARPNESS, method="bounded").x
    return log_softmax(factor ** pull(len(log_p)) * log_p, axis=1)
