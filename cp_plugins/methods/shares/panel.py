"""Simple models that never see the target, with their scores on held-out source nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits
from torch import nn

from cp_plugins.graph import Graph
from cp_plugins.graph.labels import UNLABELLED
from cp_plugins.graph.large import is_large
from cp_plugins.methods.shares.mixture import Estimate, estimate_shares
from cp_plugins.methods.simple.base import SAMPLED, Learner, Side
from cp_plugins.methods.simple.logistic import Logistic
from cp_plugins.methods.simple.trees import Trees
from cp_plugins.nn.kept import Kept

_PLENTY = 600  # held-out labels; with fewer, every label is held out in turn
_FOLDS, _KEPT_ROWS, _FLOOR = 3, 2000, 1e-5


def centred(logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scores: log probabilities over the prior, with a mean of 0 in each row."""
    scores = np.logaddexp(log_softmax(logits, axis=1), np.log(_FLOOR)) - np.log(prior)
    return scores - scores.mean(1, keepdims=True)


def prior_of(labels: np.ndarray, classes: int) -> np.ndarray:
    """The class shares, counting one node for a class that has none."""
    counts = np.bincount(labels[labels >= 0], minlength=classes).clip(1)
    return counts / counts.sum()


def learners(seed: int, trees: bool = True) -> dict[str, Learner]:
    """The linear ones get no degree, which says more of a graph's density than of a node."""
    linear: dict[str, Learner] = {
        "no edges": Logistic(neighbours=False, degree=False),
        "logistic": Logistic(degree=False),
    }
    return linear | ({"trees": Trees(seed=seed)} if trees else {})


def folds(labels: np.ndarray, held_out: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """The held-out nodes and then, if they are few, the other labelled nodes in parts.

    One label of each class is in no fold, so that every model has seen every class.
    """
    if len(held_out):
        yield held_out
    if len(held_out) < _PLENTY:
        rest = np.random.default_rng(seed).permutation(
            np.setdiff1d(np.flatnonzero(labels >= 0), held_out)
        )
        rest = rest[np.argsort(labels[rest], kind="stable")]
        rest = rest[np.bincount(labels[rest])[labels[rest]] > 1]
        yield from (rest[k::_FOLDS] for k in range(min(_FOLDS, len(rest))))


@dataclass(frozen=True)
class Trial:
    """The source's scores by model. On ``rows``, they are those of a fit without that label."""

    scores: dict[str, np.ndarray]
    rows: np.ndarray


@dataclass(frozen=True)
class Reading:
    scores: dict[str, np.ndarray]
    estimate: Estimate


class Panel(Kept):
    def __init__(self, models: Mapping[str, Learner]) -> None:
        super().__init__()
        self.models = nn.ModuleDict(models)
        self._latest: dict[str, Reading] = {}

    @property
    def prior(self) -> np.ndarray:
        return self.kept["prior"]

    @threadpool_limits.wrap(limits=1, user_api="blas")  # its products are too small to share
    def fit(
        self,
        sides: Sequence[Side],
        classes: int,
        held_out: np.ndarray,
        seed: int,
        tick: Callable[[int, int], None] = lambda done, total: None,
    ) -> Trial:
        """Each model is fitted without each fold, and then on all labels."""
        source, parts = sides[0], list(folds(sides[0].labels, held_out, seed))
        prior = prior_of(np.concatenate([side.labels for side in sides]), classes)
        # Models that see only a sample of the labels would gain nothing from the held-out ones.
        enough = is_large(source.graph.num_nodes) and len(source.rows) > SAMPLED + len(held_out)
        hidden = parts if enough and parts else [*parts, held_out[:0]]
        scores, fits = {}, len(hidden)
        for number, (name, model) in enumerate(self.models.items()):
            unseen = []
            for done, rows in enumerate(hidden):
                labels = source.labels.copy()
                labels[rows] = UNLABELLED
                model.fit([replace(source, labels=labels), *sides[1:]], classes)  # type: ignore[operator]
                scores[name] = centred(model(source.graph), prior)
                unseen.append((rows, scores[name][rows]))
                tick(number * fits + done + 1, len(self.models) * fits)
            for rows, values in unseen:
                scores[name][rows] = values
        rows = np.concatenate([held_out[:0], *parts])
        kept = np.random.default_rng(seed).permutation(rows)[:_KEPT_ROWS]
        held = np.array([values[kept] for values in scores.values()], np.float32)
        self.kept, self._latest = {"prior": prior, "held": held, "labels": source.labels[kept]}, {}
        return Trial(scores, rows)

    def scores(self, graph: Graph) -> dict[str, np.ndarray]:
        graph = graph.origin or graph
        return {name: centred(model(graph), self.prior) for name, model in self.models.items()}

    def forward(self, graph: Graph) -> Reading:
        """The last graph's reading is remembered, since a run asks for it several times."""
        if (reading := self._latest.get(graph.fingerprint)) is None:
            scores, labels = self.scores(graph), self.kept["labels"]
            estimate = Estimate(self.prior, 0.0, 0.0)
            if len(labels) > len(self.prior):
                held = list(self.kept["held"].astype(float))
                estimate = estimate_shares(held, labels, list(scores.values()), self.prior)
            reading = Reading(scores, estimate)
            self._latest = {graph.fingerprint: reading}
        return reading
