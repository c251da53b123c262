"""Chooses the candidates that ``auto`` pools, and the stages that it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry import Registry
from cp_plugins.registry.specs import ITEMS, CandidateSpec, HeadSpec, MethodSpec, Param

NETWORK = "cp"
"""The name by which ``auto``'s own network is left out."""
STAGES = (
    "cross-validation",
    "weighting",
    "head-start",
    "smoothing",
    "offsets",
    "close-calls",
    "temperature",
)
"""The stages of the ensemble for classes that can be left out, to see what each adds."""
_ONE_GRAPH_STAGES = ("cross-validation", "weighting", "smoothing", "offsets", "close-calls")


@dataclass(frozen=True)
class Pooling:
    candidates: tuple[CandidateSpec, ...] = ()
    added: tuple[CandidateSpec, ...] = ()
    """Those that were asked for by name."""
    without: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        return [spec.name for spec in self.candidates]

    def restored(self, names: Sequence[str], head: HeadSpec, registry: Registry) -> "Pooling":
        """With the candidates that a saved model has, whichever are usual now."""
        own = {spec.name: spec for spec in self.candidates}
        specs = (own.get(name) or find_candidate(name, head, registry) for name in names)
        return replace(self, candidates=tuple(specs))


@dataclass(frozen=True)
class _MethodFactory:
    """Builds a method as a candidate. Its class is imported only then, since it needs training."""

    method: MethodSpec
    head: HeadSpec
    registry: Registry

    def __call__(self, seed: int = 0, **params: Any) -> Any:
        factory = CandidateSpec(self.method.name, "cp_plugins.adapter.as_candidate:MethodCandidate")
        return factory.load()(self.method.name, self.head.name, self.registry.plugins, seed, params)


def find_candidate(name: str, head: HeadSpec, registry: Registry) -> CandidateSpec:
    """The candidate of this name or, if there is none, the method."""
    candidates, methods = registry.names("candidate"), registry.names("method")
    if name in candidates:
        return registry.get("candidate", name)
    if name not in methods:
        raise registry.missing("candidate", name, {*candidates, *methods})
    method: MethodSpec = registry.get("method", name)
    epochs = Param("epochs", 0, "its epochs; 0 takes its own", low=0)
    return CandidateSpec(
        name,
        _MethodFactory(method, head, registry),
        method.summary,
        params=(*method.params, epochs),
        revision=method.revision,
        items=ITEMS if method.takes(head) else (),
        numeric=head.numeric,
    )


def choose(
    added: Sequence[str],
    without: Sequence[str],
    head: HeadSpec,
    registry: Registry,
    one_graph: bool | None = None,
) -> Pooling:
    """Until it is known whether there is ``one_graph`` or two, the names of both are accepted."""
    kind = head.kind
    usual = kind.on_one_graph if one_graph else kind.candidates
    stages: tuple[str, ...] = (_ONE_GRAPH_STAGES if one_graph else STAGES) if head.exclusive else ()
    stages = ("earlier-labels", "weighting", "smoothing") if head.numeric else stages
    others = kind.on_one_graph if one_graph is None else ()
    removable = tuple(dict.fromkeys((NETWORK, *usual, *others, *stages)))
    if both := sorted({*added} & {*without}):
        raise ConfigError(f"the candidate {both[0]} is both added and left out")
    if wrong := [name for name in without if name not in removable]:
        where = {None: "", True: "on one graph: ", False: "on two graphs: "}[one_graph]
        raise ConfigError(where + unknown("candidate or stage", wrong[0], removable))
    specs = {name: find_candidate(name, head, registry) for name in (*usual, *added)}
    if unfit := [name for name, spec in specs.items() if not spec.takes(head)]:
        raise ConfigError(f"the candidate {unfit[0]} cannot take the head {head.name}")
    if one_graph is False and (blind := [n for n, spec in specs.items() if spec.needs_labels]):
        raise ConfigError(f"the candidate {blind[0]} needs one graph with labels on some rows")
    kept = tuple(spec for name, spec in specs.items() if name not in without)
    if not kept:
        raise ConfigError("no candidate is left to pool. For the network alone, run cp-plus")
    return Pooling(kept, tuple(specs[name] for name in added), frozenset(without))
