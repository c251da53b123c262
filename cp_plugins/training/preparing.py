"""The first stage of a fit: check the graphs and labels, weigh the sources, and encode."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import torch

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.encodings.wrappers import OfItems, Remembering
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph import Graph, inputs, pyg
from cp_plugins.graph.items import count_items, nodes_of, part, union
from cp_plugins.graph.labels import UNLABELLED, labelled, single
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import sample
from cp_plugins.graph.step import Source
from cp_plugins.heads.base import Head
from cp_plugins.heads.multilabel import Multilabel
from cp_plugins.methods.base import Parts
from cp_plugins.methods.simple.base import Side
from cp_plugins.methods.weighing import source_weights
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import RuleSpec
from cp_plugins.training import batches, memory
from cp_plugins.training.devices import seeded

_HELD = 20_000  # labels of a large graph, which are plenty to judge by


@dataclass(frozen=True)
class Prepared:
    """Checked and encoded data, on the device."""

    parts: Parts
    classes: np.ndarray
    encoding: Encoding
    graphs: list[Graph]
    """The source and, if there is one, the target."""
    labels: np.ndarray
    """The source's, as positions in ``classes``."""
    held_out: np.ndarray
    rule: RuleSpec
    truth: np.ndarray | None
    """The target's labels, if the rule is the oracle."""
    given: list[Graph]
    """The graphs before their encoding."""
    known: np.ndarray | None
    """The target labels that were handed over, with -1 for the other nodes."""
    doubts: list[str]
    head: Head
    sources: tuple[Source, ...] = ()
    """If there are several; the first of ``graphs`` is then their union."""
    weights: list[float] = field(default_factory=list)
    """Of all that were given, of which those with 0 are left out."""
    node_labels: np.ndarray | None = None


@dataclass(frozen=True)
class _Labelled:
    graph: Graph
    classes: np.ndarray
    labels: np.ndarray
    nodes: tuple[np.ndarray, np.ndarray] | None
    doubts: list[str]


def check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


def make_head(recipe: Recipe) -> Head:
    return recipe.head.build(**recipe.params_of(recipe.head))


def parts_of(
    recipe: Recipe, features: int, classes: np.ndarray, adapts: bool, seed: int, head: Head
) -> Parts:
    names, own = tuple(map(str, classes)), None if recipe.head.native else head
    return Parts(recipe, features, len(classes), adapts, seed, names, own)


def build_encoding(parts: Parts) -> Encoding:
    recipe = parts.recipe
    with torch.device("cpu"):
        encoding = recipe.encoding.build(parts.features, **recipe.params_of(recipe.encoding))
    if recipe.method.source_free:
        return Remembering(encoding)
    return encoding if recipe.head.items in ("nodes", "labels") else OfItems(encoding)


def encode(parts: Parts, graphs: list[Graph]) -> tuple[Encoding, list[Graph]]:
    with seeded(parts.seed, graphs[0].device):
        samples = list(map(sample, graphs))
        trained = samples if batches.wanted(parts.recipe, graphs) else graphs
        memory.check_fits(parts, [nodes_of(graph) for graph in trained])
        encoding = build_encoding(parts)
        encoding.fit(samples)
        return encoding, [encoding.encoded(graph) for graph in graphs]


def all_classes(each: Sequence[np.ndarray], what: str) -> np.ndarray:
    if len({classes.dtype.kind == "U" for classes in each}) > 1:
        raise InputError(f"some {what} have text for labels, and others numbers")
    return reduce(np.union1d, each)


def _read_source(data: Any, role: str, head: Head, recipe: Recipe) -> _Labelled:
    graph, classes, labels = head.parse(data, role)
    if not labelled(labels).any():
        raise InputError(f"the {role} needs labels of at least two classes, not 0")
    marks = np.where(labelled(labels), 0, UNLABELLED)
    by_node = count_items(graph) == graph.num_nodes and graph.pairs is None
    masks = pyg.homogeneous(data) if by_node else None
    marks, doubts = pyg.masked(marks, masks, recipe.values["train_mask"])
    labels = np.where(marks < 0, UNLABELLED, labels.T).T
    return _Labelled(graph, classes, labels, head.node_labels(data), doubts)


def _joined(sources: list[_Labelled], head: Head) -> tuple[Graph, np.ndarray, np.ndarray | None]:
    """The union, with its labels and any of its nodes'. The head is fitted on it."""
    graph, labels = union([s.graph for s in sources]), np.concatenate([s.labels for s in sources])
    node_labels = None
    if len(own := [s.nodes for s in sources if s.nodes is not None]) == len(sources):
        names = all_classes([classes for classes, _ in own], "sources")
        node_labels = np.vstack([Multilabel().translate(y, classes, names) for classes, y in own])
    head.fit(graph, labels, node_labels)
    return graph, labels, node_labels


def _weights(
    sources: list[_Labelled], target: Graph | None, head: Head, classes: int, seed: int
) -> tuple[np.ndarray, list[str]]:
    whole = head.items(_joined(sources, head)[0])
    judged, tamed = whole if target is None else head.items(target), Tamed(whole.num_features)
    tamed.fit([whole, judged])
    sides = [Side(tamed.encoded(head.items(s.graph)), single(s.labels)) for s in sources]
    return source_weights(sides, tamed.encoded(judged), classes, seed)


def _places(whole: Graph, sources: list[_Labelled], weights: np.ndarray) -> tuple[Source, ...]:
    found, row, node = [], 0, 0
    for source, weight in zip(sources, weights, strict=True):
        rows, nodes = (
            slice(row, row := row + len(source.labels)),
            slice(node, node := node + source.graph.num_nodes),
        )
        found.append(Source(part(whole, np.r_[nodes], np.r_[rows]), rows, nodes, float(weight)))
    return tuple(found)


def oracle_labels(target: Any, head: Head, classes: np.ndarray) -> tuple[Graph, np.ndarray]:
    graph, own, truth = head.parse(target, "oracle selection: the target")
    if not labelled(truth).any():
        raise InputError("oracle selection: the target has no labels (y)")
    return graph, head.translate(truth, own, classes)


def read_known(
    recipe: Recipe, known: Any, target: Graph | None, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The classes with any new ones, and each target item's known label."""
    if known is None:
        return classes, None
    if recipe.head.items in ("labels", "pairs"):
        raise ConfigError(f"the head {recipe.head.name} takes no known labels")
    if target is None or recipe.method.no_known:
        reason = recipe.method.no_known or "there is no target graph"
        raise ConfigError(f"{recipe.method.name} takes no known labels: {reason}")
    classes, labels = inputs.answers(known, count_items(target), classes, "known")
    return classes, labels if (labels >= 0).any() else None


def _read_sources(recipe: Recipe, source: Any, head: Head) -> list[_Labelled]:
    given = head.several(source)
    if not given:
        raise InputError("the list of sources is empty")
    if len(given) > 1 and recipe.method.no_sources:
        raise ConfigError(f"{recipe.method.name} takes one source: {recipe.method.no_sources}")
    roles = [f"source {k + 1}" for k in range(len(given))] if given[1:] else ["source"]
    sources = [_read_source(*pair, head, recipe) for pair in zip(given, roles, strict=True)]
    for role, other in zip(roles, sources, strict=True):
        check_width(other.graph, sources[0].graph.num_features, role, "the first has")
    return sources


def prepare(
    recipe: Recipe, source: Any, target: Any, seed: int, device: torch.device, known: Any = None
) -> Prepared:
    head, truth = make_head(recipe), None
    sources = _read_sources(recipe, source, head)
    other, features = (
        None if target is None else head.as_target(target),
        sources[0].graph.num_features,
    )
    if other is not None:
        check_width(other, features, "the target", "the source has")
    classes, known = read_known(
        recipe, known, other, all_classes([s.classes for s in sources], "sources")
    )
    sources = [replace(s, labels=head.translate(s.labels, s.classes, classes)) for s in sources]
    weights, doubts = np.ones(0), [doubt for s in sources for doubt in s.doubts]
    if len(sources) > 1:
        weights, more = _weights(sources, other, head, len(classes), seed)
        sources, doubts = [s for s, w in zip(sources, weights, strict=True) if w], doubts + more
    whole, labels, node_labels = _joined(sources, head)
    if recipe.oracle and target is not None:
        other, truth = oracle_labels(target, head, classes)
    graphs = [head.items(graph.to(device)) for graph in (whole, other) if graph is not None]
    held = head.split(graphs[0], labels, recipe.values["validation"], seed)
    if is_large(len(labels)) and len(held) > _HELD and whole.pairs is None:
        held = np.sort(np.random.default_rng(seed).choice(held, _HELD, replace=False))
    rule = recipe.epoch_rule(has_target=target is not None, can_validate=len(held) > 0)
    parts = parts_of(recipe, features, classes, target is not None, seed, head)
    encoding, encoded = encode(parts, graphs)
    places = _places(encoded[0], sources, weights[weights > 0]) if sources[1:] else ()
    several = places, weights.tolist(), node_labels
    return Prepared(
        parts,
        classes,
        encoding,
        encoded,
        labels,
        held,
        rule,
        truth,
        graphs,
        known,
        doubts,
        head,
        *several,
    )
