"""The contract of a method: it joins encoder, backbone and losses, and returns named terms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cp_plugins.alignments.base import Context
from cp_plugins.backbones.bands import Bands
from cp_plugins.backbones.base import Backbone
from cp_plugins.candidates.base import Candidate, PerLabel
from cp_plugins.ensemble.estimate import ALL, Accuracy
from cp_plugins.ensemble.folds import Folds
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Role as Role
from cp_plugins.graph.labels import class_counts, labelled
from cp_plugins.graph.operators import Operator
from cp_plugins.graph.step import KNOWN_WEIGHT, Step
from cp_plugins.heads.base import Head
from cp_plugins.registry.config import Recipe
from cp_plugins.registry.specs import CandidateSpec

Terms = dict[str, Tensor]
_FLAGS = {"own_terms": ("penalties",), "own_steps": ("terms", "losses"), "reviews": ("review",)}


def class_loss(logits: Tensor, labels: Tensor, balance: float) -> Tensor:
    """The mean cross-entropy, with each class weighted by its size to the power of -``balance``."""
    if not balance:
        total = cross_entropy(logits, labels, ignore_index=-1, reduction="sum")
        return total / (labels >= 0).sum().clamp(min=1)
    sizes = class_counts(labels, logits.shape[1]).to(logits.dtype)
    weights = sizes.clamp(min=1) ** -balance
    total = cross_entropy(logits, labels, weights, ignore_index=-1, reduction="sum")
    return total / (weights * sizes).sum().clamp(min=1)


def known_loss(
    logits: Tensor, known: Tensor, source_labels: Tensor, head: Head | None = None
) -> Tensor:
    """Together, the known labels weigh no more than the source's."""
    if head is None:
        total = cross_entropy(logits, known, ignore_index=-1, reduction="sum")
    else:
        total = head.loss(logits, known) * labelled(known).sum()
    count = torch.maximum(labelled(known).sum(), labelled(source_labels).sum() / KNOWN_WEIGHT)
    return total / count.clamp(min=1)


@dataclass(frozen=True)
class Output:
    embedding: Tensor
    logits: Tensor
    aligned: Tensor | None = None
    """What the alignment losses see, if not the embedding."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Whatever the method's own loss terms need."""

    @property
    def compared(self) -> Tensor:
        return self.embedding if self.aligned is None else self.aligned


@dataclass(frozen=True)
class TrainingSplit:
    """For a method that is more than its epochs. Unlike theirs, its step has every source label."""

    step: Step
    folds: Folds
    """How to validate. The epochs do not see the labels that the first one hides."""
    progress: Callable[[int, int], None]
    """Takes the count of fits done, and their total."""


@dataclass(frozen=True)
class HeldOutPredictions:
    """What a method that pools candidates found on the held-out nodes."""

    logits: np.ndarray
    candidates: dict[str, tuple[float, np.ndarray]]
    """Each one's weight and labels."""


@dataclass(frozen=True)
class Attribution:
    """How a slope at a method's logits divides between its network and its other models."""

    network: np.ndarray | None
    """The slope at the logits of ``forward``; None if there is no network to follow it through."""
    products: list[tuple[Any, np.ndarray, np.ndarray]] = field(default_factory=list)
    """X, G and W for each other model, where G Wᵀ is the slope in its features X."""
    unexplained: list[str] = field(default_factory=list)
    """The models that give no slopes."""


class Alignments(nn.Module):
    """The chosen losses, each with its weight."""

    def __init__(self, parts: "Parts", width: int) -> None:
        super().__init__()
        recipe = parts.recipe
        offered = {"width": width, "classes": len(parts.names) or parts.classes}
        specs = recipe.alignments if parts.adapts else []
        self.losses = nn.ModuleList(s.build(offered=offered, **recipe.params_of(s)) for s in specs)
        self.weights = {
            s.name: recipe.values["xi"] * recipe.values[f"{s.name}.weight"] for s in specs
        }

    def forward(self, source: Output, target: Output, step: Step) -> Terms:
        logits = step.of_source(source.logits), step.of_target(target.logits)
        if not any(self.weights.values()):
            return {}
        rows = step.rows("source"), step.rows("target")
        context = Context(step.progress, *logits, step.of_source(step.labels), *rows)
        pair = step.of_source(source.compared), step.of_target(target.compared)
        return {
            name: weight * step.ramp * loss(*pair, context)
            for (name, weight), loss in zip(self.weights.items(), self.losses, strict=True)
            if weight > 0
        }


@dataclass(frozen=True)
class Parts:
    """What a method is built from."""

    recipe: Recipe
    features: int
    classes: int
    adapts: bool
    """Whether training has a target graph."""
    seed: int = 0
    names: tuple[str, ...] = ()
    """The classes as text."""
    head: Head | None = None
    """The fitted head, unless it is the node head."""
    parents: tuple[Any, ...] = ()
    """For a source-free method, each trained model as a ``Parent``."""
    one_graph: bool = False
    """Whether the source and the target are rows of one graph."""

    @property
    def hidden(self) -> int:
        return self.recipe.values["hidden"]

    @property
    def dropout(self) -> float:
        return self.recipe.values["dropout"]

    def backbone(self, width: int, cascade: bool = True) -> Any:
        """The chosen backbone inside CP, other transforms and any bands; None if there is none."""
        recipe = self.recipe
        if recipe.backbone is None:
            return None
        own = min(round(recipe.values["own_channels"] * width), width - 1)
        offered = {"width": width - own}
        module: Backbone = recipe.backbone.build(
            offered=offered, **recipe.params_of(recipe.backbone)
        )
        if recipe.cascade and cascade:
            module = recipe.registry.get("transform", "cascade").build(
                module, passes=recipe.cascade
            )
        for spec in recipe.transforms:
            module = spec.build(module, offered=offered, **recipe.params_of(spec))
        return Bands(module, own) if own else module

    def alignments(self, width: int) -> Alignments:
        return Alignments(self, width)

    def candidate(self, spec: CandidateSpec) -> Candidate:
        """Built for this head: where a row has several labels, once for each."""
        kind = self.recipe.head.kind
        offered = {"seed": self.seed, "on_nodes": kind.on_nodes}
        candidate = spec.build(offered=offered, **self.recipe.params_of(spec))
        if not isinstance(candidate, Candidate):
            raise ConfigError(f"the candidate {spec.name} must subclass cp_plugins.Candidate")
        if kind.takes_one or candidate.several_labels:
            return candidate
        return PerLabel(candidate, self.classes)


class Method(nn.Module):
    """Subclasses define ``forward`` and set ``self.align = parts.alignments(width)``.

    A submodule with ``no_decay = True`` gets no weight decay, one with ``lr_scale`` learns that
    much faster, and one with ``self_trained = True`` is left out of the optimiser.
    """

    align: Alignments
    scores_source = True
    """Cleared by a model that can answer only for the target."""
    walked = False
    """Set if it propagates only by ``propagated(self.backbone, ...)``, which takes walks."""
    own_terms = False
    """Set if ``penalties`` adds terms, which may look at the target."""
    own_steps = False
    """Set if its ``terms`` or ``losses`` must not be replaced by a head's."""
    reviews = False
    """Set if ``review`` wants the logits of both graphs."""
    reads_labels = False
    """Set if it answers by the graph's ``visible`` labels, which then need no other use."""
    estimates = False
    """Set if it defines ``estimate``. Other methods' accuracy is estimated for them."""
    balance = 0.0
    """The loss weights each class by its size to the power of minus this."""
    steepest: float | None = None
    """Under SGD, whose steps grow with the gradient, a gradient's norm is clipped to this."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Defining a hook, here or in a mixin, sets its flag unless the class states that."""
        super().__init_subclass__(**keywords)
        mixins = [base for base in cls.__mro__ if not issubclass(base, Method)]
        defined = {name for owner in (cls, *mixins) for name in vars(owner)}
        for flag, hooks in _FLAGS.items():
            if flag not in vars(cls) and defined.intersection(hooks):
                setattr(cls, flag, True)

    def __init__(self, parts: Parts) -> None:
        super().__init__()

    def inputs(self, graph: Graph) -> Tensor | Operator:
        return graph.x

    def prepare(self, step: Step) -> None:
        """Called before the first epoch and any ``refit``, as is each submodule's ``prepare``."""

    def ready(self, step: Step) -> None:
        for module in self.modules():
            if callable(prepare := getattr(module, "prepare", None)):
                prepare(step)

    def survey(self, split: TrainingSplit) -> None:
        """Called before ``prepare``."""

    def conclude(self, split: TrainingSplit) -> HeldOutPredictions | None:
        """Called when the epoch has been chosen, and before any ``refit``."""
        return None

    def freeze(self, graph: Graph) -> None:
        """Called last, with the target. Whatever it estimates from a whole graph, it keeps now.

        That goes in a ``Frozen`` submodule, so that a row's label rests only on its surroundings.
        """

    def close_calls(self) -> np.ndarray | None:
        """After ``freeze``: what to add to its logits to choose a label, if not the likeliest."""
        return None

    def check(self, graph: Graph) -> list[str]:
        """Warnings where what it froze does not suit this graph."""
        return []

    def forward(self, graph: Graph, domain: Role) -> Output:
        raise NotImplementedError

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        """Class scores for evaluation. Override it if they are cheaper than ``forward``."""
        return self(graph, domain).logits

    def penalties(self, source: Output, target: Output | None, step: Step) -> Terms:
        """The method's own loss terms, already weighted."""
        return {}

    def review(self, source: Tensor, target: Tensor) -> list[str]:
        """The method's own warnings, from its logits on the two graphs."""
        return []

    def expected_shares(self, graph: Graph) -> np.ndarray | None:
        """The class shares that it takes this graph to have, if not simply the source's."""
        return None

    def estimate(
        self, graph: Graph, logits: np.ndarray, rows: Any = ALL
    ) -> tuple[Accuracy | None, np.ndarray]:
        """The accuracy of these logits on some rows of the target, and its class shares."""
        raise NotImplementedError

    def attribution(self, graph: Graph, node: int, seed: np.ndarray) -> Attribution:
        """For an explanation. ``seed`` is a slope at the logits, which is 0 at other nodes."""
        return Attribution(seed)

    def needs_target(self) -> bool:
        """Whether any loss term looks at the target. If not, training never encodes it."""
        return self.own_terms or any(self.align.weights.values())

    def terms(self, source: Output, target: Output | None, step: Step) -> Terms:
        terms = {"classification": class_loss(source.logits, step.labels, self.balance)}
        if target is not None:
            terms |= self.align(source, target, step)
        if target is not None and step.known is not None:
            terms["known"] = known_loss(target.logits, step.known, step.labels)
        return terms | self.penalties(source, target, step)

    def losses(self, step: Step) -> Iterator[Terms]:
        """Yield the loss terms of each optimiser step in one epoch."""
        adapt = step.target is not None and (self.needs_target() or step.known is not None)
        source = self(step.source, "source")
        yield self.terms(source, self(step.target, "target") if adapt else None, step)

    def parameter_groups(self, weight_decay: float) -> list[dict[str, Any]]:
        left = {id(p): p for p in self.parameters() if p.requires_grad}
        groups = []
        for module in self.modules():
            apart = getattr(module, "self_trained", False)
            exempt = getattr(module, "no_decay", False)
            if apart or exempt or hasattr(module, "lr_scale"):
                own = [left.pop(id(p)) for p in module.parameters() if id(p) in left]
                if own and not apart:
                    decay = 0.0 if exempt else weight_decay
                    scale = getattr(module, "lr_scale", 1)
                    groups.append({"params": own, "weight_decay": decay, "lr_scale": scale})
        return [{"params": list(left.values()), "weight_decay": weight_decay}, *groups]


class Wrapper(Method):
    """A method around another, whose losses and backbone are its own."""

    network: Any

    @property
    def align(self) -> Alignments:  # type: ignore[override]
        return self.network.align

    @property
    def walked(self) -> bool:  # type: ignore[override]
        return self.network.walked

    @property
    def backbone(self) -> Any:
        return self.network.backbone
