"""What a model remembers of its source, to judge any later graph without labels."""

from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from cp_plugins.analysis.collapse import doubts
from cp_plugins.analysis.drift import FEWEST, Summary
from cp_plugins.encodings.tamed import Tamed
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import adjusted_homophily, trust
from cp_plugins.graph.labels import class_shares
from cp_plugins.graph.sampling import sample
from cp_plugins.methods.auto.jury import Accuracy, Jury
from cp_plugins.methods.auto.pool import SHIFTED
from cp_plugins.methods.auto.pooled import Pooled
from cp_plugins.methods.base import Method
from cp_plugins.methods.shares.panel import Panel, centred, learners
from cp_plugins.methods.simple.base import Side
from cp_plugins.nn.kept import Kept
from cp_plugins.registry.builtin import cp_alignments, defaults

_HELD = 2000
_GATE = defaults(cp_alignments(), "infomax").gate
_WIDE = 0.3


class Reference(Kept):
    """A model that has no jury of its own gets one, of two logistic regressions."""

    def __init__(self, model: Method, features: int, seed: int, exclusive: bool = True) -> None:
        super().__init__()
        self.tamed, self.summary, self.seed = Tamed(features), Summary(), seed
        judged = exclusive and model.scores_source and not isinstance(model, Pooled)
        self.jury = Jury(Panel(learners(seed, trees=False))) if judged else None

    def fit(
        self,
        graphs: list[Graph],
        labels: np.ndarray,
        held: np.ndarray,
        held_logits: np.ndarray,
        source_logits: np.ndarray | None,
    ) -> None:
        self.tamed.fit(list(map(sample, graphs)))
        source, classes = self.tamed.encoded(graphs[0]), held_logits.shape[1]
        self.summary.fit(graphs[0], source)
        on_host, some = (
            torch.as_tensor(labels, device="cpu"),
            slice(None, None, 1 + len(held) // _HELD),
        )
        self.kept = {
            "shares": class_shares(labels, classes),
            "homophily": np.array(adjusted_homophily(source, on_host)),
            "held": softmax(held_logits[some], axis=1),
            "labels": labels[held][some],
        }
        if self.jury is not None and source_logits is not None:
            source_logits[held] = held_logits  # a refit has seen these labels since
            trial = self.jury.panel.fit([Side(source, labels)], classes, held, self.seed)
            prior, suited = self.jury.panel.prior, trust(source, on_host, _GATE)
            network = centred(source_logits, prior)
            pooled = self.jury.pool.fit(trial, network, source, labels, held, prior, suited)
            self.jury.calibrate(trial, held, pooled, held_logits.argmax(1), labels[held])

    def judge(
        self, model: Method, encoded: Graph, tamed: Graph, logits: np.ndarray
    ) -> tuple[Accuracy | None, np.ndarray | None]:
        """The estimated accuracy of these logits, and the graph's estimated class shares."""
        if isinstance(model, Pooled):
            shares, log_p = model.expected_shares(encoded), model.posterior(encoded)
            return model.jury.accuracy(encoded, log_p, logits.argmax(1), shares), shares
        if self.jury is None:
            return None, None
        reading, network = self.jury.panel(tamed), centred(logits, self.jury.panel.prior)
        shares = reading.estimate.shares
        log_p = self.jury.pool(network, reading.scores, tamed, shares, reading.estimate.firmness)
        return self.jury.accuracy(tamed, log_p, logits.argmax(1), shares), shares

    def doubts(
        self, labels: np.ndarray, accuracy: Accuracy | None, shares: np.ndarray | None
    ) -> list[str]:
        """Warnings about the predicted ``labels`` themselves."""
        source, held = self.kept["shares"], self.kept["held"].argmax(1)
        if len(labels) < FEWEST:
            return []
        predicted, expected = (
            class_shares(labels, len(source)),
            source if shares is None else shares,
        )
        usual = class_shares(held, len(source)) if len(held) else source
        moved = np.abs(expected - source).sum() / 2 > SHIFTED
        found = doubts(
            expected if moved else usual, predicted, expected, False, "cpgda label on it"
        )
        if moved and not found and (gap := np.abs(predicted - expected).sum() / 2) > SHIFTED:
            found.append(
                f"the class balance seems to differ from the source's, and the predictions miss it "
                f"by {gap:.0%}. cpgda label adapts to it, and --shares states it"
            )
        if accuracy is None:
            return found
        before = float((held == self.kept["labels"]).mean())
        if accuracy.high - accuracy.low > _WIDE and min(len(held), len(labels)) >= FEWEST:
            found.append(
                f"the graph differs much from the source: accuracy was {before:.0%} there, and may "
                f"be anywhere from {accuracy.low:.0%} to {accuracy.high:.0%} here. Label a few "
                "nodes with cpgda ask, and pass them with --known"
            )
        return found


def in_percent(accuracy: Accuracy | None, shares: np.ndarray | None, names: Any) -> dict[str, Any]:
    """The estimate as results hold it. Accuracies are in percent, and shares add up to 1."""
    values = (accuracy.estimate, accuracy.low, accuracy.high) if accuracy else (None,) * 3
    return {
        **{k: v and 100 * v for k, v in zip(("accuracy", "low", "high"), values, strict=True)},
        "shares": {} if shares is None else dict(zip(names, shares.tolist(), strict=True)),
        "estimators": {k: 100 * v for k, v in accuracy.estimators.items()} if accuracy else {},
    }
