"""Why a node got its label: each feature's and each node's part in its lead over the runner-up.

A part is a slope times an input. All models here begin with features times a matrix W, so their
slopes are G Wᵀ, with G the slope at that product, and no nodes × features array is formed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.backbones.bands import smoothing_part
from cp_plugins.encodings.base import Encoding
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method

_OPAQUE = "this method cannot be explained: it does not begin with features @ weights"


@dataclass(frozen=True)
class Explanation:
    """Parts are in log odds of ``label`` against ``rival``, and speak for it if positive.

    For a number they are in its units, and lead from ``rival``, a typical label, to ``label``.
    """

    label: Any
    rival: Any
    probability: float
    known: bool
    own: np.ndarray
    """By feature, from the node's own values."""
    around: np.ndarray
    """By feature, from all other nodes' values."""
    nodes: np.ndarray
    """By node, itself included."""
    bias: float
    """The part of the lead that is no node's."""
    exact: bool
    """Whether the model is a sum over the nodes, so that ``nodes`` has its very terms."""
    unexplained: tuple[str, ...] = ()
    """The candidates that cannot be explained. Their part is in ``bias``."""


class _Traced:
    """Stands in for the features, and keeps each product that the model takes of them."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self.products: list[tuple[Tensor, Tensor]] = []

    def __matmul__(self, weight: Tensor) -> Tensor:
        self.products.append(((self.x @ weight).detach().requires_grad_(), weight))
        return self.products[-1][0].clone()


def _host(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


@torch.enable_grad()
def _network(
    model: Method, encoding: Encoding, given: Graph, graph: Graph, seed: np.ndarray
) -> tuple[list[tuple[Any, np.ndarray, np.ndarray]], np.ndarray | None]:
    """Each product's X, G and W, and the nodes' terms if the model is a sum of them."""
    traced = _Traced(graph.x)
    copy = graph.with_features(graph.matrix)
    entering: list[Tensor] = []
    copy.cached("x", lambda: traced)
    backbone: Any = getattr(model, "backbone", None)
    head: Any = getattr(model, "head", None)
    hooks = []
    if (
        getattr(smoothing_part(backbone), "linear", False)
        and getattr(head, "bias", None) is not None
    ):
        hooks.append(backbone.register_forward_pre_hook(lambda _, args: entering.append(args[0])))
    try:
        value = (model(copy, "target").logits * graph.place(seed)).sum()
    except (TypeError, AttributeError):
        traced.products.clear()
    finally:
        for hook in hooks:
            hook.remove()
    if not traced.products:
        raise ConfigError(_OPAQUE)
    inputs = [product for product, _ in traced.products] + entering[:1]
    slopes = torch.autograd.grad(value, inputs, materialize_grads=True)
    unfolded = (encoding.unfold(given, _host(weight)) for _, weight in traced.products)
    found = [(x, _host(slope), w) for (x, w), slope in zip(unfolded, slopes, strict=False)]
    if not entering:
        return found, None
    terms = _host((slopes[-1] * entering[0]).sum(1))
    total = terms.sum() + seed.sum(0) @ _host(head.bias)
    return found, terms if np.isclose(total, value.item(), rtol=1e-3, atol=1e-3) else None


def explain(
    model: Method,
    encoding: Encoding,
    given: Graph,
    graph: Graph,
    node: int,
    logits: np.ndarray,
    leaders: Any,
) -> dict[str, Any]:
    """The parts in an ``Explanation``, for the first of the ``leaders`` against any second."""
    seed = np.zeros((graph.num_nodes, len(logits)), np.float32)
    seed[node, leaders] = (1, -1)[: len(leaders)]
    attribution = model.attribution(graph, node, seed)
    products, terms = attribution.products, None
    if attribution.network is not None:
        own, terms = _network(model, encoding, given, graph, attribution.network)
        if products or attribution.unexplained:  # then the network's terms are not all there is
            terms = None
        products = own + products
    if not products:
        raise ConfigError(_OPAQUE)
    every = sum(((x.T @ g) * w).sum(1) for x, g, w in products)
    itself = sum(((x[[node]].T @ g[[node]]) * w).sum(1) for x, g, w in products)
    nodes = sum(((x @ w) * g).sum(1) for x, g, w in products) if terms is None else terms
    return {
        "own": itself,
        "around": every - itself,
        "nodes": nodes,
        "bias": float(seed[node] @ logits - np.sum(nodes)),
        "exact": terms is not None,
        "unexplained": tuple(attribution.unexplained),
    }


def in_units(parts: dict[str, Any], whole: float) -> dict[str, Any]:
    """A number's parts, scaled from the standard scale so that they add up to ``whole``."""
    factor = whole / (parts["bias"] + np.sum(parts["nodes"]) or 1)
    return parts | {key: factor * parts[key] for key in ("own", "around", "nodes", "bias")}
