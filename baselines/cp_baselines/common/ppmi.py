"""Positive pointwise mutual information between nodes, in two published forms."""

import numpy as np
import scipy.sparse as sp

from cp_baselines.common.walks import random_walks
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, inverse, normalise_rows, normalise_symmetric

MAX_ENTRIES = 256
"""A row of the three-step matrix keeps this many of its largest entries."""
WALKS, LONGEST = 40, 10
_BLOCK_ENTRIES = 2**22
_HUB = 100  # a hub joins more pairs of neighbours than this many times the stored edges


def _positive_log(matrix: sp.csr_array, factors: np.ndarray) -> sp.csr_array:
    """max(0, log(M_ij · factors_j)) on the stored entries."""
    result = sp.csr_array(matrix, copy=True)
    result.data = np.log(np.maximum(result.data * factors[result.indices], 1))
    result.eliminate_zeros()
    return result


def _keep_largest(matrix: sp.csr_array, count: int) -> sp.csr_array:
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # lets go of the unused part of the arrays


def step_ppmi(links: sp.csr_array, max_entries: int = MAX_ENTRIES) -> sp.csr_array:
    """max(0, log(N M_ij / c_j)), for M = P + P²/2 + P³/3 without its diagonal, rows normalised.

    Three steps can reach nearly every node, so M is only ever held a block of rows at a time.
    Its column sums c come from products with vectors. Walks are not followed out of a hub, where
    they would spread too thinly to count, at a cost quadratic in its degree.
    """
    nodes, p = links.shape[0], normalise_rows(links)
    ordinary = np.diff(links.indptr).astype(float) ** 2 <= _HUB * links.nnz
    q = p if ordinary.all() else sp.csr_array(sp.diags_array(ordinary * 1.0) @ p)
    reach = np.ones(nodes)
    for step in (q, q, p):
        reach = np.minimum(step.astype(bool) @ reach + 1, nodes)
    cuts = np.flatnonzero(np.diff(reach.cumsum() // _BLOCK_ENTRIES)) + 1
    blocks = [slice(a, b) for a, b in zip([0, *cuts], [*cuts, nodes], strict=True)]

    back, home = sp.csr_array(p.T), sp.csr_array(q.T)
    diagonal = np.concatenate([((p[b] / 2 + p[b] @ q / 3) * home[b]).sum(axis=1) for b in blocks])
    scale = inverse((p.sum(axis=1) > 0) * (1 + 1 / 2 + 1 / 3) - diagonal)
    one = back @ scale
    columns = one + back @ (one / 2 + back @ one / 3) - diagonal * scale
    factors = nodes * inverse(columns)

    parts = []
    for b in blocks:
        m = sp.csr_array(p[b] + (p[b] / 2 + p[b] @ q / 3) @ q)
        rows = np.repeat(np.arange(b.start, b.stop), np.diff(m.indptr))
        m.data *= scale[rows] * (rows != m.indices)
        parts.append(_keep_largest(_positive_log(m, factors), max_entries))
    return sp.csr_array(sp.vstack(parts))


def visit_counts(links: sp.csr_array) -> sp.csr_array:
    """How often 40 walks from each node, of 1 to 10 steps, step on each other node.

    The seed is fixed, so that the matrix depends on the graph alone.
    """
    nodes, rng, parts = links.shape[0], np.random.default_rng(0), []
    size = _BLOCK_ENTRIES // (WALKS * LONGEST)
    for first in range(0, nodes, size):
        block = np.arange(first, min(first + size, nodes))
        starts = block.repeat(WALKS)
        visited = random_walks(links, starts, LONGEST + 1, seed=first)[:, 1:]
        lengths = rng.integers(1, LONGEST + 1, len(starts))
        walk, position = np.nonzero((visited >= 0) & (np.arange(LONGEST) < lengths[:, None]))
        entries = (starts[walk] - first, visited[walk, position])
        parts.append(sp.csr_array((np.ones(len(walk)), entries), (len(block), nodes)))
    return sp.csr_array(sp.vstack(parts))


def walk_ppmi(counts: sp.csr_array) -> sp.csr_array:
    """UDAGCN's global operator. Messages go from a walk's start to the nodes that it visits."""
    shares = normalise_rows(counts)
    columns = shares.sum(axis=0)
    m = _positive_log(shares, np.count_nonzero(columns) / LONGEST * inverse(columns))
    m = m + sp.diags_array((counts.diagonal() == 0).astype(float))
    return sp.csr_array(normalise_symmetric(m).T)


def host_step_ppmi(graph: Graph) -> sp.csr_array:
    return graph.cached("step-ppmi", lambda: step_ppmi(graph.links))


def step_operator(graph: Graph) -> Operator:
    """The three-step PPMI with rows normalised."""
    return graph.operator("step-ppmi-rows", lambda: normalise_rows(host_step_ppmi(graph)))


def walk_operator(graph: Graph) -> Operator:
    return graph.operator("walk-ppmi", lambda: walk_ppmi(visit_counts(graph.links)))
