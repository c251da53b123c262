"""DeepWalk (Perozzi et al. 2014) and node2vec (Grover and Leskovec 2016).

Each graph is embedded on its own, and a logistic regression is carried across. Nothing aligns
the two embeddings, so scores on the target are near chance.
"""

import numpy as np
from torch import Tensor

from cp_baselines.common.walks import random_walks, skip_gram
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Method, Output, Parts, Role
from cp_plugins.nn.layers import Linear


class WalkEmbedding(Method):
    def __init__(
        self,
        parts: Parts,
        walks: int,
        length: int,
        window: int,
        negatives: int,
        p: float = 1.0,
        q: float = 1.0,
    ) -> None:
        super().__init__(parts)
        self.settings = (parts.hidden, parts.seed, walks, length, window, negatives, p, q)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)

    def _embed(self, graph: Graph) -> Tensor:
        width, seed, walks, length, window, negatives, p, q = self.settings
        nodes, rng = graph.num_nodes, np.random.default_rng([seed, int(graph.fingerprint[:8], 16)])
        starts = np.concatenate([rng.permutation(nodes) for _ in range(walks)])
        first, second = rng.integers(2**31, size=2).tolist()
        paths = random_walks(graph.links, starts, length, first, p, q)
        return graph.place(skip_gram(paths, nodes, width, window, negatives, second))

    def forward(self, graph: Graph, domain: Role) -> Output:
        latest: dict = graph.cached(
            "walk-embedding", dict
        )  # one at a time, or a study would pile them up
        if self.settings not in latest:
            latest.clear()
            latest[self.settings] = self._embed(graph)
        return Output(latest[self.settings], self.head(latest[self.settings]))
