"""The first stage of a fit: read the problem, decide the settings and the folds, and encode."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.wrappers import OfItems, Remembering
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import nodes_of, part
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.sampling import sample, sample_of_nodes
from cp_plugins.graph.split import Split
from cp_plugins.graph.step import Source
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import Parts
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import RuleSpec
from cp_plugins.training import batches, memory
from cp_plugins.training.devices import seeded
from cp_plugins.training.holding import hold_out
from cp_plugins.training.problem import Problem, of_one_graph, of_two_graphs
from cp_plugins.training.suiting import suit


@dataclass(frozen=True, kw_only=True)
class TrainingData(Problem):
    """A problem whose graphs are encoded and on the device, with all that is needed to fit it."""

    parts: Parts
    head: Head
    encoding: Encoding
    rule: RuleSpec
    given: list[Graph]
    """The graphs before the encoding."""
    folds: Folds = field(default_factory=lambda: Folds("random", [], np.zeros(0)))
    chosen: dict[str, Any] = field(default_factory=dict)
    """The settings that the graphs decided."""
    places: tuple[Source, ...] = ()
    """If there are several sources, where each is in their union."""

    @property
    def held_out(self) -> np.ndarray:
        return self.folds.first.rows

    @property
    def graphs(self) -> list[Graph]:
        return [domain.graph for domain in (self.source, self.target) if domain is not None]

    @property
    def trained_on(self) -> Domain:
        """What a step calls its source: without one, the target with no labels."""
        return self.source or Domain.of(self.graphs[-1])

    @property
    def known(self) -> np.ndarray | None:
        """The target's labels, if any were handed over."""
        return self.target.codes if self.target and self.target.labelled.any() else None


def check_shares(recipe: Recipe) -> None:
    if recipe.shares not in (SOURCE, ESTIMATE) and not recipe.head.kind.takes_classes:
        raise ConfigError(f"the head {recipe.head.name} takes no shares")


def make_head(recipe: Recipe) -> Head:
    return recipe.head.build(**recipe.params_of(recipe.head))


def parts_of(
    recipe: Recipe, features: int, classes: np.ndarray, adapts: bool, seed: int, head: Head
) -> Parts:
    return Parts(
        recipe,
        features,
        len(classes),
        adapts,
        seed,
        names=tuple(map(str, classes)),
        head=None if recipe.head.native else head,
    )


def build_encoding(parts: Parts) -> Encoding:
    recipe = parts.recipe
    with torch.device("cpu"):
        encoding = recipe.encoding.build(parts.features, **recipe.params_of(recipe.encoding))
    if recipe.method.source_free:
        return Remembering(encoding)
    return encoding if recipe.head.kind.on_nodes else OfItems(encoding)


def encode(parts: Parts, graphs: list[Graph]) -> tuple[Encoding, list[Graph]]:
    with seeded(parts.seed, graphs[0].device):
        trained = sample_of_nodes if batches.wanted(parts.recipe, graphs) else nodes_of
        memory.check_fits(parts, list(map(trained, graphs)))
        encoding = build_encoding(parts)
        encoding.fit(list(map(sample, graphs)))
        return encoding, [encoding.encoded(graph) for graph in graphs]


def _places(whole: Graph, sources: Sequence[Domain], weights: np.ndarray) -> tuple[Source, ...]:
    row_starts = np.cumsum([0, *(len(source.labels) for source in sources)]).tolist()
    node_starts = np.cumsum([0, *(source.graph.num_nodes for source in sources)]).tolist()
    found = []
    for k, weight in enumerate(weights.tolist()):
        rows = slice(row_starts[k], row_starts[k + 1])
        nodes = slice(node_starts[k], node_starts[k + 1])
        found.append(Source(part(whole, np.r_[nodes], np.r_[rows]), rows, nodes, weight))
    return tuple(found)


def prepare(
    recipe: Recipe, source: Any, target: Any, seed: int, device: torch.device, known: Any = None
) -> TrainingData:
    """From the arguments of ``GraphAdapter.fit``."""
    head = make_head(recipe)
    check_shares(recipe)
    if isinstance(target, Split):
        problem = of_one_graph(recipe, head, source, target, known)
    else:
        problem = of_two_graphs(recipe, head, source, target, known, seed)
    if recipe.oracle and problem.truth is not None and not labelled(problem.truth).any():
        raise InputError("oracle selection: the target has no labels (y)")
    assert problem.source is not None
    source, target, one_graph = problem.source, problem.target, problem.one_graph
    features = source.graph.num_features
    head.fit(source.graph, source.codes, problem.node_labels)
    apart = [] if one_graph or target is None else [target]
    graphs = [head.items(domain.graph.to(device)) for domain in (source, *apart)]

    share = recipe.values["validation"]
    source, folds = hold_out(source.on(graphs[0]), head, share, seed, problem.findings)
    recipe, chosen = suit(recipe, head, source, graphs[1:], seed, problem.node_labels)
    adapts = target is not None or len(problem.sources) > 1
    parts = parts_of(recipe, features, problem.classes, adapts, seed, head)
    parts = replace(parts, one_graph=one_graph)
    encoding, encoded = encode(parts, graphs)
    if problem.rebuilt is not None:
        views = [problem.rebuilt(source.hiding(fold.hidden).labelled) for fold in folds.folds]
        views = [encoding.encoded(head.items(view.to(device))) for view in views]
        each = [replace(fold, graph=view) for fold, view in zip(folds.folds, views, strict=True)]
        folds = replace(folds, folds=each)

    weights = np.array([weight for weight in problem.weights if weight])
    places = _places(encoded[0], problem.sources, weights) if problem.sources[1:] else ()
    problem = replace(
        problem,
        source=source.on(encoded[0]),
        target=target and target.on(encoded[-1]),
        truth=problem.truth if recipe.oracle else None,
        sources=(),
    )
    return TrainingData(
        **vars(problem),
        parts=parts,
        head=head,
        encoding=encoding,
        rule=recipe.epoch_rule(target is not None, can_validate=len(folds.first.rows) > 0),
        given=graphs * 2 if one_graph else graphs,
        folds=folds,
        chosen=chosen,
        places=places,
    )
