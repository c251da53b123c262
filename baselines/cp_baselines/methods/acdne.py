"""ACDNE (Shen et al. 2020): two MLPs, on a node's features and on its neighbours', in batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from cp_baselines.common.ppmi import host_step_ppmi, step_operator
from cp_plugins.graph import Graph
from cp_plugins.graph.operators import Operator, inverse, normalise_rows
from cp_plugins.graph.rows import Rows
from cp_plugins.kernels.sparse import submatrix
from cp_plugins.methods.base import Method, Output, Parts, Role, Step, Terms
from cp_plugins.nn.layers import Linear, mlp

_DENSE_PAIRS = 200  # up to this batch, SciPy's overhead outweighs the sparsity
_SHARED = 4  # batches that share one pass of a backbone


def _for_one_step(graph: Graph, matrix: Any) -> Any:
    placed = graph.place(matrix)
    if isinstance(placed, Operator):
        placed.lasting = False
    return placed


def pair_loss(embedding: Tensor, rows: np.ndarray, graph: Graph) -> Tensor:
    """mean_i Σ_j Q_ij ‖e_i - e_j‖², where Q is the PPMI among ``rows``, normalised afterwards."""
    q = host_step_ppmi(graph)
    if len(rows) <= _DENSE_PAIRS:
        q = submatrix(q.indptr, q.indices, q.data, rows)
        q *= inverse(q.sum(axis=1))[:, None]
        laplacian = np.diag(q.sum(axis=0) + q.sum(axis=1)) - 2 * q
    else:
        q = normalise_rows(q[rows][:, rows])
        laplacian = sp.diags_array(q.sum(axis=0) + q.sum(axis=1)) - 2 * q
    return (embedding * (_for_one_step(graph, laplacian) @ embedding)).sum() / len(rows)


def _stacked(graph: Graph, parts: list[Any]) -> Any:
    if any(map(sp.issparse, parts)):
        return _for_one_step(graph, sp.vstack([sp.csr_array(part) for part in parts]))
    return graph.place(np.vstack(parts))


def _host_rows(graph: Graph) -> sp.csr_array:
    return graph.cached("step-ppmi-rows-host", step_operator(graph).to_scipy)


def _batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    nodes = len(rows)
    size = min(size, nodes)
    while True:
        order = rows[torch.randperm(nodes, device="cpu").numpy()]
        yield from order[: nodes // size * size].reshape(-1, size)


class ACDNE(Method):
    """A backbone replaces the PPMI average of neighbours.

    Its pass over the whole graphs then serves a few batches, and gets the sum of their gradients
    with the last. So the rest keeps its many small steps, without which the adversaries swing.
    """

    steepest = 5.0  # citation graphs stay under it; on small dense tables a spike ends in NaN

    def __init__(self, parts: Parts, embedding: int, batch: int, pair_weight: float) -> None:
        super().__init__(parts)
        widths = [parts.features, parts.hidden, embedding]
        self.own, self.near = (mlp(widths, dropout=parts.dropout) for _ in range(2))
        self.backbone, self.fuse = parts.backbone(embedding), Linear(2 * embedding, embedding)
        self.head, self.align = Linear(embedding, parts.classes), parts.alignments(embedding)
        self.batch, self.pair_weight = batch, pair_weight
        if self.backbone:
            self.near.lr_scale = _SHARED**0.5  # type: ignore[assignment]

    def _output(self, own: Tensor, near: Tensor) -> Output:
        e = self.fuse(torch.cat([own, near], dim=1).relu()).relu()
        return Output(e, self.head(e))

    def _averaged(self, ppmi: Operator, x: Tensor | Operator) -> Tensor:
        """The neighbour branch, with the weights applied before the average."""
        first: Any = self.near[0]
        return self.near[1:](ppmi @ first.project(x) + first.bias)

    def _propagated(self, graph: Graph) -> Tensor:
        return self.backbone(self.near(self.inputs(graph)), graph)

    def forward(self, graph: Graph, domain: Role) -> Output:
        x = self.inputs(graph)
        if self.backbone:
            return self._output(self.own(x), self._propagated(graph))
        return self._output(self.own(x), self._averaged(step_operator(graph), x))

    def _neighbour_features(self, graph: Graph) -> Any:
        def average() -> Any:
            result = _host_rows(graph) @ graph.matrix
            return result.sorted_indices() if sp.issparse(result) else result

        return graph.cached("neighbour-features", average)

    def _near_on_batches(self, pairs: list[tuple[Graph, np.ndarray]]) -> Tensor:
        # Whether a batch's neighbours outnumber the nodes.
        if any(len(rows) * _host_rows(g).nnz > g.num_nodes**2 for g, rows in pairs):
            ppmis = [(_for_one_step(g, _host_rows(g)[rows]), self.inputs(g)) for g, rows in pairs]
            return torch.cat([self._averaged(ppmi, x) for ppmi, x in ppmis])
        averages = [self._neighbour_features(graph)[rows] for graph, rows in pairs]
        return self.near(_stacked(pairs[0][0], averages))

    def _on_batches(
        self, graphs: list[Graph], batches: list[np.ndarray], near: Tensor | None = None
    ) -> list[Output]:
        """Both graphs' rows go through together: a step costs per weight more than per row."""
        pairs = list(zip(graphs, batches, strict=True))
        own = _stacked(graphs[0], [g.matrix[rows] for g, rows in pairs])
        near = self._near_on_batches(pairs) if near is None else near
        both, sizes = self._output(self.own(own), near), [len(rows) for rows in batches]
        return list(map(Output, both.embedding.split(sizes), both.logits.split(sizes)))

    def _step(self, step: Step, graphs: list[Graph], batches: list, near: list[Tensor]) -> Terms:
        """``near`` has the neighbour branch's output for whole graphs, if there is a backbone."""
        indices = [torch.as_tensor(rows, device=step.source.device) for rows in batches]
        picked = [h.index_select(0, rows) for h, rows in zip(near, indices, strict=False)]
        outputs = self._on_batches(graphs, batches, torch.cat(picked) if near else None)
        known = None if step.known is None else step.known[indices[1]]
        seen = replace(
            step, labels=step.labels[indices[0]], known=known, source_rows=None, target_rows=None
        )
        wholes = zip((step.source_batch, step.target_batch), graphs, batches, strict=False)
        own = [(whole or Rows(graph)).among(rows) for whole, graph, rows in wholes]
        seen = replace(seen, source_batch=own[0], target_batch=own[-1])
        pairs = torch.stack(list(map(pair_loss, (o.embedding for o in outputs), batches, graphs)))
        target = outputs[1] if len(outputs) > 1 else None
        return self.terms(outputs[0], target, seen) | {"pairs": self.pair_weight * pairs.sum()}

    def losses(self, step: Step) -> Iterator[Terms]:
        graphs = [graph for graph in (step.source, step.target) if graph is not None]
        sides = [
            np.arange(graph.num_nodes) if rows is None else np.flatnonzero(rows.mask)
            for graph, rows in zip(graphs, (step.source_rows, step.target_rows), strict=False)
        ]
        streams = [_batches(rows, self.batch) for rows in sides]
        count = max(1, round(max(map(len, sides)) / self.batch))
        for start in range(0, count, _SHARED):
            near = [self._propagated(graph) for graph in graphs] if self.backbone else []
            held = [h.detach().requires_grad_() for h in near]
            for _ in range(min(_SHARED, count - start) - 1):
                yield self._step(step, graphs, list(map(next, streams)), held)
            for h, copy in zip(near, held, strict=True):
                if copy.grad is not None:
                    h.register_hook(copy.grad.add)
            yield self._step(step, graphs, list(map(next, streams)), near)
