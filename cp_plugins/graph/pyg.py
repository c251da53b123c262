"""The places where PyG's objects keep edges, weights and the nodes to train on."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch.utils.data import ConcatDataset, DataLoader, Subset

from cp_plugins.errors import InputError, InputWarning
from cp_plugins.findings import Finding
from cp_plugins.graph.inputs import on_host

_WEIGHTS = ("edge_weight", "weight", "edge_weights", "edge_attr")


def homogeneous(data: Any) -> Any:
    """A ``HeteroData`` with one type of node becomes a ``Data`` with the edges of all types."""
    if not hasattr(data, "to_homogeneous"):
        return data
    if len(data.node_types) != 1:
        raise InputError(
            f"it has the node types {', '.join(data.node_types)}: give one, or to_homogeneous()"
        )
    whole = data.to_homogeneous()
    if any("edge_index" not in store for store in data.edge_stores):
        raise InputError("each type of its edges needs an edge_index")
    return whole


def _entries(matrix: Any, name: str, nodes: int) -> tuple[np.ndarray, Any]:
    if hasattr(matrix, "coo"):  # torch_sparse's SparseTensor
        row, column, values = matrix.coo()
        return np.stack([on_host(row), on_host(column)]), values
    matrix = on_host(matrix)
    matrix = matrix[..., 0] if matrix.shape == (nodes, nodes, 1) else matrix
    if matrix.shape != (nodes, nodes):
        raise InputError(f"{name} has shape {matrix.shape}, but there are {nodes} nodes")
    entries = sp.coo_array(matrix)
    return np.stack([entries.row, entries.col]), entries.data


def are_weights(values: np.ndarray, count: int) -> bool:
    """Whole numbers in ``edge_attr`` are usually types, and several columns are features."""
    return values.size == count and values.dtype.kind == "f" and bool((values > 0).all())


def _weights(data: Any, count: int, found: Any, role: str) -> Any:
    """Values in an adjacency matrix come first, unless they are all 1."""
    found = None if found is None or (on_host(found) == 1).all() else found
    for name in _WEIGHTS:
        if (values := getattr(data, name, None)) is None:
            continue
        values = on_host(values)
        fits = len(values) == count if values.ndim else False
        if name == "weight" and not fits:  # then it is the nodes' or the graph's
            continue
        if found is None and (name != "edge_attr" or are_weights(values, count)):
            found = values
        elif found is None or not np.array_equal(values.ravel(), on_host(found).ravel()):
            warnings.warn(
                f"{role}: {name} is not used. Only one weight for each edge is: put it in "
                "edge_weight",
                InputWarning,
                stacklevel=4,
            )
    return found


def edges(data: Any, role: str, nodes: int = 0) -> tuple[Any, Any]:
    """An ``edge_index`` and any weights."""
    ends, values, nodes = getattr(data, "edge_index", None), None, nodes or np.shape(data.x)[0]
    if ends is not None:
        if hasattr(ends, "coo") or sp.issparse(ends := on_host(ends)):
            ends, values = _entries(ends, "edge_index", nodes)
    elif getattr(data, "adj_t", None) is not None:
        ends, values = _entries(data.adj_t, "adj_t", nodes)
        ends = ends[::-1]
    elif getattr(data, "adj", None) is not None:
        ends, values = _entries(data.adj, "adj", nodes)
    elif getattr(data, "face", None) is not None:
        face = on_host(data.face)
        ends = np.hstack(
            [face[[a, b]] for a in range(len(face)) for b in range(len(face)) if a != b]
        )
    else:
        return None, None
    return ends, _weights(data, ends.shape[-1] if ends.ndim else 0, values, role)


def masked(labels: np.ndarray, data: Any, honour: bool) -> tuple[np.ndarray, list[str]]:
    """The labels to train on, and a warning if a ``train_mask`` would have hidden some."""
    if (mask := getattr(data, "train_mask", None)) is None:
        if honour:
            raise InputError("train_mask is set, but the source has no train_mask")
        return labels, []
    mask = on_host(mask)
    if len(mask) != len(labels) or mask.max(initial=0) > 1:  # then it lists the nodes
        mask = np.isin(np.arange(len(labels)), mask)
    splits = mask.reshape(len(labels), -1).astype(bool)
    if honour and splits.shape[1] > 1:
        raise InputError(f"the source's train_mask has {splits.shape[1]} splits: keep one column")
    if honour:
        return np.where(splits[:, 0], labels, -1), []
    outside = int((~splits[:, 0] & (labels >= 0)).sum())
    doubt = (
        f"{outside:,} source labels outside train_mask were trained on. To leave them out, set "
        "the parameter train_mask to true"
    )
    return labels, [Finding(doubt, "train-mask", outside=outside)] if outside else []


def without(data: Any, name: str) -> Any:
    other = copy.copy(data)
    setattr(other, name, None)
    return other


def as_list(data: Any) -> Any:
    """The graphs of a ``Batch``, a ``Subset`` or a ``DataLoader``, in their dataset's order."""
    if isinstance(data, DataLoader):
        data = data.dataset
    if isinstance(data, Subset | ConcatDataset):
        return [data[k] for k in range(len(data))]
    return data.to_data_list() if hasattr(data, "to_data_list") else data
