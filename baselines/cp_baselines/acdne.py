"""ACDNE (Shen et al. 2020): two MLPs, on a node's features and on its neighbours', in batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from cp_baselines.ppmi import host_step_ppmi, step_operator
from cp_plugins.features import host_features
from cp_plugins.graph import Graph
from cp_plugins.layers import Linear, mlp
from cp_plugins.method import Domain, Method, Output, Parts, Step, Terms
from cp_plugins.operators import Operator, normalise_rows


def _for_one_step(graph: Graph, matrix: Any) -> Any:
    placed = graph.place(matrix)
    if isinstance(placed, Operator):
        placed.lasting = False
    return placed


def pair_loss(embedding: Tensor, rows: np.ndarray, graph: Graph) -> Tensor:
    """mean_i Σ_j Q_ij ‖e_i - e_j‖², where Q is the PPMI among ``rows``, normalised afterwards."""
    q = normalise_rows(host_step_ppmi(graph)[rows][:, rows])
    laplacian = sp.diags_array(q.sum(axis=0) + q.sum(axis=1)) - 2 * q
    return (embedding * (_for_one_step(graph, laplacian) @ embedding)).sum() / len(rows)


def _batches(nodes: int, size: int) -> Iterator[np.ndarray]:
    size = min(size, nodes)
    while True:
        order = torch.randperm(nodes, device="cpu").numpy()
        yield from order[: nodes // size * size].reshape(-1, size)


class ACDNE(Method):
    """A backbone replaces the PPMI average of neighbours. An epoch is then one full-batch step."""

    def __init__(self, parts: Parts, embedding: int, batch: int, pair_weight: float) -> None:
        super().__init__(parts)
        widths = [parts.features, parts.hidden, embedding]
        self.own, self.near = (mlp(widths, dropout=parts.dropout) for _ in range(2))
        self.backbone, self.fuse = parts.backbone(embedding), Linear(2 * embedding, embedding)
        self.head, self.align = Linear(embedding, parts.classes), parts.alignments(embedding)
        self.batch, self.pair_weight = batch, pair_weight

    def _output(self, own: Tensor, near: Tensor) -> Output:
        e = self.fuse(torch.cat([own, near], dim=1).relu()).relu()
        return Output(e, self.head(e))

    def _averaged(self, ppmi: Operator, x: Tensor | Operator) -> Tensor:
        """The neighbour branch, with the weights applied before the average."""
        first: Any = self.near[0]
        return self.near[1:](ppmi @ first.project(x) + first.bias)

    def forward(self, graph: Graph, domain: Domain) -> Output:
        x = self.inputs(graph)
        if self.backbone:
            return self._output(self.own(x), self.backbone(self.near(x), graph))
        return self._output(self.own(x), self._averaged(step_operator(graph), x))

    def _on_batch(self, graph: Graph, rows: np.ndarray) -> Output:
        x = host_features(graph, self.scaling)
        own, ppmi = self.own(_for_one_step(graph, x[rows])), step_operator(graph)
        host = graph.cached("step-ppmi-rows-host", ppmi.to_scipy)
        if len(rows) * host.nnz > graph.num_nodes**2:  # their neighbours outnumber the nodes
            near = self._averaged(_for_one_step(graph, host[rows]), self.inputs(graph))
            return self._output(own, near)

        def average() -> Any:
            result = host @ x
            return result.sorted_indices() if sp.issparse(result) else result

        averages = graph.cached(("neighbour-features", self.scaling), average)
        return self._output(own, self.near(_for_one_step(graph, averages[rows])))

    def losses(self, step: Step) -> Iterator[Terms]:
        graphs = [graph for graph in (step.source, step.target) if graph is not None]
        streams = [_batches(graph.num_nodes, self.batch) for graph in graphs]
        count = 1 if self.backbone else round(max(g.num_nodes for g in graphs) / self.batch)
        for _ in range(max(count, 1)):
            batches = [next(stream) for stream in streams]
            indices = [torch.as_tensor(rows, device=step.source.device) for rows in batches]
            if self.backbone:
                outputs, seen = [self(graph, "target") for graph in graphs], step
                picked = [
                    o.embedding.index_select(0, i) for o, i in zip(outputs, indices, strict=True)
                ]
            else:
                outputs = list(map(self._on_batch, graphs, batches))
                seen = replace(step, labels=step.labels[indices[0]])
                picked = [output.embedding for output in outputs]
            pairs = torch.stack(list(map(pair_loss, picked, batches, graphs))).sum()
            target = outputs[1] if len(outputs) > 1 else None
            yield self.terms(outputs[0], target, seen) | {"pairs": self.pair_weight * pairs}
