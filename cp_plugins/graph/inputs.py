"""Checks arrays from outside and brings them into one canonical form."""

from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from cp_plugins.errors import InputError
from cp_plugins.graph.labels import UNLABELLED, classes_of, positions, renumber, translate
from cp_plugins.graph.large import is_large

SPARSE_BELOW = 0.1
"""Features with a smaller share of non-zeros are stored as CSR."""


def on_host(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if sp.issparse(value) else np.asarray(value)
    value = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        value = value.float()
    if value.layout == torch.strided:
        return value.numpy()
    entries = value.to_sparse_coo().coalesce()
    values = entries.values().numpy()
    if values.size != len(values):
        raise InputError(
            f"a sparse matrix must have one value in each entry, not {values.shape[1]}"
        )
    return sp.coo_array((values.ravel(), tuple(entries.indices().numpy())), value.shape[:2])


def features(x: Any) -> Any:
    """Finite float32 features: CSR if sparse enough, whichever way they were given."""
    x = on_host(x)
    if x.ndim != 2 or 0 in x.shape:
        raise InputError(f"features must be a non-empty nodes × features matrix, not {x.shape}")
    if x.dtype.kind not in "biuf":
        raise InputError(f"features must be real numbers, not {x.dtype}")
    if not sp.issparse(x) and np.count_nonzero(given := x != 0) < SPARSE_BELOW * x.size:
        order: Any = "F" if np.isfortran(given) else "C"  # far faster than SciPy's own conversion
        places = np.unravel_index(np.flatnonzero(given.ravel(order)), x.shape, order)
        small = np.int32 if max(x.shape) < 2**31 else np.int64
        x = sp.csr_array((x[places].astype(float), tuple(np.array(places, small))), x.shape)
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    filled = x.count_nonzero() if sp.issparse(x) else np.count_nonzero(x)
    if filled < SPARSE_BELOW * x.shape[0] * x.shape[1]:
        x = sp.csr_array(x, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
    else:
        x = np.require(x.toarray() if sp.issparse(x) else x, requirements=["C", "W"])
    values = x.data if sp.issparse(x) else x
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        entries = sp.coo_array(x)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        what = "NaN" if np.isnan(entries.data[bad]) else "an infinite value"
        raise InputError(
            f"features contain {what}, first at node {entries.row[bad]}, feature {entries.col[bad]}"
        )
    return x


def _unweighted(ends: np.ndarray, nodes: int) -> sp.csr_array:
    """In 32 bits throughout."""
    listed = sp.csr_array((ends[0] != ends[1], tuple(ends)), (nodes, nodes))
    both = sp.csr_array(listed + listed.T)  # which leaves out the self-loops' zeros
    both.sort_indices()
    return sp.csr_array((np.ones(both.nnz, np.float32), both.indices, both.indptr), both.shape)


def links(edge_index: Any, edge_weight: Any, nodes: int) -> sp.csr_array:
    """The symmetric adjacency matrix, without self-loops, repeats or edges of weight 0."""
    ends = np.zeros((2, 0), np.int64) if edge_index is None else on_host(edge_index)
    if sp.issparse(ends):
        raise InputError("edge_index must be a dense 2 × edges array, not a sparse matrix")
    if ends.size == 0:
        ends = np.zeros((2, 0), np.int64)
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise InputError(f"edge_index must be 2 × edges integers, not {ends.shape} of {ends.dtype}")
    outside = np.flatnonzero(((ends < 0) | (ends >= nodes)).any(axis=0))
    if len(outside):
        u, v = ends[:, outside[0]]
        raise InputError(
            f"edge_index is out of range: edge {outside[0]} joins nodes {u} and {v}, "
            f"but the nodes are 0 to {nodes - 1}"
        )
    count = ends.shape[1]
    if edge_weight is None and is_large(nodes) and nodes < 2**31:
        return _unweighted(ends.astype(np.int32, copy=False), nodes)
    weights = np.ones(count) if edge_weight is None else on_host(edge_weight).astype(np.float64)
    weights = weights.ravel() if weights.shape == (count, 1) else weights
    if weights.shape != (count,):
        raise InputError(f"edge_weight has shape {weights.shape}, but there are {count} edges")
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise InputError(
            f"edge_weight must be finite and not negative, but edge {bad[0]} has {weights[bad[0]]}"
        )
    keep = (ends[0] != ends[1]) & (weights > 0)
    pair = (ends.min(axis=0).astype(np.int64) * nodes + ends.max(axis=0).astype(np.int64))[keep]
    pair, which = np.unique(pair, return_inverse=True)
    largest = np.zeros(len(pair))
    np.maximum.at(largest, which, weights[keep])
    upper = sp.csr_array((largest, np.divmod(pair, nodes)), (nodes, nodes))
    result = sp.csr_array(upper + upper.T)
    result.sort_indices()
    return result


def arcs(edge_index: Any, nodes: int) -> sp.csr_array:
    """True from each edge's first end to its second, for edges that ``links`` has checked."""
    ends = on_host(edge_index).astype(np.int32 if nodes < 2**31 else np.int64, copy=False)
    return sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (nodes, nodes))


def listed_flow(edge_index: Any, nodes: int) -> np.ndarray | None:
    """Out- and in-degrees, for edges that ``links`` has checked."""
    if edge_index is None or (ends := on_host(edge_index)).size == 0:
        return None
    return np.column_stack([np.bincount(end.astype(np.int64), minlength=nodes) for end in ends])


def flow(edge_index: Any, nodes: int) -> np.ndarray | None:
    """The same, unless the graph is listed as an undirected one is.

    That is in both directions, or once with each pair in the nodes' order.
    """
    if (degrees := listed_flow(edge_index, nodes)) is None:
        return None
    ends = on_host(edge_index)
    in_order = (ends[0] <= ends[1]).all() or (ends[0] >= ends[1]).all()
    return None if in_order or (degrees[:, 0] == degrees[:, 1]).all() else degrees


def named_labels(data: Any, nodes: int, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The classes, as numbers or text, and each node's position among them, or -1.

    Among text, None, NaN and the empty string mean unlabelled.
    """
    data = data.to_homogeneous() if hasattr(data, "to_homogeneous") else data
    given = getattr(data, "y", None)
    y = on_host(np.array(given, object) if isinstance(given, list) else given)
    if y.dtype.kind in "OUS" and y.shape in ((nodes,), (nodes, 1)):
        cells = (y.astype(str) if y.dtype.kind == "S" else y).ravel().tolist()
        if any(isinstance(cell, str) for cell in cells):
            texts = np.array(
                [str(c) if isinstance(c, str | Real) and c == c else "" for c in cells]
            )
            classes = np.unique(texts[texts != ""])
            return classes, positions(texts, classes).clip(UNLABELLED)
        data = SimpleNamespace(y=np.array([c if isinstance(c, Real) else -1 for c in cells], float))
    numbers = labels(data, nodes, role)
    return classes_of(numbers), renumber(numbers, classes_of(numbers))


def by_row(given: Any, nodes: int, role: str) -> np.ndarray:
    """From a mapping: each node's label, or None."""
    if not hasattr(given, "items"):
        raise InputError(f"{role} must map node indices to labels, not {type(given).__name__}")
    y = np.full(nodes, None, object)
    for node, label in given.items():
        node, label = (v.item() if hasattr(v, "item") else v for v in (node, label))
        if not isinstance(node, int) or not 0 <= node < nodes:
            raise InputError(f"{role} has the node {node!r}, but the nodes are 0 to {nodes - 1}")
        y[node] = label
    return y


def answers(
    given: Any, nodes: int, classes: np.ndarray, role: str
) -> tuple[np.ndarray, np.ndarray]:
    """A mapping from node index to label, as the classes with any new ones, and their positions."""
    y = by_row(given, nodes, role)
    own, places = named_labels(SimpleNamespace(y=y), nodes, role)
    if len(own) and (own.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise InputError(
            f"{role} has labels such as {own[0].item()!r}, and the source {classes[0].item()!r}"
        )
    classes = np.union1d(classes, own) if len(own) else classes
    return classes, translate(places, own, classes)


def labels(data: Any, nodes: int, role: str) -> np.ndarray:
    """A class number per node, with -1 for unlabelled (negative or NaN in ``data.y``)."""
    if getattr(data, "y", None) is None:
        raise InputError(f"{role} has no labels (y)")
    y = on_host(data.y)
    if y.shape not in ((nodes,), (nodes, 1)):
        raise InputError(f"{role}: y must have one label for each of {nodes} nodes, not {y.shape}")
    if y.dtype.kind not in "biuf":
        raise InputError(f"{role}: y must hold class numbers, not {y.dtype}")
    y = y.reshape(nodes)
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), -1, y)
        if not np.isfinite(y).all() or (y != np.round(y)).any():
            raise InputError(f"{role}: y must hold whole class numbers, not fractions")
    return np.maximum(y.astype(np.int64), -1)
