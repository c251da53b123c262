"""Tells which rows of two graphs are the same rows.

Equal ids do not settle that: unrelated exports both count from 0, and a later export has the same
customers in another state. So their features, or their edges, must agree too.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.items import behind, count_items
from cp_plugins.graph.large import in_chunks, in_threads

_NUMBER = r"(?:0|[1-9][0-9]{0,17})"  # grouped, since pandas 2.2 only puts ^ and $ around it
_MOST = 0.5  # of the way from chance to full agreement; so up to half of the rows may be edited
_NO_EVIDENCE = 0.9  # features say nothing if two random rows agree this often


def _hashed(numbers: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(numbers.astype(np.int64)).view(np.int64)


def _is_number(ids: np.ndarray) -> np.ndarray:
    return pd.Series(ids, dtype="string[pyarrow]").str.fullmatch(_NUMBER).to_numpy(bool)


def only_count(ids: np.ndarray) -> bool:
    """Whether these ids are row numbers, from 0 or 1."""
    return bool(_is_number(ids).all() and ids.astype(np.int64).max() <= len(ids))


def row_keys(graph: Graph) -> np.ndarray:
    """A hash of each row's id. Its position stands in if there is none, so ``"7"`` is row 7."""
    graph = behind(graph)
    if (ids := graph.row_ids) is None:
        return _hashed(np.arange(count_items(graph)))
    return graph.cached("row keys", lambda: _keys(ids))


def _keys(ids: np.ndarray) -> np.ndarray:
    numbers = _is_number(ids)
    keys = np.empty(len(ids), np.int64)
    keys[numbers] = _hashed(ids[numbers])
    keys[~numbers] = pd.util.hash_array(ids[~numbers].astype(object), categorize=False).view(
        np.int64
    )
    return keys


def are_numbered(graph: Graph) -> bool:
    graph = behind(graph)
    return graph.row_ids is None or graph.numbered


def share_ids(source: Graph, target: Graph) -> bool:
    """Whether some ids are in both, and are more than row numbers."""
    return not are_numbered(source) and bool(np.isin(row_keys(target), row_keys(source)).any())


def _projected(matrix: np.ndarray, seed: int, without: np.ndarray | None) -> np.ndarray:
    direction = 1 + np.random.RandomState(seed).random_sample((matrix.shape[1],))  # a fixed stream
    if without is not None and len(without) == matrix.shape[1]:
        direction[without] = 0
    if sp.issparse(matrix):
        return matrix @ direction
    return in_chunks(len(matrix), lambda rows: matrix[rows] @ direction, in_threads)


def feature_marks(graph: Graph) -> np.ndarray:
    """A number for each row, which is the same for rows with the same features."""
    graph = behind(graph)
    marks = _projected(graph.matrix, 0, graph.relative.get("nodes")) * (not graph.featureless)
    if graph.pairs is not None:
        marks = marks[graph.pairs].sum(0)
    elif graph.members is not None:
        marks = np.bincount(graph.members, marks)
    if graph.item_features is not None:
        marks = marks + _projected(graph.item_features, 1, graph.relative.get("items"))
    return marks.astype(np.float32)


def neighbour_marks(graph: Graph) -> np.ndarray:
    """The same for nodes with the same neighbours. It is NaN for rows without any."""
    graph = behind(graph)
    if graph.pairs is not None or graph.members is not None:
        return np.full(count_items(graph), np.nan, np.float32)
    marks = graph.links.sign() @ (row_keys(graph) / 2.0**63)
    return np.where(np.diff(graph.links.indptr) > 0, marks, np.nan).astype(np.float32)


def seals(graph: Graph, shift: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row's id with its features, or else its neighbours; and which rows have one.

    With a ``shift``, each id goes with another row's.
    """
    bare = behind(graph).featureless and behind(graph).item_features is None
    marks = neighbour_marks(graph) if bare else feature_marks(graph)
    keys = np.roll(row_keys(graph), shift)
    return _hashed(keys + marks.view(np.int32)), ~np.isnan(marks)


def matched(keys: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the keys that both have, in each."""
    first = np.flatnonzero(~pd.Index(among).duplicated())
    places = pd.Index(among[first]).get_indexer(keys)
    return np.flatnonzero(places >= 0), first[places[places >= 0]]


def mostly_agree(marks: np.ndarray, others: np.ndarray, rows: np.ndarray) -> bool | None:
    """Whether ``marks`` equal those of these rows of ``others``. None if that would say nothing."""
    usable = ~np.isnan(marks)
    if not usable.any():
        return None
    counts = pd.Series(others).value_counts()
    chance = (counts.reindex(marks[usable], fill_value=1).mean() - 1) / max(len(others) - 1, 1)
    if chance > _NO_EVIDENCE:
        return None
    agreement = np.isclose(marks, others[rows], rtol=1e-6, atol=0)[usable].mean()
    return bool(agreement - chance >= _MOST * (1 - chance))


def _edges_remain(source: Graph, target: Graph, here: np.ndarray, there: np.ndarray) -> bool:
    if source.pairs is not None or source.members is not None:
        return not are_numbered(source)  # then ids are all that there is to go by
    before = source.links[here][:, here].sign()
    after = target.links[there][:, there].sign()
    chance = after.nnz / len(there) ** 2
    return before.nnz > 0 and (before * after).sum() / before.nnz - chance >= _MOST * (1 - chance)


def shared_rows(source: Graph, target: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the target has from the source, as places in each."""
    here, there = matched(row_keys(source), row_keys(target))
    if len(here):
        agree = mostly_agree(feature_marks(source)[here], feature_marks(target), there)
        if agree or (agree is None and _edges_remain(source, target, here, there)):
            return here, there
    return here[:0], there[:0]
