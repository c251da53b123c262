"""Tables that describe node pairs and small graphs, for simple models and for read-outs."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_selection import f_classif

from cp_plugins.encodings.scalings import Frequencies
from cp_plugins.encodings.tamed import dense
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import unit_rows
from cp_plugins.graph.items import count_items
from cp_plugins.graph.large import in_chunks, in_threads, some
from cp_plugins.graph.neighbours import averaged, standing, structure
from cp_plugins.graph.operators import inverse, normalise_rows, normalise_symmetric

_COLUMNS = 128  # features that a table shows one by one
_LEAN_COLUMNS = 8  # the same on a large graph
_FILLED = 0.05  # of the nodes; a rarer feature is a word
_ENTRIES = 2_000_000  # multiplied at once, which bounds the memory
_LOPSIDED = 100  # times as many entries in one row as in the other
_SKETCH = 256  # random directions, which keep a cosine to within about 0.06
_LEAN_SKETCH = 16  # the same for the noise on a large graph
_DRAWN = 4096  # random rows, of which each id picks two
Frozen = dict[str, list[float]]
ADAMIC_ADAR, COSINE = 0, 1
"""Columns of ``likeness``."""


def fullest_columns(graph: Graph) -> list[int]:
    """The features that a table shows one by one. Words, which are rare, enter by likeness."""
    filled = np.asarray((graph.matrix != 0).mean(axis=0)).ravel()
    best = np.argsort(-filled, kind="stable")[:_COLUMNS]
    return sorted(best[(filled[best] > _FILLED) | (graph.num_features <= _COLUMNS)].tolist())


def telling_columns(graph: Graph, columns: list[int], classes: np.ndarray) -> list[int]:
    """The few whose values at a pair's ends, or the gap between those, differ most by class.

    A large graph has millions of pairs, and the network sees every feature anyway.
    """
    assert graph.pairs is not None
    rows = some(np.flatnonzero(classes >= 0))
    if len(columns) <= _LEAN_COLUMNS or len(np.unique(classes[rows])) < 2:
        return columns[:_LEAN_COLUMNS]
    first, second = (dense(graph.matrix[end][:, columns]) for end in graph.pairs[:, rows])
    with warnings.catch_warnings(action="ignore"):  # of constant columns, which score NaN
        scores = [f_classif(x, classes[rows])[0] for x in (first, second, np.abs(first - second))]
    best = np.argsort(-np.nan_to_num(scores).max(0), kind="stable")[:_LEAN_COLUMNS]
    return sorted(np.array(columns)[best].tolist())


def _looked_up(short: sp.csr_array, long: sp.csr_array, pairs: np.ndarray) -> np.ndarray:
    """``dots`` in a time that goes by the first matrix's rows alone."""
    long = long.sorted_indices().tocoo()
    keys = np.append(long.row.astype(np.int64) * long.shape[1] + long.col, np.iinfo(np.int64).max)
    cost = np.cumsum(np.diff(short.indptr)[pairs[0]]) // _ENTRIES
    found = []
    for u, v in np.split(pairs, np.flatnonzero(np.diff(cost)) + 1, axis=1):
        own = short[u].tocoo()
        wanted = v[own.row].astype(np.int64) * long.shape[1] + own.col
        places = np.searchsorted(keys, wanted)
        products = own.data * np.append(long.data, 0)[places] * (keys[places] == wanted)
        found.append(np.bincount(own.row, products, len(u)))
    return np.concatenate(found)


def dots(first: Any, second: Any, pairs: np.ndarray) -> np.ndarray:
    """The product of row u of one matrix and row v of another, for each pair (u, v)."""
    if not (sp.issparse(first) and sp.issparse(second)):
        return _multiplied(first, second, pairs)
    own, other = np.diff(first.indptr)[pairs[0]], np.diff(second.indptr)[pairs[1]]
    at_first, at_second = own > _LOPSIDED * (other + 1), other > _LOPSIDED * (own + 1)
    even = ~at_first & ~at_second
    found = np.zeros(len(own), np.result_type(first.dtype, second.dtype))
    found[even] = _multiplied(first, second, pairs[:, even])
    if not even.all():  # or a hub's whole row would be gone through for each of its edges
        found[at_second] = _looked_up(first, second, pairs[:, at_second])
        found[at_first] = _looked_up(second, first, pairs[::-1, at_first])
    return found


def _multiplied(first: Any, second: Any, pairs: np.ndarray) -> np.ndarray:
    sizes = [
        np.diff(m.indptr) if sp.issparse(m) else np.full(len(m), m.shape[1])
        for m in (first, second)
    ]
    cost = np.cumsum(sizes[0][pairs[0]] + sizes[1][pairs[1]]) // _ENTRIES

    def products(chunk: np.ndarray) -> np.ndarray:
        u, v = first[chunk[0]], second[chunk[1]]
        sparse = sp.issparse(u) or sp.issparse(v)
        return (u * v).sum(axis=1) if sparse else np.einsum("ij,ij->i", u, v)

    chunks = np.split(pairs, np.flatnonzero(np.diff(cost)) + 1, axis=1)
    return np.concatenate(in_threads(products, chunks) if chunks[1:] else [products(pairs)])


def _kept(frozen: Frozen, name: str, measure: Callable[[], np.ndarray]) -> np.ndarray:
    """What was measured on the target as a whole or, the first time, on this graph."""
    if name not in frozen:
        frozen[name] = measure().tolist()
    return np.array(frozen[name], np.float32)


def _centred_units(x: np.ndarray, mean: np.ndarray, scale: Any = 1) -> np.ndarray:
    return in_chunks(len(x), lambda rows: unit_rows((x[rows] - mean) * scale), in_threads)


def directions(graph: Graph, frozen: Frozen | None = None) -> Any:
    """Rows of length 1: TF-IDF for words, and standard scores for anything else."""
    x, frozen = graph.matrix, {} if frozen is None else frozen
    if "idf" in frozen or (sp.issparse(x) and "mean" not in frozen):
        idf = _kept(frozen, "idf", lambda: Frequencies.of(x).idf)
        return sp.csr_array(unit_rows(sp.csr_array(x * idf)))
    x = dense(x)
    mean, spread = (
        _kept(frozen, "mean", lambda: x.mean(0)),
        _kept(frozen, "spread", lambda: x.std(0)),
    )
    return _centred_units(x, mean, inverse(spread))


def _noise(graph: Graph, by_ids: bool, width: int) -> np.ndarray:
    """A random row for each node, which its id decides, or else its position."""
    rng = np.random.default_rng(1)
    if not by_ids or graph.node_ids is None:
        return rng.standard_normal((graph.num_nodes, width), np.float32)
    hashes = pd.util.hash_array(graph.node_ids.astype(object), categorize=False)
    sizes, signs = rng.standard_normal((2, _DRAWN, width), np.float32)
    return sizes[hashes % _DRAWN] * np.sign(signs)[hashes // _DRAWN % _DRAWN]


def sketch(x: Any) -> np.ndarray:
    """Wide rows in fewer columns, with about the same products."""
    if x.shape[1] <= _SKETCH:
        return dense(x)
    return x @ np.random.default_rng(0).standard_normal((x.shape[1], _SKETCH), np.float32)


def likeness(
    graph: Graph,
    pairs: np.ndarray,
    frozen: Frozen | None = None,
    by_ids: bool = False,
    lean: bool = False,
) -> np.ndarray:
    """Adamic-Adar, the features' cosine, and further measures of shared neighbours and features."""
    links = sp.csr_array(graph.links.sign())
    frozen = {} if frozen is None else frozen
    x = directions(graph, frozen)
    degrees = np.diff(links.indptr)
    smooth = normalise_symmetric(graph.looped).astype(np.float32)
    common = dots(links, links, pairs).astype(float)
    adamic, resource = np.zeros((2, len(common)))
    if (meet := common > 0).any():
        for sums, weights in ((adamic, np.log(np.maximum(degrees, 1))), (resource, degrees)):
            entries = inverse(weights)[links.indices], links.indices, links.indptr
            sums[meet] = dots(sp.csr_array(entries, links.shape), links, pairs[:, meet])
    low, high = np.sort(degrees[pairs], axis=0)
    found = [adamic, dots(x, x, pairs), np.log1p(common), resource]
    found += [common / np.maximum(low + high - common, 1), np.log1p(low), np.log1p(high)]
    # Smoothed noise is alike where random walks meet.
    noise = _noise(graph, by_ids, _LEAN_SKETCH if lean else _SKETCH)
    for name, h in (("features", sketch(x)), ("noise", noise)):
        for steps in (1, 3):
            for _ in range(steps):
                h = averaged(smooth, h)
            unit = _centred_units(h, _kept(frozen, f"{name} {steps}", partial(h.mean, 0)))
            found.append(dots(unit, unit, pairs))
    return np.column_stack(found)


def _with_own(graph: Graph, parts: list[np.ndarray], rows: slice = slice(None)) -> np.ndarray:
    own = [] if graph.item_features is None else [graph.item_features[rows]]
    if any(map(sp.issparse, own)):
        return sp.hstack([sp.csr_array(np.hstack(parts)), *own], format="csr")
    return np.hstack([*parts, *own], dtype=np.float32)


def direction(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """Whether the reverse exists, the paths of two edges by their ways, and the ends' standing."""
    arcs = graph.arcs
    ways = arcs, sp.csr_array(arcs.T)
    paths = [dots(first, second, pairs) for first in ways for second in ways]
    nodes = np.hstack([structure(graph, True)[:, 1:], standing(graph, True)])
    return np.column_stack([arcs[tuple(pairs[::-1])], *np.log1p(paths), *nodes[pairs]])


def pair_table(graph: Graph, state: Mapping[str, Any], frozen: Frozen) -> np.ndarray:
    """Likeness, the weight, and the ends' features: in their order only if that means something.

    ``state`` is the head's. With its ``arcs``, the table has the measures of ``direction`` too.
    """
    columns, directed, arcs = state["columns"], state["directed"], state.get("arcs", False)
    assert graph.pairs is not None
    x = np.hstack([dense(graph.matrix[:, columns]), np.log1p(np.diff(graph.links.indptr))[:, None]])
    x, pairs = x.astype(np.float32), graph.pairs
    alike = np.column_stack(
        [
            likeness(graph, pairs, frozen, state.get("by_ids", False), state.get("lean", False)),
            np.log1p(graph.links[tuple(pairs)]),
        ]
    )
    ways = direction(graph, pairs) if arcs else alike[:, :0]

    def table(rows: slice) -> np.ndarray:
        first, second = x[pairs[:, rows]]
        ends = [first, second] if directed else [first + second]
        parts = [alike[rows], *ends, ways[rows], np.abs(first - second)]
        return _with_own(graph, parts, rows)

    if sp.issparse(graph.item_features):
        return table(slice(None))
    return in_chunks(pairs.shape[1], table, in_threads)


def membership(graph: Graph) -> sp.csr_array:
    """Graphs × nodes."""
    entries = np.ones(graph.num_nodes, np.float32), (graph.members, np.arange(graph.num_nodes))
    return sp.csr_array(entries, (count_items(graph), graph.num_nodes))


def graph_table(graph: Graph, columns: list[int]) -> np.ndarray:
    """Sizes, and the sums and means of features, degrees, triangles and neighbours' likeness."""
    links = sp.csr_array(graph.links.sign())
    members = membership(graph)
    degrees = np.diff(links.indptr)
    ends = np.array(links.nonzero())
    triangles = np.bincount(ends[0], dots(links, links, ends), graph.num_nodes) / 2
    own = dense(graph.matrix[:, columns])
    x = np.column_stack(
        [
            degrees,
            np.eye(7)[np.minimum(degrees, 6)],
            triangles,
            2 * triangles * inverse(degrees * (degrees - 1.0)),
            own,
            own * (normalise_rows(links) @ own),
        ]
    )
    sizes = members.sum(axis=1)[:, None]
    sums = members @ x
    return _with_own(graph, [np.log(sizes), sums / sizes, np.sign(sums) * np.log1p(np.abs(sums))])
