"""How far a model leans on each column: how much its answers move when that column is shuffled."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from cp_plugins.analysis.columns import own_features
from cp_plugins.graph import Graph
from cp_plugins.graph.sampling import part_of

_NODES = 10_000  # of a larger graph, since each column costs a prediction


def _shuffled(graph: Graph, features: np.ndarray, order: np.ndarray) -> Graph:
    x = graph.matrix
    chosen = np.isin(np.arange(x.shape[1]), features).astype(np.float32)
    if sp.issparse(x):
        return graph.with_features(sp.csr_array(x * (1 - chosen)) + sp.csr_array(x[order] * chosen))
    return graph.with_features(np.where(chosen, x[order], x))


def importance(
    probabilities: Callable[[Graph], np.ndarray], graph: Graph, columns: Sequence[str]
) -> dict[str, float]:
    """From 0 to about 1, the largest first. At 1, the answers are as far off as another row's."""
    if graph.rows_are_nodes and graph.num_nodes > _NODES:
        graph = part_of(graph, _NODES)
    places, names = own_features(graph)
    order = np.random.default_rng(0).permutation(graph.num_nodes)
    open_rows = slice(None) if graph.visible is None else graph.visible < 0
    usual = probabilities(graph)[open_rows]
    if not len(usual):
        return {}
    others = order if graph.visible is None else np.random.default_rng(0).permutation(len(usual))
    whole = max(np.abs(usual - usual[others]).mean(), 1e-9)
    found = {}
    for column in columns:
        changed = probabilities(_shuffled(graph, places[names == column], order))[open_rows]
        found[column] = min(float(np.abs(changed - usual).mean() / whole), 1.0)
    return dict(sorted(found.items(), key=lambda item: -item[1]))
