"""Any network under any head. The network works on nodes, and the head reads its outputs out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.items import nodes_of
from cp_plugins.graph.labels import single
from cp_plugins.methods.base import (
    Method,
    Output,
    Parts,
    Role,
    Step,
    Terms,
    Wrapper,
    known_loss,
)


class Headed(Wrapper):
    """The head's loss replaces the network's. Its alignment losses and penalties stay."""

    def __init__(self, parts: Parts, build: Callable[[Parts], Method]) -> None:
        super().__init__(parts)
        assert parts.head is not None
        self.task = parts.head
        self.read_out = parts.head.read_out(parts.classes)
        columns = self.read_out.columns
        names = tuple(map(str, range(columns))) if self.read_out.on_nodes else parts.names
        self.network = build(replace(parts, classes=columns, names=names))
        if self.network.own_steps:
            raise ConfigError(
                f"{parts.recipe.method.name} cannot take the head {parts.recipe.head.name}: it has "
                "training steps of its own, on one class for each node"
            )

    def _node_labels(self, step: Step) -> Tensor:
        return self.task.of_nodes(step.source, step.labels, step.node_labels)

    def on_nodes(self, step: Step) -> Step:
        target = None if step.target is None else nodes_of(step.target)
        labels = single(self._node_labels(step))
        on_nodes = Step(nodes_of(step.source), target, labels, step.progress, step.ramp)
        # A penalty gets the items' logits, among which these pick.
        return replace(on_nodes, source_rows=step.source_rows, target_rows=step.target_rows)

    def ready(self, step: Step) -> None:
        self.network.ready(self.on_nodes(step))
        if not step.source.rows_are_nodes and not self.read_out.on_nodes:
            for loss in self.align.losses:
                getattr(loss, "prepare", lambda _: None)(step)

    def freeze(self, graph: Graph) -> None:
        self.network.freeze(nodes_of(graph))

    def _read(self, nodes: Output, graph: Graph) -> Output:
        pool = self.read_out.pool
        aligned = None if nodes.aligned is None else pool(nodes.aligned, graph)
        return Output(pool(nodes.embedding, graph), self.read_out(nodes.logits, graph), aligned)

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        return self._read(self.network(nodes_of(graph), domain), graph)

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        return self.read_out(self.network.logits(nodes_of(graph), domain), graph)

    def _terms(self, step: Step) -> Terms:
        sides: dict[Role, Graph | None] = {"source": step.source, "target": step.target}
        graphs = {domain: graph for domain, graph in sides.items() if graph is not None}
        nodes = {domain: self.network(nodes_of(g), domain) for domain, g in graphs.items()}
        items = {domain: self._read(nodes[domain], g) for domain, g in graphs.items()}
        terms = {"classification": self.task.loss(items["source"].logits, step.labels)}
        on_nodes = self.on_nodes(step)
        if self.read_out.on_nodes:
            terms["nodes"] = self.read_out.node_loss(
                nodes["source"].logits, self._node_labels(step)
            )
            aligned, seen = nodes, on_nodes
        else:
            aligned, seen = items, replace(step, labels=self.task.coarse(step.labels))
            nodes = {side: replace(out, logits=items[side].logits) for side, out in nodes.items()}
        if step.target is not None:
            terms |= self.align(aligned["source"], aligned["target"], seen)
        if step.known is not None:
            terms["known"] = known_loss(items["target"].logits, step.known, step.labels, self.task)
        return terms | self.network.penalties(nodes["source"], nodes.get("target"), on_nodes)

    def losses(self, step: Step) -> Iterator[Terms]:
        def shuffled(graph: Graph) -> list:
            batches = self.task.batches(graph)
            return [batches[k] for k in torch.randperm(len(batches), device="cpu").tolist()]

        adapt = step.target is not None and (self.network.needs_target() or step.known is not None)
        targets = cycle(shuffled(step.target) if step.target and adapt else [(None, None)])
        for (source, rows), (target, others) in zip(shuffled(step.source), targets, strict=False):
            known = None if step.known is None else step.known[others]
            yield self._terms(
                replace(step, source=source, target=target, labels=step.labels[rows], known=known)
            )
