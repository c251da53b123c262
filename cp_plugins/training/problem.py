"""Reads what ``fit`` was given as a problem: two graphs are two domains, and one is two masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from cp_plugins.encodings.tamed import Tamed
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph, LabelledGraph, pyg
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.identity import shared_rows
from cp_plugins.graph.items import count_items, union
from cp_plugins.graph.kinds import widened
from cp_plugins.graph.labels import UNLABELLED, labelled, merged, missing, without
from cp_plugins.graph.split import Split
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.several import SeveralLabels
from cp_plugins.methods.weighing import source_weights
from cp_plugins.registry.config import Recipe


@dataclass(frozen=True)
class Problem:
    classes: np.ndarray
    source: Domain | None
    """With every label, also those to be held out. A source-free fit has none."""
    target: Domain | None
    """With the labels that were handed over."""
    truth: np.ndarray | None = None
    """The target's labels, if the rule is the oracle."""
    trained: np.ndarray | None = None
    """The source's labels of any rows that the target has too, in the target's order."""
    findings: list[str] = field(default_factory=list)
    sources: Sequence[Domain] = ()
    """Those of which ``source`` is the union."""
    weights: list[float] = field(default_factory=list)
    """Of several sources as they were given. Those with 0 are left out."""
    remembered: Sequence[Domain] = ()
    """The sources, if a later graph's rows can be given their labels."""
    node_labels: np.ndarray | None = None
    """Where edges are classified, any labels of the source's nodes."""
    rebuilt: Callable[[np.ndarray], Graph] | None = None
    """If some features read labels: from a mask of the labels that they may read, the graph."""

    @property
    def one_graph(self) -> bool:
        return self.source is not None and not self.source.in_play.all()


def check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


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
    order = Split(None, getattr(data, "times", None), getattr(data, "groups", None))
    source = replace(source, labelled=marks >= 0, role="source")
    return (_ordered(source, order) if isinstance(data, LabelledGraph) else source), classes


def _ordered(source: Domain, split: Split) -> Domain:
    count = len(source.labelled)
    times, groups = split.time_numbers(count), split.group_numbers(count)
    return replace(source, times=times, groups=groups, delay=split.delay)


def _node_labels(given: Sequence[Any], head: Head) -> np.ndarray | None:
    """Of the sources' union, if the head wants them and every source has them."""
    each = [own for data in given if (own := head.node_labels(data)) is not None]
    if len(each) < len(given):
        return None
    names = all_classes([classes for classes, _ in each], "sources")
    return np.vstack([SeveralLabels().translate(y, classes, names) for classes, y in each])


def _union(sources: Sequence[Domain]) -> Domain:
    whole = Domain.of(union([s.graph for s in sources]), np.concatenate([s.codes for s in sources]))
    return (
        whole if sources[1:] else replace(whole, times=sources[0].times, groups=sources[0].groups)
    )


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


def oracle_labels(target: Any, head: Head, classes: np.ndarray) -> tuple[Graph, np.ndarray]:
    graph, own, truth = head.parse(target, "oracle selection: the target")
    if not labelled(truth).any():
        raise InputError("oracle selection: the target has no labels (y)")
    return graph, head.translate(truth, own, classes)


def read_known(
    recipe: Recipe, head: Head, known: Any, target: Graph | None, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The classes with any new ones, and each target item's known label."""
    if known is None:
        return classes, None
    if not recipe.head.kind.takes_known:
        raise ConfigError(f"the head {recipe.head.name} takes no known labels")
    if target is None or recipe.method.no_known:
        reason = recipe.method.no_known or "there is no target graph"
        raise ConfigError(f"{recipe.method.name} takes no known labels: {reason}")
    classes, labels = head.parse_known(known, count_items(target), classes, "known")
    return classes, labels if labelled(labels).any() else None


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
    trained = np.full(
        (count_items(target), *sources[0].labels.shape[1:]), missing(sources[0].labels)
    )
    kept = []
    for source in sources:
        here, there = shared_rows(source.graph, target)
        here, there = here[source.labelled[here]], there[source.labelled[here]]
        trained[there] = source.labels[here]
        if known is not None:
            source = source.hiding(here[labelled(known[there]) & (known[there] != trained[there])])
        kept.append(source)
    if not labelled(trained).any():
        return kept, known, None
    if known is not None:
        known = without(known, known == trained)
    return kept, known if known is not None and labelled(known).any() else None, trained


def of_two_graphs(
    recipe: Recipe, head: Head, source: Any, target: Any, known: Any, seed: int
) -> Problem:
    """``source`` may be a list, and ``target`` None."""
    given = head.several(source)
    findings: list[str] = []
    read = _read_sources(given, head, recipe, findings)
    other = None if target is None else head.as_target(target)
    if other is not None:
        check_width(other, read[0][0].graph.num_features, "the target", "the source has")
    classes = all_classes([own for _, own in read], "sources")
    classes, known = read_known(recipe, head, known, other, classes)
    sources = [replace(s, labels=head.translate(s.codes, own, classes)) for s, own in read]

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
    truth = None
    if recipe.oracle and target is not None:
        other, truth = oracle_labels(target, head, classes)
    return Problem(
        classes=classes,
        source=replace(_union(sources), role="source"),
        target=None if other is None else Domain.of(other, known),
        truth=truth,
        trained=trained,
        findings=findings,
        sources=sources,
        weights=weights.tolist(),
        remembered=remembered,
        node_labels=_node_labels(given, head),
    )


def of_one_graph(recipe: Recipe, head: Head, data: Any, split: Split, known: Any) -> Problem:
    """Any ``known`` labels join the source's. ``truth`` is given whatever the rule."""
    if len(given := head.several(data)) != 1:
        raise InputError(f"a split is of one graph, not of {len(given)}")
    findings: list[str] = []
    whole, own = read_source(given[0], "graph", head, recipe, findings)
    if whole.graph.asked is not None:
        split = widened(split, whole.graph, whole.labelled)
    in_target = split.target(whole.labelled)
    labels = without(whole.codes, in_target)
    classes = own[np.unique(labels[labels >= 0])] if recipe.head.exclusive else own
    if not len(classes):
        raise InputError("the split leaves no label to train on")
    classes, handed = read_known(recipe, head, known, whole.graph, classes)
    labels = head.translate(labels, own, classes)
    if handed is not None:
        labels = merged(handed, labels)
        in_target = in_target & ~labelled(handed)
    if not in_target.any():
        raise InputError("the target has no rows: every row has a label that may be trained on")
    source = _ordered(
        Domain(whole.graph, ~in_target, labels, labelled(labels), role="source"), split
    )
    return Problem(
        classes=classes,
        source=source,
        target=replace(Domain.of(whole.graph), in_play=in_target, times=source.times),
        truth=without(head.translate(whole.labels, own, classes), ~in_target),
        trained=labels,
        findings=findings,
        rebuilt=given[0].rebuilt if isinstance(given[0], LabelledGraph) else None,
    )


def as_two(recipe: Recipe, data: Any, split: Split) -> tuple[LabelledGraph, ...]:
    """For a source-free method: the graph with the source's labels, and with the target's."""
    problem = of_one_graph(recipe, Head(), data, split, None)
    source: Any = problem.source
    names = np.append(problem.classes, "" if problem.classes.dtype.kind == "U" else UNLABELLED)
    sides: list[Any] = [source.codes, problem.truth]
    return tuple(LabelledGraph(source.graph, names[y.clip(UNLABELLED)]) for y in sides)
