"""Random walks from a batch's roots: with NumPy on the host, and with torch on a GPU."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from cp_plugins.graph.graph import Graph
from cp_plugins.graph.sampling import Roots

_ON_DEVICE = 2**29  # of a graph's features, which is 2 GB


@dataclass(frozen=True)
class Walks:
    """Tensors are roots × walks. Each root's first walk has no step."""

    visited: Graph
    """The features of the nodes at which they end."""
    rows: Tensor
    """Each walk's end among those."""
    lengths: Tensor
    factors: Tensor
    """√(d̃_i / d̃_j), over the number of a root's walks that are expected to have that length."""


def walk(roots: Roots, chances: np.ndarray) -> Walks:
    """A root's walks have lengths that are spaced evenly by these chances, of which the first is 0.

    Rows of sparse or very many features are cut out on the host, so their walks stay there too.
    """
    whole = roots.whole
    fits = whole.num_nodes * whole.num_features <= _ON_DEVICE and not sp.issparse(roots.matrix)
    if whole.device.type == "cpu" or not fits:
        return _on_host(roots, chances)
    return _on_device(roots, chances)


def _on_host(roots: Roots, chances: np.ndarray) -> Walks:
    rng = np.random.default_rng(roots.seed)
    spaced = (rng.random((roots.num_nodes, 1)) + np.arange(roots.walks)) / roots.walks
    lengths = np.searchsorted(chances.cumsum(), spaced * (1 - 1e-9), "right")
    lengths = np.column_stack([np.zeros(roots.num_nodes, np.uint8), lengths.astype(np.uint8)])
    ends, factors = roots.ends(lengths, rng)
    factors[:, 1:] /= roots.walks * chances[lengths[:, 1:]]
    visited, places = np.unique(ends, return_inverse=True)
    rows, powers = (
        torch.as_tensor(k.reshape(ends.shape), dtype=torch.long, device=roots.device)
        for k in (places, lengths)
    )
    return Walks(roots.whole.rows(visited), rows, powers, roots.place(factors))


class _Steps:
    """A + I on the device. A step takes the entry at a random point of its row's running weight."""

    def __init__(self, graph: Graph) -> None:
        looped = sp.csr_array(graph.looped)
        running = np.append(0, looped.data.cumsum(dtype=np.float64))
        self.running, self.starts, self.columns = (
            torch.as_tensor(part, device=graph.device)
            for part in (running, looped.indptr.astype(np.int64), looped.indices)
        )
        self.degrees = self.running[self.starts].diff()

    def hop(self, nodes: Tensor) -> Tensor:
        drawn = torch.rand(nodes.shape, dtype=torch.float64, device=nodes.device)
        point = self.running[self.starts[nodes]] + drawn * self.degrees[nodes]
        places = torch.searchsorted(self.running, point, right=True)
        return self.columns[places.minimum(self.starts[nodes + 1]) - 1].long()


class _Gathered(Graph):
    """Rows of features that were picked on the device."""

    def __init__(self, whole: Graph, rows: Tensor) -> None:
        vars(self).update(vars(whole.rows(slice(0))), num_nodes=len(rows))
        del self.matrix
        self._whole, self._rows = whole, rows

    @cached_property
    def matrix(self) -> Any:  # type: ignore[override]
        return self._whole.rows(self._rows.cpu().numpy()).matrix

    @property
    def x(self) -> Tensor:
        return self._whole.x[self._rows]  # type: ignore[index]


def _on_device(roots: Roots, chances: np.ndarray) -> Walks:
    """No shape depends on a draw, so the host never waits. The draws are torch's own."""
    whole, device, count = roots.whole, roots.device, roots.walks
    steps = whole.cached("steps", lambda: _Steps(whole))
    longest = int(np.flatnonzero(chances)[-1])
    chance = roots.place(chances[: longest + 1])
    offsets = torch.rand(roots.num_nodes, 1, dtype=roots.dtype, device=device)
    spaced = (offsets + torch.arange(count, device=device)) / count
    lengths = torch.searchsorted(chance.cumsum(0), spaced, right=True).clamp(max=longest)
    expected = torch.cat([torch.ones_like(offsets), count * chance[lengths]], 1)
    lengths = torch.cat([torch.zeros_like(lengths[:, :1]), lengths], 1)
    starts = ends = torch.as_tensor(roots.nodes, device=device)[:, None].repeat(1, count + 1)
    for done in range(longest):
        ends = torch.where(lengths > done, steps.hop(ends), ends)
    factors = (steps.degrees[starts] / steps.degrees[ends]).sqrt().to(roots.dtype) / expected
    rows = torch.arange(ends.numel(), device=device).view(ends.shape)
    return Walks(_Gathered(whole, ends.flatten()), rows, lengths, factors)
