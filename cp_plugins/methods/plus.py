"""``cp-plus``: the paper's model with CP on the target alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.backbones.walked import propagated
from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import trust
from cp_plugins.graph.labels import class_counts
from cp_plugins.graph.mixing import safe_repeats
from cp_plugins.graph.sampling import Roots
from cp_plugins.methods.base import Domain, Lesson, Method, Output, Parts, Step, Terms, Verdict
from cp_plugins.methods.shares.offsets import offsets
from cp_plugins.methods.shares.panel import Panel, Trial, learners, prior_of
from cp_plugins.methods.shares.stated import ESTIMATE, SOURCE, completed, stated_shares
from cp_plugins.methods.simple.base import sides_of
from cp_plugins.nn.layers import Dropout, Linear

_KEPT, _SHARP = 0.25, 4.0


def safe_cascades(graph: Graph, most: int) -> int:
    """How many extra passes keep a quarter of what one pass leaves of random signals."""

    def count() -> int:
        return safe_repeats(graph, lambda h: APPNP()(h, graph), most, _KEPT)

    return graph.cached(("safe-cascades", most), count) if most else 0


class Plus(Method):
    """The source gets one pass, so that the encoder learns from single nodes' features.

    The target gets CP's extra passes too, as far as the source's homophily and its own mixing
    allow. Only a share of the units has a ReLU: the linear ones transfer better, and the others
    are there for classes that need them.
    """

    walked = True
    floor: Tensor
    _ratios: Tensor | None = None
    wanted: np.ndarray | None = None
    """The target's class shares, if they are not taken to be the source's."""

    def __init__(
        self, parts: Parts, rectified: float, gate: float, balance: float, shares: str = SOURCE
    ) -> None:
        super().__init__(parts)
        if parts.head is not None and shares != SOURCE:
            raise ConfigError(f"with the head {parts.recipe.head.name}, only auto takes shares")
        self.encoder, self.drop = Linear(parts.features, parts.hidden), Dropout(parts.dropout)
        self.backbone = parts.backbone(parts.hidden, cascade=False)
        self.head, self.align = Linear(parts.hidden, parts.classes), parts.alignments(parts.hidden)
        self.balance, self.gate, self.cascade = balance, gate, parts.recipe.cascade
        self.mode, self.stated, self.seed = shares, stated_shares(shares, parts.names), parts.seed
        self._most = balance, parts.recipe.cascade
        floor = torch.full((parts.hidden,), -torch.inf)
        floor[: round(rectified * parts.hidden)] = 0
        self.register_buffer("floor", floor, persistent=False)

    def survey(self, lesson: Lesson) -> None:
        if self.mode == ESTIMATE and lesson.step.target is not None:
            self.consult(Panel(learners(self.seed)), lesson)

    def consult(self, panel: Panel, lesson: Lesson) -> Trial:
        """Fit the panel, and adopt its shares unless they are close to the source's."""
        step, classes = lesson.step, self.head.weight.shape[1]
        trial = panel.fit(sides_of(step), classes, lesson.held_out, self.seed, lesson.progress)
        if self.mode == ESTIMATE and step.target is not None:
            estimate = panel(step.target).estimate
            self.wanted = estimate.shares if estimate.changed > 0.5 else None
        return trial

    def prepare(self, step: Step) -> None:
        strength = trust(step.source, step.labels, self.gate)
        self.balance = self._most[0] * (1 - strength)  # infomax already favours small classes
        self.cascade = round(self._most[1] * strength)
        prior = prior_of(step.labels.cpu().numpy(), self.head.weight.shape[1])
        if self.stated is not None:
            self.wanted = completed(self.stated, prior)
        ratios = None if self.wanted is None else self.wanted / prior
        self._ratios = None if ratios is None else step.source.place(ratios)

    def conclude(self, lesson: Lesson) -> Verdict | None:
        """Deep smoothing leaves weak logits, which other shares would tip into one class.

        So the head's bias is set for the target's labels to have those shares.
        """
        if self.wanted is not None and lesson.step.target is not None:
            logits = self.logits(lesson.step.target, "target").cpu().numpy().astype(float)
            sharpness = _SHARP / (logits.std(0).mean() or 1)
            self.head.bias += lesson.step.target.place(
                offsets(sharpness * (logits - logits.mean(0)), self.wanted) / sharpness
                - logits.mean(0)
            )
        return None

    def expected_shares(self, graph: Graph) -> np.ndarray | None:
        return self.wanted

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.cascade, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.cascade = int(state)

    def encode(self, graph: Graph) -> Tensor:
        return self.drop(self.encoder(self.inputs(graph)).maximum(self.floor))

    def _passes(self, graph: Graph, domain: Domain) -> Cascade:
        whole = graph.whole if isinstance(graph, Roots) else graph
        if domain == "source":
            return Cascade(self.backbone, 0)
        passes = safe_cascades(whole, self.cascade)
        self.effective = {"cascade": passes, "balance": round(self.balance, 3)}
        return Cascade(self.backbone, passes)

    def forward(self, graph: Graph, domain: Domain = "target") -> Output:
        h = propagated(self._passes(graph, domain), self.encode, graph)
        return Output(h, self.head(h))

    def logits(self, graph: Graph, domain: Domain) -> Tensor:
        if not self.backbone.linear:
            return super().logits(graph, domain)
        passes, head = self._passes(graph, domain), self.head
        return propagated(passes, lambda g: self.encode(g) @ head.weight, graph) + head.bias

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
            step = replace(step, labels=step.labels[rows])
        return super().terms(source, target, step) | {"classification": weighted}
