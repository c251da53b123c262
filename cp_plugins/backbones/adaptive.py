"""APPNP whose depth follows the source's homophily."""

import torch

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.step import Step


class Adaptive(APPNP):
    """α = (1 - h)^power for the adjusted homophily h, kept between ``least_alpha`` and 1.

    So it smooths deeply where linked nodes share a class, and not at all where they do not.
    """

    def __init__(self, steps: int = 8, least_alpha: float = 0.1, power: float = 8.0) -> None:
        super().__init__(steps, least_alpha)
        self.least_alpha, self.power = least_alpha, power

    def prepare(self, step: Step) -> None:
        homophily = max(adjusted_homophily(step.source, step.labels), 0)
        self.alpha = max((1 - homophily) ** self.power, self.least_alpha)

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(self.alpha, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: torch.Tensor) -> None:
        self.alpha = float(state)
