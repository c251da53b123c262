"""SpecReg (You et al. 2023): UDAGCN's network with penalties on the embedding's spectrum."""

import numpy as np
from scipy.sparse.csgraph import laplacian
from sklearn.utils.extmath import randomized_svd

from cp_baselines.methods.udagcn import UDAGCN
from cp_plugins.graph import Graph
from cp_plugins.methods.base import Output, Parts, Step, Terms


def spectral_basis(graph: Graph, vectors: int) -> np.ndarray:
    """The highest-frequency eigenvectors of D - A as rows, each with its largest entry positive."""
    matrix = laplacian(graph.links.astype(np.float32))
    count = min(vectors, graph.num_nodes)
    basis = randomized_svd(matrix.tocsr(), count, n_iter=5, random_state=0)[2]
    largest = np.take_along_axis(basis, np.abs(basis).argmax(1)[:, None], 1)
    return basis * np.sign(largest)


class SpecReg(UDAGCN):
    def __init__(
        self,
        parts: Parts,
        layers: int,
        embedding: int,
        entropy_weight: float,
        vectors: int,
        smooth_weight: float,
        smooth_threshold: float,
        response_weight: float,
        response_threshold: float,
    ) -> None:
        super().__init__(parts, layers, embedding, entropy_weight)
        self.vectors = vectors
        self.smooth_weight, self.smooth_threshold = smooth_weight, smooth_threshold
        self.response_weight, self.response_threshold = response_weight, response_threshold

    def _spectral(self, graph: Graph, output: Output) -> Terms:
        key = ("spectral-basis", self.vectors)
        basis = graph.cached(key, lambda: graph.place(spectral_basis(graph, self.vectors)))
        spectrum = basis @ output.embedding
        jumps = (spectrum.diff(dim=0).abs() - self.smooth_threshold).relu().mean()
        peaks = (spectrum.abs() - self.response_threshold).relu().mean()
        return {"smoothness": self.smooth_weight * jumps, "response": self.response_weight * peaks}

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        terms = self._spectral(step.source, source)
        if target is not None and step.target is not None:
            terms = {k: terms[k] + v for k, v in self._spectral(step.target, target).items()}
        return terms | super().penalties(source, target, step)
