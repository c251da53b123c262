"""The first stage of a fit: check the graphs and labels, weigh the sources, and encode."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
import torch

from cp_plugins.encodings.base import Encoding
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.encodings.wrappers import OfItems, Remembering
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, pyg
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.identity import shared_rows
from cp_plugins.graph.items import count_items, nodes_of, part, union
from cp_plugins.graph.labels import UNLABELLED, labelled
from cp_plugins.graph.large import is_large
from cp_plugins.graph.sampling import sample, sample_of_nodes
from cp_plugins.graph.step import Source
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.several import SeveralLabels
from cp_plugins.methods.base import Parts
from cp_plugins.methods.weighing import source_weights
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import RuleSpec
from cp_plugins.training import batches, memory
from cp_plugins.training.devices import seeded
from cp_plugins.training.suiting import suit

MOST_HELD = 20_000  # labels of a large graph, which are plenty to judge by


@dataclass(frozen=True)
class TrainingData:
    """Checked and encoded data, on the device."""

    parts: Parts
    classes: np.ndarray
    head: Head
    encoding: Encoding
    rule: RuleSpec
    source: Domain | None
    """With every label, also the held-out ones. A source-free fit has none."""
    target: Domain | None
    """With the labels that were handed over."""
    given: list[Graph]
    """Their graphs before the encoding."""
    held_out: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    truth: np.ndarray | None = None
    """The target's labels, if the rule is the oracle."""
    findings: list[str] = field(default_factory=list)
    sources: tuple[Source, ...] = ()
    """If there are several, their places in ``source``."""
    weights: list[float] = field(default_factory=list)
    """Of all that were given, of which those with 0 are left out."""
    node_labels: np.ndarray | None = None
    trained: np.ndarray | None = None
    """The source's labels of any rows that the target has too, in the target's order."""
    remembered: Sequence[Domain] = ()
    """The sources, if a later graph's rows can be given their labels."""
    folds: Folds | None = None
    """On one graph, how to validate."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The settings that the graphs decided."""

    @property
    def hidden(self) -> np.ndarray:
        """The rows whose labels the epochs do not see."""
        return self.folds.folds[0].hidden if self.folds and self.folds.folds else self.held_out

    @property
    def graphs(self) -> list[Graph]:
        return [domain.graph for domain in (self.source, self.target) if domain is not None]

    @property
    def trained_on(self) -> Domain:
        """What a step calls its source: without one, the target with no labels."""
        return self.source or Domain.of(self.graphs[-1])

    @property
    def known(self) -> np.ndarray | None:
        """The target's labels in torch's form, if any were handed over."""
        return self.target.codes if self.target and self.target.labelled.any() else None


def check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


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


def all_classes(each: Sequence[np.ndarray], what: str) -> np.ndarray:
    if len({classes.dtype.kind == "U" for classes in each}) > 1:
        raise InputError(f"some {what} have text for labels, and others numbers")
    return reduce(np.union1d, each)


def read_source(
    data: Any, role: str, head: Head, recipe: Recipe, findings: list[str]
) -> tuple[Domain, np.ndarray]:
    """The source, and the classes that its labels are positions in."""
    graph, classes, labels = head.as_source(data, role)
    source = Domain.of(graph, labels)
    if not source.labelled.any():
        raise InputError(f"the {role} needs labels of at least two classes, not 0")
    by_node = count_items(graph) == graph.num_nodes and graph.pairs is None
    masks = pyg.homogeneous(data) if by_node else None
    marks, doubts = pyg.masked(
        np.where(source.labelled, 0, UNLABELLED), masks, recipe.values["train_mask"]
    )
    findings += doubts
    return replace(source, labelled=marks >= 0), classes


def _node_labels(given: Sequence[Any], head: Head) -> np.ndarray | None:
    """Of the sources' union, if the head wants them and every source has them."""
    each = [own for data in given if (own := head.node_labels(data)) is not None]
    if len(each) < len(given):
        return None
    names = all_classes([classes for classes, _ in each], "sources")
    return np.vstack([SeveralLabels().translate(y, classes, names) for classes, y in each])


def _union(sources: Sequence[Domain]) -> Domain:
    return Domain.of(union([s.graph for s in sources]), np.concatenate([s.codes for s in sources]))


def _weights(
    sources: Sequence[Domain], target: Graph | None, head: Head, classes: int, seed: int
) -> tuple[np.ndarray, list[str]]:
    whole = _union(sources)
    head.fit(whole.graph, whole.codes, None)
    rows = head.items(whole.graph)
    judged = rows if target is None else head.items(target)
    tamed = Tamed(rows.num_features)
    tamed.fit([rows, judged])
    plain = [Domain.of(tamed.encoded(head.items(s.graph)), head.coarse(s.codes)) for s in sources]
    classes = max(classes, *(int(domain.labels.max()) + 1 for domain in plain))
    return source_weights(plain, tamed.encoded(judged), classes, seed)


def _places(whole: Graph, sources: Sequence[Domain], weights: np.ndarray) -> tuple[Source, ...]:
    row_starts = np.cumsum([0, *(len(source.labels) for source in sources)]).tolist()
    node_starts = np.cumsum([0, *(source.graph.num_nodes for source in sources)]).tolist()
    found = []
    for k, weight in enumerate(weights.tolist()):
        rows = slice(row_starts[k], row_starts[k + 1])
        nodes = slice(node_starts[k], node_starts[k + 1])
        found.append(Source(part(whole, np.r_[nodes], np.r_[rows]), rows, nodes, weight))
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
    if not recipe.head.kind.takes_known:
        raise ConfigError(f"the head {recipe.head.name} takes no known labels")
    if target is None or recipe.method.no_known:
        reason = recipe.method.no_known or "there is no target graph"
        raise ConfigError(f"{recipe.method.name} takes no known labels: {reason}")
    classes, labels = make_head(recipe).parse_known(known, count_items(target), classes, "known")
    return classes, labels if (labels >= 0).any() else None


def _read_sources(
    given: Sequence[Any], head: Head, recipe: Recipe, findings: list[str]
) -> list[tuple[Domain, np.ndarray]]:
    if not given:
        raise InputError("the list of sources is empty")
    if len(given) > 1 and recipe.method.no_sources:
        raise ConfigError(f"{recipe.method.name} takes one source: {recipe.method.no_sources}")
    read: list[tuple[Domain, np.ndarray]] = []
    for number, data in enumerate(given, 1):
        role = f"source {number}" if given[1:] else "source"
        read.append(read_source(data, role, head, recipe, findings))
        check_width(read[-1][0].graph, read[0][0].graph.num_features, role, "the first has")
    return read


def _share_rows(
    sources: Sequence[Domain], target: Graph, known: np.ndarray | None
) -> tuple[list[Domain], np.ndarray | None, np.ndarray | None]:
    """The sources and the known labels without what both have; and the target's trained labels.

    A label that is known and in a source must count once, or it would reach a model that is then
    validated on it. Where the two differ, the known one is the later word.
    """
    trained = np.full((count_items(target), *sources[0].labels.shape[1:]), UNLABELLED)
    kept = []
    for source in sources:
        here, there = shared_rows(source.graph, target)
        here, there = here[source.labelled[here]], there[source.labelled[here]]
        trained[there] = source.labels[here]
        if known is not None:
            source = source.hiding(here[(known[there] >= 0) & (known[there] != trained[there])])
        kept.append(source)
    if not labelled(trained).any():
        return kept, known, None
    if known is not None:
        known = np.where(known == trained, UNLABELLED, known)
    return kept, known if known is not None and (known >= 0).any() else None, trained


def _held_out(head: Head, source: Domain, share: float, seed: int) -> np.ndarray:
    held = head.split(source.graph, source.codes, share, seed)
    # An edge is held out together with its reverse, which a sample would part.
    if (
        is_large(len(source.labels))
        and len(held) > MOST_HELD
        and nodes_of(source.graph).pairs is None
    ):
        return np.sort(np.random.default_rng(seed).choice(held, MOST_HELD, replace=False))
    return held


def prepare(
    recipe: Recipe, source: Any, target: Any, seed: int, device: torch.device, known: Any = None
) -> TrainingData:
    head = make_head(recipe)
    check_shares(recipe)
    given = head.several(source)
    findings: list[str] = []
    read = _read_sources(given, head, recipe, findings)
    features = read[0][0].graph.num_features
    other = None if target is None else head.as_target(target)
    if other is not None:
        check_width(other, features, "the target", "the source has")
    classes = all_classes([own for _, own in read], "sources")
    classes, known = read_known(recipe, known, other, classes)
    sources = [Domain.of(s.graph, head.translate(s.codes, own, classes)) for s, own in read]

    trained = None
    if other is not None and recipe.head.kind.rows_are_given:
        sources, known, trained = _share_rows(sources, other, known)
    if trained is not None and labelled(trained).all():  # or nothing would be left to predict
        text = "every row of the target was trained on, so a score says only how well they fit"
        findings.append(Finding(text, "target-is-source"))
        trained = None

    remembered = sources if recipe.head.kind.takes_classes else []

    weights = np.zeros(0)
    if len(sources) > 1:
        weights, doubts = _weights(sources, other, head, len(classes), seed)
        findings += doubts
        sources = list(compress(sources, weights))
        given = list(compress(given, weights))
    whole = _union(sources)
    node_labels = _node_labels(given, head)
    head.fit(whole.graph, whole.codes, node_labels)

    truth = None
    if recipe.oracle and target is not None:
        other, truth = oracle_labels(target, head, classes)
    graphs = [head.items(graph.to(device)) for graph in (whole.graph, other) if graph is not None]
    held = _held_out(head, whole.on(graphs[0]), recipe.values["validation"], seed)
    recipe, chosen = suit(recipe, head, whole.on(graphs[0]), graphs[1:], seed, node_labels)
    rule = recipe.epoch_rule(has_target=target is not None, can_validate=len(held) > 0)
    parts = parts_of(recipe, features, classes, target is not None or len(sources) > 1, seed, head)
    encoding, encoded = encode(parts, graphs)
    return TrainingData(
        parts=parts,
        classes=classes,
        head=head,
        encoding=encoding,
        rule=rule,
        source=replace(whole, graph=encoded[0], role="source"),
        target=None if target is None else Domain.of(encoded[1], known),
        given=graphs,
        held_out=held,
        truth=truth,
        findings=findings,
        sources=_places(encoded[0], sources, weights[weights > 0]) if sources[1:] else (),
        weights=weights.tolist(),
        node_labels=node_labels,
        trained=trained,
        remembered=remembered,
        chosen=chosen,
    )
