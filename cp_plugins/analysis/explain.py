"""Why a node got its label: each feature's and each node's part in its lead over the runner-up.

A part is a slope times an input. All models here begin with features times a matrix W, so their
slopes are G Wᵀ, with G the slope at that product, and no nodes × features array is formed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.encodings.base import Encoding
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.methods.auto.method import Auto
from cp_plugins.methods.base import Method
from cp_plugins.methods.simple.base import Simple, averaging


@dataclass(frozen=True)
class Explanation:
    """Parts are in log odds of ``label`` against ``rival``, and speak for it if positive."""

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
    traced, copy, entering = _Traced(graph.x), graph.with_features(graph.matrix), []
    copy.cached("x", lambda: traced)
    backbone: Any = getattr(model, "backbone", None)
    head: Any = getattr(model, "head", None)
    hooks = []
    if getattr(backbone, "linear", False) and getattr(head, "bias", None) is not None:
        hooks.append(backbone.register_forward_pre_hook(lambda _, args: entering.append(args[0])))
    try:
        value = (model(copy, "target").logits * graph.place(seed)).sum()
    except (TypeError, AttributeError):
        traced.products.clear()
    finally:
        for hook in hooks:
            hook.remove()
    if not traced.products:
        raise ConfigError(
            "this method cannot be explained: it does not begin with features @ weights"
        )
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
    model: Method, encoding: Encoding, given: Graph, graph: Graph, node: int, logits: np.ndarray
) -> dict[str, Any]:
    """The parts in an ``Explanation``, for the two largest of the node's logits."""
    rival, label = np.argsort(logits, kind="stable")[-2:]
    seed = np.zeros((graph.num_nodes, len(logits)), np.float32)
    seed[node, [label, rival]] = 1, -1
    plain, products, terms = graph.origin or graph, [], None
    if isinstance(model, Simple):
        products.append((plain.matrix, *model.learner.slopes(plain, seed)))
    elif isinstance(model, Auto):
        own, near = model.jury.pool.kept["smoothing"]
        degree, factors = np.diff(graph.links.indptr)[node], model.jury.pool.factors
        seed = (
            own * seed + near * (seed + degree * (averaging(graph).T @ seed)) / (1 + degree)
        ).astype(np.float32)
        products, _ = _network(model, encoding, given, graph, factors[0] * seed)
        for factor, learner in zip(factors[1:], model.jury.panel.models.values(), strict=True):
            products.append((plain.matrix, *learner.slopes(plain, factor * seed)))  # type: ignore[operator]
    else:
        products, terms = _network(model, encoding, given, graph, seed)
    every = sum(((x.T @ g) * w).sum(1) for x, g, w in products)
    itself = sum(((x[[node]].T @ g[[node]]) * w).sum(1) for x, g, w in products)
    nodes = sum(((x @ w) * g).sum(1) for x, g, w in products) if terms is None else terms
    return {
        "own": itself,
        "around": every - itself,
        "nodes": nodes,
        "bias": float(logits[label] - logits[rival] - np.sum(nodes)),
        "exact": terms is not None,
    }
