"""Steps on samples of nodes, whose cost does not grow with the graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cp_plugins.backbones.bands import smoothing_part
from cp_plugins.backbones.walked import can_guide, guide, is_polynomial, reliability
from cp_plugins.graph import Graph
from cp_plugins.graph.items import Items, induced, nodes_of, part
from cp_plugins.graph.labels import UNLABELLED, labelled, missing
from cp_plugins.graph.large import is_large
from cp_plugins.graph.rows import Rows
from cp_plugins.graph.sampling import Guide, Roots, neighbourhood
from cp_plugins.graph.split import InPlay
from cp_plugins.graph.step import Step
from cp_plugins.methods.base import Method, Parts, Role
from cp_plugins.registry.config import AUTO, Recipe
from cp_plugins.training import processes

WALKS, SUBGRAPHS = "walks", "subgraphs"
_SPREAD, _ROOTS = 12, 8  # a subgraph has 12 times batch_nodes, around an eighth as many
_RELIABLE = 0.1  # of an embedding's variance; with less signal, accuracy swings from seed to seed
_STEADY = 0.3  # with less, a guide is worth its one exact propagation
_WALKS = 32  # from each node, unless the user says how many
_POOLED_WALKS = 8  # on a large graph, where candidates make up for a noisier network
# Guided walks need be far fewer. The time goes to more steps, since with so faint a signal the
# choice of nodes makes a step's gradient noisy too.
_GUIDED_WALKS = 4
_GUIDED_STEPS = 5
_GUIDED_EVIDENCE = 4  # times as many nodes for the selection rule
_MEASURED = 10_000  # nodes; on fewer, steps revisit each node, so the noise averages out


def wanted(recipe: Recipe, graphs: Sequence[Graph]) -> bool:
    if recipe.values["sampling"] != AUTO:
        return recipe.values["sampling"] != "full"
    large = any(is_large(nodes_of(graph).num_nodes) for graph in graphs)
    return not recipe.no_batches and (large or processes.count() > 1)


class Batches:
    """Walks for a model that can take them, and else subgraphs."""

    def __init__(self, model: Method, parts: Parts, like: Graph) -> None:
        values = parts.recipe.values
        backbone: Any = getattr(model, "backbone", None) if model.walked else None
        backbone = smoothing_part(backbone)
        walks = (
            values["sampling"] != SUBGRAPHS
            and backbone is not None
            and not any(spec.reads_edges for spec in parts.recipe.alignments)
            and is_polynomial(backbone, like)
        )
        self.kind, self.seed = WALKS if walks else SUBGRAPHS, parts.seed
        self._backbone: Any = backbone
        self.size, self._asked = values["batch_nodes"], values["batch_walks"]
        pooled = parts.recipe.method.pools and is_large(nodes_of(like).num_nodes)
        self.walks = self._asked or (_POOLED_WALKS if pooled else _WALKS)
        self.guided = False
        self.repeats = 1
        """Steps in an epoch."""
        self._guides: dict[int, Guide] = {}

    @property
    def effective(self) -> dict[str, int]:
        """What it chose, for the result."""
        if self.kind != WALKS:
            return {}
        return {"batch_walks": self.walks, "steps_per_epoch": self.repeats}

    def steady(self, graphs: Sequence[Graph]) -> float | None:
        """Guide the walks if they are too noisy. If that cannot be done, their share of signal.

        A backbone that fits its own depth to the graph stops before the signal is gone.
        """
        graphs = [nodes_of(graph) for graph in graphs]
        if self.kind != WALKS or graphs[0].num_nodes < _MEASURED:
            return None
        if any(hasattr(module, "prepare") for module in self._backbone.modules()):
            return None
        share = min(reliability(self._backbone, graph, self.walks) for graph in graphs)
        if share < _STEADY and all(can_guide(self._backbone, graph) for graph in graphs):
            self.guided = True
            self.walks = self._asked or _GUIDED_WALKS
            self.repeats = _GUIDED_STEPS
            return None
        return None if share >= _RELIABLE else max(share, 0)

    def _guide(self, graph: Graph) -> Guide | None:
        if not self.guided:
            return None
        key = id(graph.matrix)  # a step's copies of a graph share it
        if key not in self._guides:
            self._guides[key] = guide(self._backbone, graph, self.walks)
        return self._guides[key]

    def _view(
        self, graph: Graph, roots: np.ndarray, rng: np.random.Generator
    ) -> tuple[Graph, np.ndarray, np.ndarray]:
        """A graph around the roots, its rows, and which of them it propagates to faithfully."""
        if isinstance(graph, Items):
            return self._of_pairs(graph, roots, rng), roots, np.ones(len(roots), bool)
        if self.kind == WALKS:
            view = Roots(graph, roots, self.walks, rng.integers(2**63), self._guide(graph))
            return view, roots, np.ones(len(roots), bool)
        nodes, inner = self._around(graph, roots, rng)
        return induced(graph, nodes), nodes, inner

    def _of_pairs(self, items: Items, rows: np.ndarray, rng: np.random.Generator) -> Graph:
        """These edges or pairs, on a view whose roots are their ends."""
        pairs = items.base.pairs[:, rows]  # type: ignore[index]
        ends = np.unique(pairs)
        if self.kind == SUBGRAPHS:
            return part(items, self._around(items.base, ends, rng)[0], rows)
        view: Any = items.rows(rows)
        view.base = self._view(items.base, ends, rng)[0]
        view.base.pairs = np.searchsorted(ends, pairs)
        return view

    def _around(
        self, graph: Graph, roots: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return neighbourhood(graph, roots, _SPREAD * _ROOTS * len(roots), rng)

    def _drawn(
        self, graph: Graph, among: Any, labels: Any, rng: np.random.Generator, also: Any = ()
    ) -> tuple[Graph, Any, np.ndarray]:
        """A view, its labels and its nodes."""
        each = (1 if self.kind == WALKS else _ROOTS) * (1 if graph.rows_are_nodes else 2)
        count = self.size // processes.count() // each or 1
        roots = _choice(among, count, rng)
        roots = np.union1d(roots, _choice(also, count // 4 + 1, rng)) if len(also) else roots
        view, nodes, inner = self._view(graph, roots, rng)
        if labels is None:
            return view, None, nodes
        rows, outer = (
            torch.as_tensor(k, device=graph.device) for k in (nodes, np.flatnonzero(~inner))
        )
        return view, labels.index_select(0, rows).index_fill(0, outer, missing(labels)), nodes

    def _of_source(self, step: Step, rows: np.ndarray, rng: np.random.Generator) -> Step:
        graph, labels, nodes = self._drawn(step.source, rows, step.labels, rng)
        return replace(
            step,
            source=graph,
            labels=labels,
            node_labels=_of_ends(step, graph, nodes),
            source_rows=_among(step.source_rows, nodes),
            source_batch=Rows(step.source, nodes),
        )

    def _of_target(
        self, step: Step, among: Any, known: Any, rng: np.random.Generator
    ) -> dict[str, Any]:
        assert step.target is not None
        graph, labels, nodes = self._drawn(step.target, among, step.known, rng, known)
        rows = {
            "target_rows": _among(step.target_rows, nodes),
            "target_batch": Rows(step.target, nodes),
        }
        return {"target": graph, "known": labels, **rows}

    def epochs(self, step: Step, first: int) -> Iterator[list[tuple[float, Step]]]:
        """For each step from the epoch ``first`` on, each source's weight and step."""
        sources = [(weight, own, _rows(own.labels)) for weight, own in step.by_source()]
        known = () if step.known is None else _rows(step.known)
        among = _target_nodes(step)
        for number in range(first * self.repeats, 2**62):
            rng = np.random.default_rng([self.seed, number, processes.rank()])
            shared = {} if step.target is None else self._of_target(step, among, known, rng)
            steps = []
            for weight, own, rows in sources:
                peer = own.target if step.target is None else None
                other = shared if peer is None else self._of_target(own, peer.num_nodes, (), rng)
                steps.append((weight, self._of_source(replace(own, **other), rows, rng)))
            yield steps

    def evidence(
        self, step: Step, held: np.ndarray
    ) -> tuple[dict[Role, Graph], np.ndarray, np.ndarray, np.ndarray | None]:
        """A rule's fixed views, their held-out nodes, those nodes' places, and the target's."""
        rng = np.random.default_rng(self.seed)
        count = self.size * 2 if self.kind == WALKS else self.size // _ROOTS * 2
        count *= _GUIDED_EVIDENCE if self.guided else 1
        held = _choice(held, count, rng)
        roots = held if len(held) else _choice(step.source.num_nodes, count, rng)
        source, nodes, _ = self._view(step.source, roots, rng)
        if step.target is None:
            return {"source": source}, held, np.searchsorted(nodes, held), None
        target, others, _ = self._view(step.target, _choice(_target_nodes(step), count, rng), rng)
        return {"source": source, "target": target}, held, np.searchsorted(nodes, held), others


def _of_ends(step: Step, view: Graph, rows: np.ndarray) -> Tensor | None:
    """For a batch of pairs, its nodes' labels. Others than the pairs' ends may be held out."""
    if step.node_labels is None:
        return None
    ends = nodes_of(step.source).pairs[:, rows], nodes_of(view).pairs  # type: ignore[index]
    there, here = (torch.as_tensor(k, device=view.device).flatten() for k in ends)
    shape = nodes_of(view).num_nodes, *step.node_labels.shape[1:]
    return step.node_labels.new_full(shape, UNLABELLED).index_copy(0, here, step.node_labels[there])


def _target_nodes(step: Step) -> Any:
    """For ``_choice``."""
    if step.target_rows is not None:
        return np.flatnonzero(step.target_rows.mask)
    return 0 if step.target is None else step.target.num_nodes


def _among(rows: InPlay | None, nodes: np.ndarray) -> InPlay | None:
    return rows and InPlay(rows.mask[nodes])


def _rows(labels: Tensor) -> np.ndarray:
    return np.flatnonzero(labelled(labels).cpu().numpy())


def _choice(among: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """From an array, or from a count of nodes. Ascending."""
    size = among if isinstance(among, int) else len(among)
    return np.sort(rng.choice(among, min(count, size), replace=False))
