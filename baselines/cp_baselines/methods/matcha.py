"""Matcha (Bao et al. 2025): only GPRGNN's hop weights move, to make the classes compact."""

import copy

from torch import Tensor, nn

from cp_baselines.common.banks import refuse_unless
from cp_plugins.backbones.gprgnn import GPRGNN
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Output, Parts, Role, Step, Terms
from cp_plugins.methods.free.base import SourceFree


def scatter_ratio(z: Tensor, q: Tensor) -> Tensor:
    """Σ_ic q_ic ‖z_i - μ_c‖² / Σ_i ‖z_i - z̄‖², as 1 less the share between the classes."""
    z = z - z.mean(0)
    between = ((q.T @ z).square().sum(1) / q.sum(0).clamp(min=1e-9)).sum()
    return 1 - between / z.square().sum().clamp(min=1e-12)


def _filters(model: nn.Module) -> list[GPRGNN]:
    return [module for module in model.modules() if isinstance(module, GPRGNN)]


class Matcha(SourceFree):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        fits = len(self.parents) == 1 and bool(_filters(self.parents[0].model))
        refuse_unless(parts, fits, "one model of the method or the backbone gprgnn")
        self.network = copy.deepcopy(self.parents[0].model).cpu().requires_grad_(False)
        for module in _filters(self.network):
            module.requires_grad_(True).lr_scale = 1

    def ready(self, step: Step) -> None:
        """The network stays as its source prepared it."""

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        output = self.network.eval()(self.parents[0].inputs(graph), "target")
        return Output(output.embedding, self.parents[0].widened(output.logits))

    def objective(self, output: Output, step: Step) -> Terms:
        return {"scatter": scatter_ratio(output.embedding, output.logits.detach().softmax(1))}
