"""The encoding ``shared``: it stresses what the two graphs, and linked nodes, have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.linalg import lu
from torch import Tensor

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.scalings import Frequencies, host_features
from cp_plugins.graph import Graph
from cp_plugins.graph.distances import unit_rows
from cp_plugins.graph.operators import normalise_symmetric
from cp_plugins.nn.frozen import Frozen
from cp_plugins.registry.builtin import cp_encodings, defaults

_DEFAULT = defaults(cp_encodings(), "shared")

LENGTH = 5.5
"""The mean length of a row, so that one weight decay suits all data. It is that of 30 words."""
_TALL = 20_000  # features
_MANY_ROWS = 20_000
_NARROW = 4  # features for each direction of the basis
_ITERATIONS = 12  # with few, the random start moves target scores by a point


def overlap(first: Any, second: Any) -> np.ndarray:
    """For each column, the geometric over the arithmetic mean of its two shares of the entries."""
    p, q = (c / c.sum() for c in ((m != 0).sum(axis=0) + 0.5 for m in (first, second)))
    return 2 * np.sqrt(p * q) / (p + q)


def _product(x: Any, a: sp.csr_array, rank: int) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplies by XᵀÂ²X, which is formed once if X is tall and narrow."""
    if sp.issparse(x) or len(x) < _MANY_ROWS or x.shape[1] > _NARROW * rank:
        return lambda basis: x.T @ (a @ (a @ (x @ basis)))
    smooth = a @ x
    return (smooth.T @ smooth).dot


def smooth_basis(
    features: Sequence[Any], graphs: Sequence[Graph], rank: int, iterations: int = _ITERATIONS
) -> np.ndarray:
    """The leading eigenspace of Σ XᵀÂ²X over the graphs, by subspace iteration from a fixed start.

    Its directions are those along which features vary most after averaging over neighbours.
    """
    operators = [normalise_symmetric(graph.looped).astype(np.float32) for graph in graphs]
    basis = np.random.default_rng(0).normal(size=(features[0].shape[1], rank)).astype(np.float32)
    products = [_product(x, a, rank) for x, a in zip(features, operators, strict=True)]
    for left in reversed(range(iterations)):
        basis = np.sum([product(basis) for product in products], axis=0)
        # LU keeps the same nested spans as QR, at a fraction of its cost. It may flip a sign.
        tall = left and len(basis) > _TALL
        basis = lu(basis, permute_l=True)[0] if tall else np.linalg.qr(basis)[0]
    return basis


def _as_sparse(x: np.ndarray) -> sp.csr_array:
    """Without the coordinates of every entry, which SciPy would list first."""
    whole = np.int32 if x.size < 2**31 else np.int64
    columns = np.tile(np.arange(x.shape[1], dtype=whole), len(x))
    result = sp.csr_array(
        (x.ravel(), columns, x.shape[1] * np.arange(len(x) + 1, dtype=whole)), x.shape
    )
    result.eliminate_zeros()
    return result


class Shared(Encoding):
    """[X ‖ emphasis · X V], for weighted features X and a smooth basis V.

    Under weight decay, the basis is cheap to use and single features are dear. If the source's
    features are sparse and not negative, they are taken for words: they get TF-IDF, and those
    that are far commoner in one graph are damped.
    """

    words: Tensor
    weights: Tensor
    basis: Tensor

    def __init__(
        self,
        features: int,
        rank: int = _DEFAULT.rank,
        emphasis: float = _DEFAULT.emphasis,
        damping: float = _DEFAULT.damping,
    ) -> None:
        super().__init__()
        rank, self.emphasis, self.damping = min(rank, features), emphasis, damping
        self.width = features + rank
        self.register_buffer("words", torch.tensor(False))
        self.register_buffer("weights", torch.ones(features))
        self.register_buffer("basis", torch.zeros(features, rank))
        self.frequencies = Frozen(Frequencies)

    def freeze(self, graph: Graph) -> None:
        if self.words:
            self.frequencies.state = Frequencies.of(graph.matrix)

    def _plain(self, graph: Graph) -> Any:
        if self.frequencies.fitted:
            return self.frequencies.state.weigh(graph.matrix)
        return host_features(graph, "tfidf" if self.words else "raw")

    def _weighted(self, graph: Graph) -> Any:
        x = self._plain(graph) * self.weights.numpy()
        return sp.csr_array(x) if sp.issparse(x) else x

    def fit(self, graphs: Sequence[Graph]) -> None:
        source = graphs[0].matrix
        signed = graphs[0].is_embedded
        self.words.fill_(
            sp.issparse(source) and bool(((source.data >= 0) | signed[source.indices]).all())
        )
        length = np.mean([np.sqrt((self._plain(g) ** 2).sum(axis=1)).mean() for g in graphs])
        self.weights.fill_(LENGTH / (float(length) or 1))
        if self.words:
            self.weights *= torch.from_numpy(overlap(source, graphs[-1].matrix) ** self.damping)
        if rank := self.basis.shape[1]:
            rows = [unit_rows(self._weighted(graph)) for graph in graphs]
            self.basis.copy_(torch.from_numpy(smooth_basis(rows, graphs, rank)))

    def coordinates(self, graph: Graph) -> np.ndarray:
        """X V."""
        return self._weighted(graph) @ self.basis.numpy()

    @property
    def by_rows(self) -> bool:  # type: ignore[override]
        return not self.words

    def forward(self, graph: Graph) -> Any:
        x = self._weighted(graph)
        smooth = self.emphasis * (x @ self.basis.numpy())
        return sp.hstack([x, _as_sparse(smooth)]) if sp.issparse(x) else np.hstack([x, smooth])

    def unfold(self, graph: Graph, weight: np.ndarray) -> tuple[Any, np.ndarray]:
        own, low_rank = np.split(weight, [len(self.basis)])
        return self._weighted(graph), own + self.emphasis * self.basis.numpy() @ low_rank
