"""State that is fitted on the host, outside gradient descent, and saved with the weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from cp_plugins.graph import Graph

_SUFFIX = "_extra_state"  # torch's mark for state that is no parameter, and stays where it is


class Kept(nn.Module):
    """Named NumPy arrays of any shape, which a saved model holds as plain tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[str, np.ndarray] = {}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, array in self.kept.items():
            destination[prefix + name + _SUFFIX] = torch.from_numpy(np.array(array))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any, **__: Any) -> None:  # type: ignore[override]
        own = {
            key.removeprefix(prefix): v for key, v in state_dict.items() if key.startswith(prefix)
        }
        self.kept = {
            k.removesuffix(_SUFFIX): v.cpu().numpy() for k, v in own.items() if "." not in k
        }


class Latest:
    """Remembers one value, for the graph that it was last asked about. A copy is empty."""

    _entry: tuple[Any, Any] = (None, None)

    def __call__(self, graph: Graph, build: Callable[[], Any]) -> Any:
        key, entry = (graph.fingerprint, graph.device, graph.dtype), self._entry
        if entry[0] != key:
            entry = self._entry = key, build()
        return entry[1]

    def __reduce__(self) -> tuple[type, tuple]:
        return Latest, ()
