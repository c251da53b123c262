"""``cp-plus``: the paper's model with CP on the target alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.bands import cascaded
from cp_plugins.backbones.base import Backbone
from cp_plugins.backbones.walked import propagated, read_out
from cp_plugins.candidates import logistic
from cp_plugins.candidates.trees import Trees
from cp_plugins.ensemble.ensemble import Ensemble
from cp_plugins.ensemble.offsets import offsets
from cp_plugins.ensemble.shares import ShareEstimate
from cp_plugins.ensemble.stated import ESTIMATE, SOURCE, completed, stated_shares
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.gate import Depth, Gate, safe_repeats
from cp_plugins.graph.labels import class_counts, prior_of
from cp_plugins.graph.rows import Rows
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import (
    HeldOutPredictions,
    Method,
    Output,
    Parts,
    Role,
    Step,
    Terms,
    TrainingSplit,
)
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.layers import Dropout, Linear

_SHARP = 4.0  # the logits' spread at which mean probabilities are close to the labels' shares
_LIKELY = 0.5  # how sure an estimate must be that the shares have changed


def safe_cascades(graph: Graph, most: int) -> int:
    """How many extra passes keep a quarter of what one pass leaves of random signals."""
    if not most:
        return 0
    return graph.cached(("safe-cascades", most), lambda: safe_repeats(graph, APPNP(), most))


class Plus(Method):
    """The source gets one pass, so that the encoder learns from single nodes' features.

    The target gets CP's extra passes too, as far as the source's homophily and its own mixing
    allow. Only a share of the units has a ReLU: the linear ones transfer better, and the others
    are there for classes that need them.
    """

    walked = True
    own_steps = False  # its terms only weight the classes, which a head may do without
    floor: Tensor
    _ratios: Tensor | None = None
    wanted: np.ndarray | None = None
    """The target's class shares, if they are not taken to be the source's."""

    def __init__(
        self, parts: Parts, rectified: float, gate: float, balance: float, shares: str = SOURCE
    ) -> None:
        super().__init__(parts)
        if parts.head is not None and shares == ESTIMATE:
            raise ConfigError(f"with the head {parts.recipe.head.name}, only auto estimates shares")
        if parts.one_graph and shares == ESTIMATE:
            raise ConfigError("on one graph, only auto estimates shares")
        if parts.head is not None:  # stated ones are those of the head's rows, and not the nodes'
            shares = SOURCE
        self.encoder = Linear(parts.features, parts.hidden)
        self.drop = Dropout(parts.dropout)
        self.backbone = parts.backbone(parts.hidden, cascade=False)
        self.head = Linear(parts.hidden, parts.classes)
        self.align = parts.alignments(parts.hidden)
        self.balance = balance
        self.gate = gate
        self.cascade = parts.recipe.cascade
        self._most = balance, parts.recipe.cascade
        self.mode = shares
        self.stated = stated_shares(shares, parts.names)
        self.seed = parts.seed
        self.depth = Frozen(Depth)
        floor = torch.full((parts.hidden,), -torch.inf)
        floor[: round(rectified * parts.hidden)] = 0
        self.register_buffer("floor", floor, persistent=False)

    def survey(self, split: TrainingSplit) -> None:
        if self.mode != ESTIMATE or split.step.target is None:
            return
        ensemble = Ensemble({**logistic.regressions(), "trees": Trees(seed=self.seed)})
        domains, classes = split.step.domains(), self.head.weight.shape[1]
        ensemble.validate(domains, classes, split.folds, self.seed, split.progress)
        self.aim_at(ensemble.share_estimate(domains[1]))

    def aim_at(self, estimate: ShareEstimate) -> None:
        """Train for these shares, unless they are close to the source's."""
        self.wanted = estimate.shares if estimate.changed > _LIKELY else None

    def prepare(self, step: Step) -> None:
        strength = Gate.of(step.source, step.labels).trust(self.gate)
        self.balance = self._most[0] * (1 - strength)  # infomax already favours small classes
        self.cascade = round(self._most[1] * strength)
        prior = prior_of(step.labels.cpu().numpy(), self.head.weight.shape[1])
        if self.stated is not None:
            self.wanted = completed(self.stated, prior)
        ratios = None if self.wanted is None else self.wanted / prior
        self._ratios = None if ratios is None else step.source.place(ratios)

    def conclude(self, split: TrainingSplit) -> HeldOutPredictions | None:
        """Deep smoothing leaves weak logits, which other shares would tip into one class.

        So the head's bias is set for the target's labels to have those shares.
        """
        if self.wanted is not None and split.step.target is not None:
            on_target = split.step.of_target(self.logits(split.step.target, "target"))
            logits = on_target.cpu().numpy().astype(float)
            sharpness = _SHARP / (logits.std(0).mean() or 1)
            self.head.bias += split.step.target.place(
                offsets(sharpness * (logits - logits.mean(0)), self.wanted) / sharpness
                - logits.mean(0)
            )
        return None

    def freeze(self, graph: Graph) -> None:
        self.depth.state = Depth(safe_cascades(graph, self.cascade))

    def expected_shares(self, graph: Graph) -> np.ndarray | None:
        return self.wanted

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.cascade, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.cascade = int(state)

    def encode(self, graph: Graph) -> Tensor:
        return self.drop(self.encoder(self.inputs(graph)).maximum(self.floor))

    def _passes(self, graph: Graph, domain: Role) -> Backbone:
        whole = graph.whole if isinstance(graph, Roots) else graph
        if domain == "source":
            return cascaded(self.backbone, 0)
        passes = self.depth.or_else(lambda: Depth(safe_cascades(whole, self.cascade))).repeats
        self.effective = {"cascade": passes, "balance": round(self.balance, 3)}
        return cascaded(self.backbone, passes)

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        h = propagated(self._passes(graph, domain), self.encode, graph)
        return Output(h, self.head(h))

    def logits(self, graph: Graph, domain: Role) -> Tensor:
        passes = self._passes(graph, domain)
        return read_out(passes, self.encode, self.head.weight, graph) + self.head.bias

    def terms(self, source: Output, target: Output | None, step: Step) -> Terms:
        """Classes are weighted by their size to the power of -``balance``.

        For other shares, the source is weighted to have them, and drawn so for the alignment.
        """
        sizes = (
            class_counts(step.labels, source.logits.shape[1]).to(source.logits.dtype).clamp(min=1)
        )
        ratios = 1 if self._ratios is None else self._ratios
        weights = ratios * (ratios * sizes) ** -self.balance
        weighted = cross_entropy(source.logits, step.labels, weights, ignore_index=-1)
        if self._ratios is not None and target is not None:
            chances = self._ratios[step.labels] * (step.labels >= 0)
            rows = torch.multinomial(chances, len(chances), replacement=True)
            source = Output(
                source.embedding.index_select(0, rows), source.logits.index_select(0, rows)
            )
            batch = (step.source_batch or Rows(step.source)).among(rows)
            step = replace(step, labels=step.labels[rows], source_rows=None, source_batch=batch)
        return super().terms(source, target, step) | {"classification": weighted}
