"""A linear backbone, cascades included, is a polynomial in Â. So a batch needs only walks."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from cp_plugins.backbones.base import Backbone
from cp_plugins.graph import Graph
from cp_plugins.graph.large import CHUNK, is_large
from cp_plugins.graph.sampling import Roots
from cp_plugins.graph.synthetic import generate
from cp_plugins.kernels.polynomial import polynomial

_POWERS = 256
_TRIED = 2048  # nodes; with the mixtures, a correlation is then known to about 0.01
_MIXTURES = 16


def coefficients(backbone: Backbone, like: Graph) -> Tensor:
    """The weight of each power, with its gradient.

    Where Â moves each row to the next, the polynomial spreads a 1 in the first into its weights.
    """
    start = np.eye(_POWERS, 1)
    chain = Graph(np.ones((_POWERS, 1)), None).to(like.device, like.dtype)
    chain.operator("adjacency", lambda: sp.eye_array(_POWERS, k=-1))
    return backbone(chain.place(start), chain)[:, 0]


@torch.no_grad()
def is_polynomial(backbone: Backbone, like: Graph) -> bool:
    """Tried on a small graph, since a linear plugin may use another operator than Â."""
    if not backbone.linear:
        return False
    trial = generate(30, 2, 2).graph.to(like.device, like.dtype)
    x = trial.place(trial.matrix)
    found = polynomial(trial.adjacency, x, coefficients(backbone, like))
    return torch.allclose(found, backbone(x, trial), atol=1e-4)


def _estimate(backbone: Backbone, encode: Callable[[Graph], Tensor], roots: Roots) -> Tensor:
    """A node's own term is exact. Its walks' lengths are spaced evenly by the powers' weights."""
    weights, rng = coefficients(backbone, roots), np.random.default_rng(roots.seed)
    chances = weights.detach().abs().cpu().numpy().astype(float)
    chances[0] = 0
    if not chances.any():
        return weights[0] * encode(roots)
    chances /= chances.sum()
    spaced = (rng.random((roots.num_nodes, 1)) + np.arange(roots.walks)) / roots.walks
    lengths = np.searchsorted(chances.cumsum(), spaced * (1 - 1e-9), "right")
    lengths = np.column_stack([np.zeros(roots.num_nodes, np.uint8), lengths.astype(np.uint8)])
    ends, factors = roots.ends(lengths, rng)
    factors[:, 1:] /= roots.walks * chances[lengths[:, 1:]]
    visited, places = np.unique(ends, return_inverse=True)
    rows, powers = (
        torch.as_tensor(k.reshape(ends.shape), dtype=torch.long, device=roots.device)
        for k in (places, lengths)
    )
    shares = roots.place(factors) * weights.index_select(0, powers.flatten()).view(ends.shape)
    return embedding_bag(
        rows, encode(roots.whole.rows(visited)), mode="sum", per_sample_weights=shares
    )


def propagated(backbone: Backbone, encode: Callable[[Graph], Tensor], graph: Graph) -> Tensor:
    """``backbone(encode(graph), graph)``, for an encoder that looks at each node alone."""
    if isinstance(graph, Roots):
        return _estimate(backbone, encode, graph)
    if torch.is_grad_enabled() or not is_large(graph.num_nodes):
        return backbone(encode(graph), graph)
    parts = (graph.rows(slice(k, k + CHUNK)) for k in range(0, graph.num_nodes, CHUNK))
    return backbone(torch.cat([encode(part) for part in parts]), graph)


@torch.no_grad()
def reliability(backbone: Backbone, graph: Graph, walks: int) -> float:
    """The share of an estimate's variance that is signal: the correlation of two estimates.

    What they propagate is a few centred random mixtures of the features.
    """
    rng = np.random.default_rng(0)
    nodes = np.sort(rng.choice(graph.num_nodes, min(_TRIED, graph.num_nodes), replace=False))
    mixing = graph.place(rng.normal(size=(graph.num_features, _MIXTURES)))
    mean = (graph.rows(nodes).x @ mixing).mean(0)
    first, second = (
        _estimate(backbone, lambda part: part.x @ mixing - mean, Roots(graph, nodes, walks, seed))
        for seed in (0, 1)
    )
    scale = first.norm() * second.norm()
    return float((first * second).sum() / scale) if scale else 1.0
