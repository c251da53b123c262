"""Typed state that is fitted outside gradient descent, and saved with the weights."""

import inspect
from dataclasses import fields
from typing import Any, get_args, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn

_SUFFIX = "_extra_state"  # torch's mark for state that is no parameter, and stays on the host


def _stored(value: Any) -> Tensor:
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        value = np.frombuffer(value, np.uint8)
    return torch.from_numpy(np.array(value))


def _restored(array: np.ndarray, annotation: Any) -> Any:
    kinds = {annotation, *get_args(annotation)}
    if str in kinds:
        return array.tobytes().decode()
    if bytes in kinds:
        return array.tobytes()
    return array.item() if kinds & {bool, int, float} else array


class Fitted(nn.Module):
    """A subclass annotates ``state`` with a dataclass, and assigns it when it is fitted.

    The fields may be NumPy arrays, numbers, booleans, text or bytes, or None if that is their
    default. A saved model holds them as plain tensors.
    """

    state: Any

    @property
    def fitted(self) -> bool:
        return "state" in vars(self)

    def state_type(self) -> type:
        for base in type(self).__mro__:
            if "state" in inspect.get_annotations(base) and base is not Fitted:
                return inspect.get_annotations(base, eval_str=True)["state"]
        raise TypeError(f"{type(self).__name__} must annotate state with its dataclass")

    def arrays(self) -> dict[str, np.ndarray]:
        """The state's fields, as they are stored."""
        if not self.fitted:
            return {}
        values = {field.name: getattr(self.state, field.name) for field in fields(self.state)}
        return {name: _stored(value).numpy() for name, value in values.items() if value is not None}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """The reverse of ``arrays``."""
        if not arrays:
            vars(self).pop("state", None)
            return
        kind = self.state_type()
        annotations = get_type_hints(kind)
        try:
            self.state = kind(**{k: _restored(v, annotations[k]) for k, v in arrays.items()})
        except (KeyError, TypeError) as error:
            raise RuntimeError(f"{kind.__name__} has other fields now: {error}") from None

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, array in self.arrays().items():
            destination[prefix + name + _SUFFIX] = torch.from_numpy(array)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any, **__: Any) -> None:  # type: ignore[override]
        arrays = {}
        for key, tensor in state_dict.items():
            name = key.removeprefix(prefix)
            if key.startswith(prefix) and "." not in name:  # with a dot, it is a submodule's
                arrays[name.removesuffix(_SUFFIX)] = tensor.cpu().numpy()
        self.restore(arrays)
