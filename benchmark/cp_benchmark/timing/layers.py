"""``cpgda bench speed --only layers``: our layers in a PyG loop, given ``edge_index``."""

from collections.abc import Callable
from statistics import median

import torch
import torch_geometric.nn
from torch import Tensor

from cp_benchmark.data.task import load_task
from cp_benchmark.timing.measure import Row, now
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.graph import LabelledGraph

WIDTH, ROUNDS = 128, 30


def _forward_and_back(
    layer: Callable[[Tensor], Tensor], x: Tensor, slope: Tensor, device: str
) -> tuple[float, Tensor]:
    """The time, and the output beside the gradient."""
    start = now(device)
    output = layer(x)
    (gradient,) = torch.autograd.grad(output, x, slope)
    return now(device) - start, torch.cat([output.detach(), gradient])


def beside_pyg(device: str) -> list[Row]:
    """``Cascade(APPNP())`` on ACMv9, in turns with PyG's layer applied twice."""
    graph = load_task("dblpv7", "acmv9").target
    edges = LabelledGraph(graph).to_pyg().edge_index.to(device)
    x, slope = torch.randn(2, graph.num_nodes, WIDTH, device=device)
    x.requires_grad_()
    inner, rows = APPNP(), []
    ours = Cascade(inner)
    for name, cached in (("PyG's APPNP, twice", False), ("The same, with cached=True", True)):
        peer = torch_geometric.nn.APPNP(inner.steps, inner.alpha, cached=cached)
        layers = lambda h: ours(h, edges), lambda h, peer=peer: peer(peer(h, edges), edges)
        times = []
        for _ in range(ROUNDS):
            (own, found), (other, wanted) = (
                _forward_and_back(layer, x, slope, device) for layer in layers
            )
            times.append((own, other))
        rows.append(
            {
                "Peer": name,
                "Peer (ms)": 1000 * median(other for _, other in times),
                "Ours (ms)": 1000 * median(own for own, _ in times),
                "Times faster": median(other / own for own, other in times),
                "Largest difference": float((found - wanted).abs().max()),
            }
        )
    return rows
