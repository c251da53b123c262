"""``cp-free``: CP on a trained model's scores, and a correction that infomax learns.

The correction is linear in the target's own smooth basis, so it can move clusters and not nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from cp_plugins.ensemble.offsets import offsets
from cp_plugins.errors import ConfigError
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.labels import class_counts, class_shares
from cp_plugins.graph.rows import Rows
from cp_plugins.methods.base import Output, Parts, Role, Step, Terms
from cp_plugins.methods.free.base import SourceFree
from cp_plugins.methods.plus import safe_cascades
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.frozen import Frozen
from cp_plugins.nn.latest import Latest

_ALONE = 4  # labels from features alone are noisy, and show about a quarter of the homophily
_SEEN = 0.8  # of the edges, so that the others can test the labels' homophily
_FEWEST = 100  # nodes that can show clusters
_SHARP = 4.0  # the logits' spread at which mean probabilities are close to the labels' shares
_SUREST = 0.2  # the weight of the surest nodes' labels, which only anchor infomax
UNCHANGED = "the model's labels were left as they are"


@dataclass(frozen=True)
class Suitability:
    active: bool = True
    """Cleared if the graph does not suit the correction."""


@dataclass(frozen=True)
class Scale:
    """Of the parents' scores over the whole graph."""

    mean: np.ndarray
    spread: float
    """After propagation."""


class _Switch(Fitted):
    state: Suitability

    def __init__(self) -> None:
        super().__init__()
        self.state = Suitability()


class Correction(SourceFree):
    """It assumes that classes are clusters. Where they do not seem to be, it changes nothing."""

    bias: Tensor

    def __init__(self, parts: Parts, gate: float) -> None:
        super().__init__(parts)
        self.backbone = parts.backbone(parts.classes + parts.features)
        self.single = parts.backbone(parts.features, cascade=False)
        self.weight = nn.Parameter(torch.zeros(parts.features, parts.classes))
        self.register_buffer("bias", torch.zeros(parts.classes))
        self.gate = gate
        self.state = _Switch()
        self._scores, self._smooth = Latest(), Latest()
        self._doubt = ""
        self.scale = Frozen(Scale)

    @property
    def active(self) -> bool:
        return bool(self.state.state.active)

    def _homophily(self, graph: Graph, seen: float) -> float:
        """Of labels predicted with a share of the edges, on the others.

        On the edges that it has smoothed along, any model's labels are homophilous.
        """
        given = graph.given or graph
        upper = sp.coo_array(sp.triu(given.links))
        chosen = np.random.default_rng(0).random(upper.nnz) < seen
        parts = [
            sp.coo_array((upper.data[k], (upper.row[k], upper.col[k])), upper.shape)
            for k in (chosen, ~chosen)
        ]
        used, others = (given.with_links(sp.csr_array(part + part.T)) for part in parts)
        scores = self.unadapted(used)  # centred, since a shift may have tipped all into one class
        return adjusted_homophily(others, (scores - scores.mean(0)).argmax(1))

    def _unsuited(self, graph: Graph) -> str:
        found = [p.homophily for p in self.parents if p.homophily is not None]
        if len(found) < len(self.parents):  # clusters that are no classes would pass the next test
            found.append(_ALONE * self._homophily(graph, 0))
        found.append(self._homophily(graph, _SEEN) / _SEEN)
        if min(found) < self.gate:
            return "linked nodes do not seem to share their class"
        if graph.num_nodes < _FEWEST or not safe_cascades(graph, 1):
            return "the graph is too small or too dense for deeper propagation"
        return ""

    def ready(self, step: Step) -> None:
        graph = step.source
        if not self.backbone.linear and any(True for _ in self.backbone.parameters()):
            raise ConfigError(
                "without a source, nothing can train this backbone's weights, which would scramble "
                "the scores. Choose one that only smooths, such as appnp"
            )
        self.backbone.requires_grad_(False)  # infomax alone would train it to collapse
        before = self.unadapted(step.source)
        self._doubt = self._unsuited(graph) if self.gate else ""
        self.state.state = Suitability(active=not self._doubt)
        self._scores, self._smooth = Latest(), Latest()
        super().ready(replace(step, labels=before.argmax(1)))
        if self._doubt:
            return
        with torch.no_grad():
            logits = self(graph, "target").logits
        guessed = (class_shares(logits.argmax(1), logits.shape[1]) + 1 / logits.shape[1]) / 2
        shares = sum(p.weight * (guessed if p.shares is None else p.shares) for p in self.parents)
        # A small class has weak scores, and infomax would fill it with another's cluster.
        scores = _SHARP * logits.cpu().numpy().astype(float)
        self.bias += graph.place(offsets(scores, np.asarray(shares)) / _SHARP)
        counts = np.maximum(np.round(graph.num_nodes * np.asarray(shares) / 2), 1).astype(int)
        surest = (logits + self.bias).log_softmax(1).argsort(0, descending=True)
        # The surest nodes of each class, in these shares, stand in for the source.
        self._rows = torch.cat([surest[:count, k] for k, count in enumerate(counts)])
        self._labels = torch.as_tensor(np.arange(len(counts)).repeat(counts), device=graph.device)

    def _propagated(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The scaled scores and the basis; and the mean and spread that the scores had."""
        each = self._scores(graph, lambda: [p.scores(graph, "source") for p in self.parents])
        scores = self.mixed(each)
        scores = scores - scores.mean(1, keepdim=True)
        frozen = self.scale.state if self.scale.fitted else None
        mean = graph.place(frozen.mean) if frozen else scores.mean(0)
        x = graph.x if isinstance(graph.x, Tensor) else graph.place(graph.matrix.toarray())
        h = self.backbone(torch.cat([scores - mean, self.single(x, graph)], 1), graph)
        scores, basis = h.split([scores.shape[1], x.shape[1]], 1)
        scores = scores / basis.norm(dim=1, keepdim=True).clamp(min=1e-9)
        spread = graph.place(frozen.spread) if frozen else scores.std().clamp(min=1e-9)
        return scores / spread, normalize(basis), mean, spread

    def freeze(self, graph: Graph) -> None:
        if self.active:
            *_, mean, spread = self._propagated(graph)
            self.scale.state = Scale(mean.cpu().numpy(), float(spread))

    def close_calls(self) -> np.ndarray | None:
        """Where it changes nothing, the parents' decisions stand."""
        each = [
            p.weight * np.bincount(p.places, p.close_calls, p.classes)
            for p in self.parents
            if p.close_calls is not None
        ]
        return np.sum(each, axis=0) if each and not self.active else None

    def forward(self, graph: Graph, domain: Role = "target") -> Output:
        if not self.active:
            logits = self.unadapted(graph)
            return Output(logits, logits)
        scores, basis, *_ = self._smooth(graph, lambda: self._propagated(graph))
        logits = scores + basis @ self.weight + self.bias
        return Output(basis, logits, aligned=logits)

    def objective(self, output: Output, step: Step) -> Terms:
        logits = output.logits.index_select(0, self._rows)
        terms = self.align(
            Output(logits, logits),
            output,
            replace(step, labels=self._labels, source_batch=Rows(step.source, self._rows)),
        )
        weights = 1 / class_counts(self._labels, logits.shape[1]).to(logits.dtype)
        return terms | {"surest": _SUREST * cross_entropy(logits, self._labels, weights)}

    def losses(self, step: Step) -> Iterator[Terms]:
        return super().losses(step) if self.active else iter(())

    def review(self, source: Tensor, target: Tensor) -> list[str]:
        advice = "Known labels can still correct them, and cpgda label can use the source"
        return (
            [Finding(f"{UNCHANGED}: {self._doubt}. {advice}", "not-adapted")] if self._doubt else []
        )
