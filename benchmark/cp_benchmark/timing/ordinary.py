"""The speed baseline: the paper's models as they are ordinarily written.

Dense features, PyG's layers (plain sparse products for ElasticGNN, which PyG lacks), a Gram-matrix
MMD and autograd. Operators are built once, and evaluation follows the same schedule as ours.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn import APPNP

from cp_plugins.backbones.appnp import pagerank_weights
from cp_plugins.graph import Graph


def _propagation(
    backbone: str, data: Any, gamma: Tensor, values: dict
) -> Callable[[Tensor], Tensor]:
    if backbone == "appnp":
        layer = APPNP(values["steps"], values["alpha"], cached=True)
        return lambda x: layer(x, data.edge_index)
    if backbone == "gprgnn":
        hop = APPNP(1, 0.0, cached=True)

        def generalised(x: Tensor) -> Tensor:
            h = gamma[0] * x
            for weight in gamma[1:]:
                x = hop(x, data.edge_index)
                h = h + weight * x
            return h

        return generalised
    graph = Graph(data.x[:, :1], data.edge_index).to(data.x.device)
    adjacency, delta, back = (
        graph.adjacency.tensor,
        graph.incidence.tensor,
        graph.incidence.T.tensor,
    )
    step = 1 / (1 + values["lambda_smooth"])

    def elastic(x: Tensor) -> Tensor:
        h, z = x, x.new_zeros(graph.num_edges, x.shape[1])
        for _ in range(values["steps"]):
            y = step * x + (1 - step) * (adjacency @ h)
            z = z + delta @ (y - step * (back @ z)) / (2 * step)
            z = z * (
                values["lambda_tv"] / z.norm(dim=1, keepdim=True).clamp(min=values["lambda_tv"])
            )
            h = y - step * (back @ z)
        return h

    return elastic


def gram_mmd(source: Tensor, target: Tensor) -> Tensor:
    """For two samples of one size."""
    z, n = torch.cat([source, target]), len(source)
    lengths = z.square().sum(1)
    distances = (lengths[:, None] + lengths - 2 * z @ z.T).clamp(min=0)
    bandwidth = distances.detach().sum() / (2 * n * (2 * n - 1)) + 1e-12
    k = torch.stack([torch.exp(-distances / (bandwidth * 2.0**j)) for j in range(-2, 3)]).sum(0)
    return k[:n, :n].mean() + k[n:, n:].mean() - 2 * k[:n, n:].mean()


class Network(nn.Module):
    """Eq. 3 with one cascade, for these graphs."""

    def __init__(self, backbone: str, graphs: list[Any], classes: int, values: dict) -> None:
        super().__init__()
        self.encoder = nn.Linear(graphs[0].x.shape[1], values["hidden"])
        self.head = nn.Linear(values["hidden"], classes)
        start = pagerank_weights(values.get("alpha", 0.1), values["steps"])
        self.gamma = nn.Parameter(torch.tensor(start))
        self.to(graphs[0].x.device)
        self._passes = {id(d): _propagation(backbone, d, self.gamma, values) for d in graphs}

    def embed(self, data: Any) -> Tensor:
        one_pass = self._passes[id(data)]
        return one_pass(one_pass(self.encoder(data.x).relu()))


def fit(backbone: str, source: Any, target: Any, values: dict, tick: Callable[[], None]) -> Tensor:
    """Train with one cascade and MMD, and return the target's logits."""
    device, epochs = source.x.device, values["epochs"]
    model = Network(backbone, [source, target], int(source.y.max()) + 1, values)
    embed, head = model.embed, model.head
    optimiser = torch.optim.Adam(
        model.parameters(), values["lr"], weight_decay=values["weight_decay"]
    )
    held = torch.rand(len(source.y), device=device) < values["validation"]
    warmup, best, state = min(values["warmup"], epochs // 2), -1.0, model.state_dict()
    for epoch in range(1, epochs + 1):
        h, weight = embed(source), values["xi"] * min(1, epoch / max(warmup, 1))
        loss = cross_entropy(head(h)[~held], source.y[~held])
        optimiser.zero_grad()
        size = (values["mmd.samples"],)
        drawn = [z[torch.randint(len(z), size, device=device)] for z in (h, embed(target))]
        (loss + weight * gram_mmd(*drawn)).backward()
        optimiser.step()
        if epoch == epochs or (epoch >= warmup and epoch % values["eval_every"] == 0):
            with torch.no_grad():
                score = float((head(embed(source)).argmax(1) == source.y)[held].float().mean())
            if score >= best:
                best, state = score, copy.deepcopy(model.state_dict())
        tick()
    model.load_state_dict(state)
    with torch.no_grad():
        return head(embed(target))
