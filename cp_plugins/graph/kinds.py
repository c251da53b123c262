"""A ``HeteroData`` with several kinds of node, as one graph whose edges are in relations."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.errors import InputError, listed
from cp_plugins.graph.graph import Graph, LabelledGraph
from cp_plugins.graph.inputs import features, on_host
from cp_plugins.graph.relations import Relations, arcs_between
from cp_plugins.graph.split import Split


def has_kinds(data: Any) -> bool:
    return hasattr(data, "to_homogeneous") and len(data.node_types) > 1


def labelled_kind(data: Any) -> str:
    kinds = [kind for kind in data.node_types if "y" in data[kind]]
    if len(kinds) != 1:
        raise InputError(
            f"one of the node types {listed(data.node_types)} must have y, and {len(kinds)} have"
        )
    return kinds[0]


def _own_features(data: Any, kind: str) -> sp.csr_array:
    """With a column of ones, which says what kind a node is."""
    if not data[kind].num_nodes:
        raise InputError(f"the node type {kind} needs x or num_nodes")
    ones = sp.csr_array(np.ones((data[kind].num_nodes, 1), np.float32))
    return sp.hstack([ones, sp.csr_array(features(data[kind].x))]) if "x" in data[kind] else ones


def _ends(data: Any, relation: tuple[str, str, str], starts: dict[str, int]) -> np.ndarray:
    first, _, second = relation
    if "edge_index" not in data[relation]:
        raise InputError(f"the edge type {' '.join(relation)} needs an edge_index")
    if unused := {"edge_weight", "edge_attr"} & set(data[relation].keys()):
        raise InputError(f"{' '.join(relation)}: with several node types, delete its {min(unused)}")
    ends = on_host(data[relation].edge_index).astype(np.int64)
    if ((ends < 0) | ([data[first].num_nodes, data[second].num_nodes] <= ends.T).T).any():
        raise InputError(f"the edge_index of {' '.join(relation)} is out of range")
    return ends + np.array([[starts[first]], [starts[second]]])


def flattened(data: Any, first: str) -> LabelledGraph:
    """The nodes of the ``first`` kind keep their numbers. Each kind has columns of its own."""
    if first not in data.node_types:
        raise InputError(f"the graph lacks the node type {first}, which the model labels")
    kinds = [first, *sorted({*data.node_types} - {first})]
    blocks = [_own_features(data, kind) for kind in kinds]
    sizes = [block.shape[0] for block in blocks]
    starts = dict(zip(kinds, np.cumsum([0, *sizes]).tolist(), strict=False))
    ends = {" ".join(relation): _ends(data, relation, starts) for relation in data.edge_types}
    graph = Graph(sp.block_diag(blocks, "csr"), np.hstack([np.zeros((2, 0), int), *ends.values()]))
    graph.relations = Relations(
        {k: arcs_between(own[0], own[1], sum(sizes)) for k, own in ends.items()}
    )
    graph.asked = sizes[0]
    graph.featureless = "x" not in data[first]
    if "y" not in data[first]:
        return LabelledGraph(graph)
    y = on_host(data[first].y)
    y = y.astype(object if y.dtype.kind in "OUS" else float)
    return LabelledGraph(graph, _padded(y, graph.num_nodes, np.nan))


def _padded(values: np.ndarray, count: int, filling: Any) -> np.ndarray:
    rest = np.full((count - len(values), *values.shape[1:]), filling, values.dtype)
    return np.concatenate([values, rest])


def widened(split: Split, graph: Graph, labelled: np.ndarray) -> Split:
    """From a split of the nodes that are asked about, to one of all nodes."""
    count = graph.asked or graph.num_nodes
    times, groups = split.time_numbers(count), split.group_numbers(count)
    return replace(
        split,
        rows=_padded(split.target(labelled[:count]), graph.num_nodes, False),
        times=None if times is None else _padded(times, graph.num_nodes, np.nan),
        groups=None if groups is None else _padded(groups.astype(float), graph.num_nodes, np.nan),
    )
