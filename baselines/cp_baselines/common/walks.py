"""Random walks, and skip-gram embeddings trained on them. Both run on the host."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cp_plugins.kernels.runtime import compiled


@compiled
def _walk(
    indptr: Any, indices: Any, cumulative: Any, out: Any, back: float, away: float, seed: int
) -> None:
    np.random.seed(seed)
    ceiling = max(back, 1.0, away)
    for walk in out:
        for k in range(1, len(walk)):
            first, last = indptr[walk[k - 1]], indptr[walk[k - 1] + 1]
            if first == last:
                break
            while True:  # rejection sampling needs no table of transitions per edge
                if len(cumulative):
                    mass = np.random.uniform(cumulative[first], cumulative[last])
                    node = indices[first + np.searchsorted(cumulative[first + 1 : last], mass)]
                else:
                    node = indices[np.random.randint(first, last)]
                if k == 1 or back == away == 1:
                    break
                near = indices[indptr[walk[k - 2]] : indptr[walk[k - 2] + 1]]
                spot = np.searchsorted(near, node)
                adjacent = spot < len(near) and near[spot] == node
                bias = back if node == walk[k - 2] else 1.0 if adjacent else away
                if np.random.random() * ceiling < bias:
                    break
            walk[k] = node


def random_walks(
    links: sp.csr_array, starts: np.ndarray, length: int, seed: int, p: float = 1, q: float = 1
) -> np.ndarray:
    """A row of ``length`` nodes for each start, padded with -1 if the start is isolated.

    ``p`` and ``q`` are node2vec's return and in-out parameters.
    """
    walks = np.full((len(starts), length), -1, np.int32)
    walks[:, 0] = starts
    weighted = (links.data != 1).any()
    cumulative = np.concatenate([[0.0], links.data.cumsum()]) if weighted else np.empty(0)
    _walk(links.indptr, links.indices, cumulative, walks, 1 / p, 1 / q, seed)
    return walks


@compiled
def _skip_gram(
    walks: Any, noise: Any, window: int, negatives: int, u: Any, v: Any, seed: int
) -> None:
    np.random.seed(seed)
    change = np.empty(u.shape[1], np.float32)
    cursor = 0
    for number, walk in enumerate(walks):
        rate = 0.025 * max(1 - number / len(walks), 1e-4)
        for i, node in enumerate(walk):
            reach = np.random.randint(1, window + 1)  # nearer nodes count more
            for j in range(max(i - reach, 0), min(i + reach + 1, len(walk))):
                if j == i or node < 0 or walk[j] < 0:
                    continue
                change[:] = 0
                for k in range(negatives + 1):
                    cursor = (cursor + 1) % len(noise)
                    other = noise[cursor] if k else walk[j]
                    score = np.float32(0)
                    for c in range(len(change)):
                        score += u[node, c] * v[other, c]
                    slope = np.float32(rate * ((k == 0) - 1 / (1 + np.exp(-score))))
                    for c in range(len(change)):
                        change[c] += slope * v[other, c]
                        v[other, c] += slope * u[node, c]
                for c in range(len(change)):
                    u[node, c] += change[c]


def skip_gram(
    walks: np.ndarray, nodes: int, width: int, window: int, negatives: int, seed: int
) -> np.ndarray:
    """One pass of SGD with negative sampling, the negatives drawn ∝ frequency^0.75."""
    rng = np.random.default_rng(seed)
    frequency = np.bincount(walks[walks >= 0], minlength=nodes) ** 0.75
    noise = rng.choice(nodes, 100 * nodes + 1, p=frequency / frequency.sum()).astype(np.int32)
    u = (rng.random((nodes, width), dtype=np.float32) - 0.5) / width
    _skip_gram(walks, noise, window, negatives, u, np.zeros_like(u), seed)
    return u
