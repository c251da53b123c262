"""Untyped fitted state."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from cp_plugins.nn.fitted import Fitted


class Kept(Fitted):
    """Named NumPy arrays of any shape, in the dictionary ``kept``."""

    kept: Any = None

    def __init__(self) -> None:
        super().__init__()
        self.kept = {}

    def __getattr__(self, name: str) -> Any:
        """Typed owners read ``state``, also from a pickle that has one of these."""
        if name == "state" and "state" not in self._modules:
            return SimpleNamespace(**self.kept)
        return super().__getattr__(name)

    @property
    def fitted(self) -> bool:
        return bool(self.kept)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array(array) for name, array in self.kept.items()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.kept = arrays
