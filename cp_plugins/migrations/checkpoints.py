"""The state of an unfinished batched fit."""

from typing import Any

from cp_plugins.migrations.models import name_in_ensemble

Checkpoint = dict[str, Any]

_SGD = ("momentum_buffer",)
_ADAM = ("exp_avg", "exp_avg_sq", "step")


def _of_network(tensors: dict[str, Any]) -> dict[str, Any]:
    return {f"network.{name}": own for name, own in tensors.items() if not name_in_ensemble(name)}


def to_2(saved: Checkpoint) -> Checkpoint:
    """``auto`` has a network. Its candidates are dropped, since a resumed fit makes them again."""
    if not any(map(name_in_ensemble, saved["model"])):
        return saved
    weights, *rest = saved["best"]
    return saved | {"model": _of_network(saved["model"]), "best": (_of_network(weights), *rest)}


def to_3(saved: Checkpoint) -> Checkpoint:
    """The optimiser's state is in torch's form."""
    state = {
        number: dict(zip(_SGD if len(own) == 1 else _ADAM, own, strict=True))
        for number, own in enumerate(saved["optimiser"])
    }
    return saved | {"optimiser": state}
