"""What a model remembers of its source, to judge any later graph without labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from cp_plugins.analysis.collapse import doubts
from cp_plugins.analysis.columns import ColumnChecks
from cp_plugins.analysis.drift import FEWEST, Summary
from cp_plugins.analysis.undermining import undermined
from cp_plugins.candidates import logistic
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.ensemble.decision import sharpness_for
from cp_plugins.ensemble.ensemble import Ensemble
from cp_plugins.ensemble.estimate import ALL, FEWEST_HELD, Accuracy
from cp_plugins.ensemble.folds import Folds
from cp_plugins.ensemble.shifting import SharePolicy
from cp_plugins.findings import Finding
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain, Role
from cp_plugins.graph.gate import Gate
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.labels import SHIFTED, class_shares, share_gap
from cp_plugins.graph.sampling import sample
from cp_plugins.methods.base import Method
from cp_plugins.nn.fitted import Fitted
from cp_plugins.nn.softmax import softmax

_HELD = 2000  # rows whose probabilities are kept, which is plenty to place a set's threshold
_ANY_SHARPNESS = (0.02, 20.0)
_USUAL_DRIFT = 0.2  # of a share, in deviations of one row's label
_DEVIATIONS = 1.3  # of the sampling error
_WIDE = 0.3  # an interval of accuracy that says next to nothing


@dataclass(frozen=True)
class Trained:
    """What a reference is fitted on."""

    graphs: list[Graph]
    """The source and any separate target, before their encoding."""
    labels: np.ndarray
    folds: Folds
    held_logits: np.ndarray
    """Of the first fold's rows, from before their labels were seen."""
    one_graph: bool


@dataclass(frozen=True)
class SourceLabels:
    shares: np.ndarray
    homophily: float
    held: np.ndarray
    """The model's probabilities on some held-out rows."""
    labels: np.ndarray
    """Those rows' classes."""
    as_on_target: np.ndarray | None = None
    """The least that those probabilities would be on the target's scale."""


def _centred_logits(probabilities: np.ndarray) -> np.ndarray:
    logits = np.log(probabilities.astype(float) + 1e-30)
    return logits - logits.mean(1, keepdims=True)


class Reference(Fitted):
    """A model that estimates nothing itself is judged by an ensemble of two regressions."""

    state: SourceLabels
    ensemble: Ensemble | None

    def __init__(
        self,
        model: Method,
        features: int,
        seed: int,
        exclusive: bool = True,
        stated: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.tamed = Tamed(features)
        self.summary = Summary()
        self.columns = ColumnChecks()
        self.seed = seed
        self.exclusive = exclusive
        self.ensemble = None
        if exclusive and model.scores_source and not model.estimates:
            self.ensemble = Ensemble(logistic.regressions(), policy=SharePolicy(stated=stated))

    def summarise(self, trained: Trained, coarse: np.ndarray) -> Domain:
        """Fit the checks of columns and edges. Returns the source, with its features tamed."""
        source = trained.graphs[0]
        self.tamed.fit(list(map(sample, trained.graphs)))
        tamed = self.tamed.encoded(source)
        self.summary.fit(source, tamed)
        self.columns.fit(source, tamed, coarse, coarse >= 0 if trained.one_graph else None)
        return Domain.of(tamed, trained.labels)

    def _keep_labels(self, trained: Trained) -> Domain:
        labels, held = trained.labels, trained.folds.first.rows
        source = self.summarise(trained, labels)
        some = slice(None, None, 1 + len(held) // _HELD)
        self.state = SourceLabels(
            shares=class_shares(labels, trained.held_logits.shape[1]),
            homophily=adjusted_homophily(source.graph, torch.as_tensor(labels, device="cpu")),
            held=softmax(trained.held_logits[some]),
            labels=labels[held][some],
        )
        return source

    def fit(self, trained: Trained, logits: Callable[[Graph, Role], np.ndarray]) -> None:
        """``logits`` gives the model's own, on a graph in a role."""
        source = self._keep_labels(trained)
        target = trained.graphs[-1]
        if (ensemble := self.ensemble) is not None:
            own = logits(trained.graphs[0], "source")
            own[trained.folds.first.rows] = trained.held_logits  # a refit has seen these since
            validation = ensemble.validate([source], own.shape[1], trained.folds, self.seed)
            trust = Gate(self.state.homophily).trust()
            ensemble.fit(validation, own, source, trust, trained.held_logits.argmax(1))
            if ensemble.shares.policy.stated is not None and trained.graphs[1:]:
                domain = Domain.of(self.tamed.encoded(target))
                estimate = ensemble.share_estimate(domain)
                ensemble.shares.remember(source, domain, estimate, ensemble.prior)
        if self.exclusive:
            self._match_confidence(softmax(logits(target, "target")))

    def _match_confidence(self, target: np.ndarray) -> None:
        """From the target's probabilities, whose scale more passes or a temperature have changed.

        Deep smoothing also lets a small difference in the features' means favour one class.
        """
        if not len(held := self.state.held):
            return
        here, there = _centred_logits(held), _centred_logits(target)
        sharpness = sharpness_for(here, target.max(1).mean(), _ANY_SHARPNESS)
        spread = np.sqrt(there.var(0).sum() / max(here.var(0).sum(), 1e-12))
        moved = there.mean(0) + spread * (here - here.mean(0))
        least = np.minimum(softmax(sharpness * here), softmax(moved))
        self.state = replace(self.state, as_on_target=least)

    @property
    def for_sets(self) -> np.ndarray:
        """The held-out probabilities that place a set's threshold: the lower of the two kinds."""
        matched = self.state.as_on_target
        return self.state.held if matched is None else np.minimum(self.state.held, matched)

    def estimate(
        self,
        model: Method,
        encoded: Graph,
        tamed: Graph,
        logits: np.ndarray,
        decided: np.ndarray,
        rows: Any = ALL,
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        """The estimated accuracy of the labels in ``decided``, and the graph's class shares."""
        if model.estimates:
            return model.estimate(encoded, decided, rows)
        if self.ensemble is None:
            return None, None
        opinions = self.ensemble.opinions(tamed, Domain.of(tamed), logits)
        return self.ensemble.estimate(opinions, decided.argmax(1), rows)

    def reported(
        self, accuracy: Any, shares: Any, names: Iterable[str], findings: Iterable[str]
    ) -> dict[str, Any]:
        """What ``estimate`` found, as results hold it, after these findings."""
        names = list(names)
        if len(self.state.labels) < FEWEST_HELD:
            accuracy = None
        estimate = undermined(in_percent(accuracy, shares, names), findings)
        if shares is None:
            return estimate
        return estimate | {"share_ranges": dict(zip(names, self._ranges(shares), strict=True))}

    def _ranges(self, shares: np.ndarray) -> list[list[float]]:
        """Wider where the shares are said to have moved, and where labels are few."""
        spread = np.sqrt(shares * (1 - shares))
        errors = [
            _USUAL_DRIFT * spread,
            _DEVIATIONS * spread / np.sqrt(len(self.state.labels) + 1),
            (shares - self.state.shares) / 2,
        ]
        half = np.linalg.norm(errors, axis=0)
        return np.column_stack([shares - half, shares + half]).clip(0, 1).tolist()

    def doubts(
        self, labels: np.ndarray, accuracy: Accuracy | None, shares: np.ndarray | None
    ) -> list[str]:
        """Warnings about the predicted ``labels`` themselves."""
        if len(labels) < FEWEST:
            return []
        source = self.state.shares
        held = self.state.held.argmax(1)
        predicted = class_shares(labels, len(source))
        expected = source if shares is None else shares
        usual = class_shares(held, len(source)) if len(held) else source
        shifted = share_gap(expected, source) > SHIFTED
        found = doubts(
            expected if shifted else usual, predicted, expected, False, "cpgda label on it"
        )
        if shifted and not found and (gap := share_gap(predicted, expected)) > SHIFTED:
            text = (
                f"the class balance seems to differ from the source's, and the predictions miss it "
                f"by {gap:.0%}. cpgda label adapts to it, and so does predict --adapt on its models"
            )
            found.append(Finding(text, "balance-missed", gap=gap))
        if accuracy and accuracy.high - accuracy.low > _WIDE and len(held) >= FEWEST:
            before = float((held == self.state.labels).mean())
            text = (
                f"the graph differs much from the source: accuracy was {before:.0%} there, and may "
                f"be anywhere from {accuracy.low:.0%} to {accuracy.high:.0%} here"
            )
            advice = "Label a few with cpgda ask, and pass them with --known"
            wide = Finding(text, "wide-estimate", low=accuracy.low, high=accuracy.high)
            found.append(wide.advising(advice, "known"))
        return found


def in_percent(accuracy: Accuracy | None, shares: np.ndarray | None, names: Any) -> dict[str, Any]:
    """The estimate as results hold it. Accuracies are in percent, and shares add up to 1."""
    values = (accuracy.estimate, accuracy.low, accuracy.high) if accuracy else (None,) * 3
    return {
        **{k: v and 100 * v for k, v in zip(("accuracy", "low", "high"), values, strict=True)},
        "shares": {} if shares is None else dict(zip(names, shares.tolist(), strict=True)),
        "estimators": {k: 100 * v for k, v in accuracy.estimators.items()} if accuracy else {},
    }
