"""A linear backbone, cascades included, is a polynomial in Â. So a batch needs only walks."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from cp_plugins.backbones.bands import Bands, smoothing_part
from cp_plugins.backbones.base import Backbone
from cp_plugins.graph import Graph
from cp_plugins.graph.large import CHUNK, is_large
from cp_plugins.graph.sampling import Guide, Roots
from cp_plugins.graph.synthetic import generate
from cp_plugins.graph.walks import walk
from cp_plugins.kernels.polynomial import polynomial

_POWERS = 256
_TRIED = 2048  # nodes; with the mixtures, a correlation is then known to about 0.01
_MIXTURES = 16
_WIDEST = 256  # columns; one exact pass then costs about as much as an epoch on whole graphs
_COLLINEAR = 1e-4  # of the largest eigenvalue; single precision cannot tell less from nothing


def coefficients(backbone: Backbone, like: Graph) -> Tensor:
    """The weight of each power, with its gradient.

    Where Â moves each row to the next, the polynomial spreads a 1 in the first into its weights.
    """
    start = np.eye(_POWERS, 1)
    line = Graph(np.ones((_POWERS, 1)), None).to(like.device, like.dtype)
    line.operator("adjacency", lambda: sp.eye_array(_POWERS, k=-1))
    return backbone(line.place(start), line)[:, 0]


@torch.no_grad()
def is_polynomial(backbone: Backbone, like: Graph) -> bool:
    """Tried on a small graph, since a linear plugin may use another operator than Â."""
    if not backbone.linear:
        return False
    trial = generate(30, 2, 2).graph.to(like.device, like.dtype)
    x = trial.place(trial.matrix)
    found = polynomial(trial.adjacency, x, coefficients(backbone, like))
    return torch.allclose(found, backbone(x, trial), atol=1e-4)


def _weights(backbone: Backbone, roots: Roots) -> tuple[Tensor, np.ndarray]:
    """On the device and on the host. Fixed ones are worked out on the host, which need not wait."""
    if next(chain(backbone.parameters(), backbone.buffers()), None) is None:
        weights = coefficients(backbone, roots.to("cpu"))
        return weights.to(roots.device), weights.numpy()
    weights = coefficients(backbone, roots)
    return weights, weights.detach().cpu().numpy()


def _estimate(backbone: Backbone, encode: Callable[[Graph], Tensor], roots: Roots) -> Tensor:
    """A node's own term is exact. Its walks' lengths follow the powers' weights."""
    weights, on_host = _weights(backbone, roots)
    chances = np.abs(on_host[: roots.guide.horizon + 1 if roots.guide else None]).astype(float)
    chances[0] = 0
    if not chances.any():
        return weights[0] * encode(roots)
    walks = walk(roots, chances / chances.sum())
    part, rows = walks.visited, walks.rows
    shares = walks.factors * weights.index_select(0, walks.lengths.flatten()).view(rows.shape)
    z = encode(part)
    walked = embedding_bag(rows, z, mode="sum", per_sample_weights=shares)
    if roots.guide is None:
        return walked

    # A control variate. With z = x A + b + r, the walks are left to estimate P r alone.
    x: Any = part.x
    centre = x.mean(0)
    centred = x - centre
    slopes = _pseudo_inverse(centred.T @ centred) @ (centred.T @ z)
    nodes = torch.as_tensor(roots.nodes, device=roots.device)
    ones = roots.guide.ones[nodes]
    exact = roots.guide.features[nodes] - ones * centre
    missed = exact - embedding_bag(rows, centred, mode="sum", per_sample_weights=shares)
    return walked + missed @ slopes + (ones - shares.sum(1, keepdim=True)) * z.mean(0)


def _pseudo_inverse(scatter: Tensor) -> Tensor:
    """Taken of the correlations, so that a column's unit does not decide whether it counts."""
    scale = scatter.diagonal().rsqrt().nan_to_num(posinf=0)
    scales = torch.outer(scale, scale)
    return torch.linalg.pinv(scatter * scales, rtol=_COLLINEAR, hermitian=True) * scales


def can_guide(backbone: Backbone, graph: Graph) -> bool:
    """The exact propagation is taken once, so it needs fixed weights and few columns."""
    fixed = not any(weight.requires_grad for weight in backbone.parameters())
    return fixed and not sp.issparse(graph.matrix) and graph.num_features <= _WIDEST


@torch.no_grad()
def guide(backbone: Backbone, graph: Graph, walks: int) -> Guide:
    """Walks go as far as their noise stays under the spread of what they estimate."""
    features = backbone(graph.place(graph.matrix), graph)
    ones = backbone(graph.place(np.ones((graph.num_nodes, 1))), graph)
    nodes = _tried(graph)
    x = graph.place(graph.rows(nodes).matrix)
    spread = (features[nodes] - ones[nodes] * x.mean(0)).var(0) / x.var(0)
    noise = coefficients(backbone, graph)[1:].abs().cumsum(0).square() / walks
    return Guide(features, ones, max(int((noise <= spread.nanmedian()).sum()), 1))


def _tried(graph: Graph) -> np.ndarray:
    count = min(_TRIED, graph.num_nodes)
    return np.sort(np.random.default_rng(0).choice(graph.num_nodes, count, replace=False))


def propagated(backbone: Backbone, encode: Callable[[Graph], Tensor], graph: Graph) -> Tensor:
    """``backbone(encode(graph), graph)``, for an encoder that looks at each node alone."""
    if isinstance(graph, Roots) and isinstance(backbone, Bands):
        own = backbone.own
        walked = _estimate(backbone.inner, lambda part: encode(part)[:, own:].contiguous(), graph)
        return torch.cat([encode(graph)[:, :own], walked], dim=1)
    if isinstance(graph, Roots):
        return _estimate(backbone, encode, graph)
    if torch.is_grad_enabled() or not is_large(graph.num_nodes):
        return backbone(encode(graph), graph)
    parts = (graph.rows(slice(k, k + CHUNK)) for k in range(0, graph.num_nodes, CHUNK))
    return backbone(torch.cat([encode(part) for part in parts]), graph)


def read_out(
    backbone: Backbone, encode: Callable[[Graph], Tensor], weight: Tensor, graph: Graph
) -> Tensor:
    """``propagated(...) @ weight``. A linear backbone commutes with it, and so gets few columns."""
    if not smoothing_part(backbone).linear:
        return propagated(backbone, encode, graph) @ weight
    if not isinstance(backbone, Bands):
        return propagated(backbone, lambda part: encode(part) @ weight, graph)
    columns = weight.shape[1]
    by_band = torch.block_diag(weight[: backbone.own], weight[backbone.own :])
    both = propagated(Bands(backbone.inner, columns), lambda part: encode(part) @ by_band, graph)
    return both[:, :columns] + both[:, columns:]


@torch.no_grad()
def reliability(backbone: Backbone, graph: Graph, walks: int) -> float:
    """The share of an estimate's variance that is signal: the correlation of two estimates.

    What they propagate is a few centred random mixtures of the features.
    """
    nodes = _tried(graph)
    mixing = graph.place(np.random.default_rng(1).normal(size=(graph.num_features, _MIXTURES)))
    mean = (graph.rows(nodes).x @ mixing).mean(0)
    first, second = (
        _estimate(backbone, lambda part: part.x @ mixing - mean, Roots(graph, nodes, walks, seed))
        for seed in (0, 1)
    )
    scale = first.norm() * second.norm()
    return float((first * second).sum() / scale) if scale else 1.0
