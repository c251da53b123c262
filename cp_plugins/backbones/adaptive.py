"""APPNP whose depth follows the source's homophily."""

import torch

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.graph.gate import Gate
from cp_plugins.graph.step import Step
from cp_plugins.registry.builtin import cp_backbones, defaults

_DEFAULT = defaults(cp_backbones(), "adaptive")


class Adaptive(APPNP):
    """α = (1 - h)^power for the adjusted homophily h, kept between ``least_alpha`` and 1.

    So it smooths deeply where linked nodes share a class, and not at all where they do not.
    """

    def __init__(
        self,
        steps: int = _DEFAULT.steps,
        least_alpha: float = _DEFAULT.least_alpha,
        power: float = _DEFAULT.power,
    ) -> None:
        super().__init__(steps, least_alpha)
        self.least_alpha, self.power = least_alpha, power

    def prepare(self, step: Step) -> None:
        self.alpha = max(Gate.of(step.source, step.labels).alpha(self.power), self.least_alpha)

    @property
    def effective(self) -> dict[str, float]:
        return {"alpha": round(self.alpha, 4)}

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(self.alpha, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: torch.Tensor) -> None:
        self.alpha = float(state)
