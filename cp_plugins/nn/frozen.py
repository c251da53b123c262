"""What a model learns from the target without labels, and then keeps for every later graph."""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch import nn

from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.latest import Latest

S = TypeVar("S")
M = TypeVar("M", bound=nn.Module)


class Frozen(Fitted, Generic[S]):
    """Its owner's ``freeze`` assigns ``state``. Until then, each graph gets an estimate of its own.

    That is so in training, and in a model that was saved before models were frozen.
    """

    state: S

    def __init__(self, kind: type[S]) -> None:
        super().__init__()
        self.kind = kind

    def state_type(self) -> type:
        return self.kind

    def or_else(self, estimate: Callable[[], S]) -> S:
        return self.state if self.fitted else estimate()


def thawed(module: M) -> M:
    """A twin that shares the weights, and has forgotten all that was frozen."""
    twin: Any = copy.copy(module)
    if isinstance(twin, Frozen):
        twin.restore({})
    children = module._modules.items()
    twin._modules = {name: None if child is None else thawed(child) for name, child in children}
    for name, value in vars(module).items():
        if isinstance(value, Latest):
            setattr(twin, name, copy.copy(value))
    return twin
