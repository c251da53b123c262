"""torch's Adam and SGD as functions. Their classes import its compiler, which takes seconds."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from cp_plugins.methods.base import Method
from cp_plugins.registry.config import Recipe


class Optimiser:
    def __init__(self, model: Method, recipe: Recipe) -> None:
        self.values, self.groups = (
            recipe.values,
            model.parameter_groups(recipe.values["weight_decay"]),
        )
        self.steepest = model.steepest if recipe.values["optimiser"] == "sgd" else None
        self.weights: list[Tensor] = [p for group in self.groups for p in group["params"]]
        self.state: list[list[Any]] = [self._blank(p) for p in self.weights]
        """For each weight: SGD's momentum, or Adam's two moments and its count of steps."""

    def _blank(self, weight: Tensor) -> list[Any]:
        if self.values["optimiser"] == "sgd":
            return [torch.zeros_like(weight)]
        count = torch.zeros((), dtype=torch.float32, device=weight.device)
        return [torch.zeros_like(weight), torch.zeros_like(weight), count]

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """``rate`` multiplies lr."""
        if self.steepest is not None:
            torch.nn.utils.clip_grad_norm_(self.weights, self.steepest)
        states, momentum = dict(zip(self.weights, self.state, strict=True)), self.values["momentum"]
        for group in self.groups:
            if not (weights := [p for p in group["params"] if p.grad is not None]):
                continue
            slopes, kept = (
                [p.grad for p in weights],
                [list(k) for k in zip(*map(states.get, weights), strict=True)],
            )
            lr = self.values["lr"] * group.get("lr_scale", 1) * rate
            both: dict[str, Any] = {
                "lr": lr,
                "weight_decay": group["weight_decay"],
                "maximize": False,
            }
            if self.values["optimiser"] == "sgd":
                sgd(
                    weights, slopes, kept[0], momentum=momentum, dampening=0, nesterov=False, **both
                )
            else:
                both |= {
                    "fused": True,
                    "amsgrad": False,
                    "beta1": momentum,
                    "beta2": 0.999,
                    "eps": 1e-8,
                }
                adam(weights, slopes, kept[0], kept[1], [], kept[2], **both)
