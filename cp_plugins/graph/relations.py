"""Edges of several kinds."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Relations:
    arcs: Mapping[str, sp.csr_array]
    """By name, a matrix with an entry for each edge, from its row to its column."""
    causal: bool = False
    """Set if each edge leads to an earlier node, which must learn nothing from the later one.
    The graph's ``links``, which work both ways, then leave these edges out."""

    def union(self, nodes: int) -> sp.csr_array:
        return sp.csr_array(sum(self.arcs.values(), sp.csr_array((nodes, nodes)))).sign()

    def among(self, nodes: np.ndarray) -> "Relations":
        return Relations({k: arcs[nodes][:, nodes] for k, arcs in self.arcs.items()}, self.causal)

    @property
    def digest(self) -> bytes:
        digest = hashlib.sha256(bytes(self.causal))
        for name, arcs in sorted(self.arcs.items()):
            digest.update(name.encode() + np.array(arcs.nonzero(), "<i8").tobytes())
        return digest.digest()


def arcs_between(starts: Any, ends: Any, nodes: int) -> sp.csr_array:
    """Without repeats or loops."""
    kept = starts != ends
    entries = np.ones(kept.sum(), np.float32), (starts[kept], ends[kept])
    return sp.csr_array(entries, (nodes, nodes)).sign()


def side_by_side(each: Sequence[Relations | None], sizes: Sequence[int]) -> Relations | None:
    if not all(each):
        return None
    parts = [(own, sp.csr_array((n, n))) for own, n in zip(each, sizes, strict=True) if own]
    names = dict.fromkeys(name for own, _ in parts for name in own.arcs)
    blocks = {name: [own.arcs.get(name, none) for own, none in parts] for name in names}
    arcs = {name: sp.csr_array(sp.block_diag(own)) for name, own in blocks.items()}
    return Relations(arcs, any(own.causal for own, _ in parts))
