"""SciPy's softmax over each row's classes, several times faster for many rows of few classes.

NumPy pays for every row that it reduces. Stored by column, all rows are reduced at once.
"""

import numpy as np
import scipy.special

_FEW = 8  # classes; from here on NumPy adds in another order, and the gain is small


def _by_column(x: np.ndarray) -> np.ndarray:
    return np.asfortranarray(x) if x.shape[1] < _FEW else x


def softmax(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(scipy.special.softmax(_by_column(x), axis=1))


def log_softmax(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(scipy.special.log_softmax(_by_column(x), axis=1))
