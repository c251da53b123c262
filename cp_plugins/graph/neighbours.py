"""What a node's neighbours add to its features: their mean, and their number."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.large import blank, is_large
from cp_plugins.graph.operators import normalise_rows
from cp_plugins.kernels import sparse


def averaging(graph: Graph) -> sp.csr_array:
    """The matrix that takes the neighbours' mean. An isolated node is its own neighbour."""

    def build() -> sp.csr_array:
        alone = sp.diags_array((np.diff(graph.links.indptr) == 0).astype(graph.links.dtype))
        if not is_large(graph.num_nodes):
            return normalise_rows(graph.links + alone).astype(np.float32)
        result = sp.csr_array(graph.links + alone, dtype=np.float32)
        result.data /= result.sum(axis=1).repeat(np.diff(result.indptr))
        return result

    return graph.plainest.cached("averaging", build)


def averaged(mean: sp.csr_array, values: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """These rows of ``mean @ values``: on a large graph, in threads and in single precision."""
    if not is_large(len(values)):
        return (mean @ values)[rows]
    start, stop, _ = rows.indices(len(values))
    values = np.ascontiguousarray(values, np.float32)
    out = blank((stop - start, values.shape[1]))
    sparse.step(mean.indptr[start : stop + 1], mean.indices, mean.data, values, 1.0, out, 0.0, out)
    return out


def structure(graph: Graph, directed: Any) -> np.ndarray:
    """Log degree and, for a model of directed graphs, log out- and in-degree."""
    degrees = np.diff(graph.links.indptr)[:, None]
    flow = np.tile(degrees / 2, 2) if graph.flow is None else graph.flow
    return np.log1p(np.hstack([degrees, flow]) if directed else degrees).astype(np.float32)


def returned_share(graph: Graph) -> np.ndarray:
    """For each node, the share of its neighbours with which it has an edge in both directions."""
    arcs = graph.arcs
    return (arcs * arcs.T).sum(axis=1) / np.maximum(np.diff(graph.links.indptr), 1)


def standing(graph: Graph, directed: bool) -> np.ndarray:
    """A node's place in the graph beyond its degree: its neighbours' degrees, and reciprocity."""

    def build() -> np.ndarray:
        own = structure(graph, directed)
        mean = averaging(graph)
        attention = mean.T @ np.ones(graph.num_nodes, np.float32)  # a step of PageRank
        columns = [np.log1p(attention), np.log1p(mean.T @ attention)]
        if directed:
            own = np.column_stack([own, returned_share(graph), own[:, 1] - own[:, 2]])
            columns.append(own[:, -2:])
        return np.column_stack([*columns, mean @ own]).astype(np.float32)

    return graph.plainest.cached(("standing", directed), build)
