"""Joins the scores of a network and of a panel into one calibrated answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from cp_plugins.graph import Graph
from cp_plugins.methods.shares.offsets import offsets
from cp_plugins.methods.shares.panel import Trial, centred
from cp_plugins.methods.simple.base import averaging
from cp_plugins.nn.kept import Kept

_PRIOR_NODES = 3  # labels that a weight's starting value is worth
_CAUTION = 0.03  # and a pull that no number of source labels removes, since the target differs
_BEHIND = 0.03  # in accuracy; a network that trails the panel by more begins to lose its lead
SHIFTED = 0.15
"""Class shares differ widely if this share of the nodes would have to change class."""
_SMALL = 30
_ROWS = 20_000


def stack(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    prior: np.ndarray,
    start: Sequence[float],
    caution: float = 0.0,
) -> np.ndarray:
    """The weights ≥ 0 under which Σ weight · scores, with the prior, makes the labels likeliest."""
    if not len(labels):
        return np.array(start, float)
    rows = slice(None, None, 1 + (len(labels) - 1) // _ROWS)
    x, truth = np.stack([s[rows] for s in scores], axis=2), np.eye(len(prior))[labels[rows]]
    caution += _PRIOR_NODES / len(x)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p, gap = log_softmax(x @ weights + np.log(prior), axis=1), weights - start
        slope = np.einsum("nc,nck->k", np.exp(log_p) - truth, x) / len(x)
        return caution * gap @ gap / 2 - (log_p * truth).sum() / len(x), slope + caution * gap

    return minimize(objective, start, jac=True, bounds=[(0, None)] * len(start)).x


def pull(nodes: int) -> float:
    """How far to move a graph's scores to its estimated shares: a few nodes show no bias."""
    return nodes / (nodes + _SMALL)


def moved(scores: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    """Without the bias that a shift gives these scores, as far as ``strength`` says."""
    return scores + strength * offsets(scores + np.log(shares), shares) if strength else scores


def _around(scores: np.ndarray, graph: Graph, shares: np.ndarray) -> np.ndarray:
    """The scores of the mean probabilities over a node and its neighbours."""
    p, degrees = softmax(scores + np.log(shares), axis=1), np.diff(graph.links.indptr)[:, None]
    return centred(np.log((p + degrees * (averaging(graph) @ p)) / (1 + degrees) + 1e-12), shares)


class Pool(Kept):
    """Three steps, each a weighted sum of scores: the panel's, the network's, the neighbours'."""

    def fit(
        self,
        trial: Trial,
        network: np.ndarray,
        graph: Graph,
        labels: np.ndarray,
        held_out: np.ndarray,
        prior: np.ndarray,
        trust: float,
    ) -> np.ndarray:
        """``trust`` is how far the graph suits the network. Returns the source's pooled scores."""

        def weigh(scores: Sequence[np.ndarray], rows: np.ndarray, *how: Any) -> np.ndarray:
            return stack([s[rows] for s in scores], labels[rows], prior, *how)

        each = list(trial.scores.values())
        sharpness = np.concatenate([weigh([scores], trial.rows, [1]) for scores in each])
        sharp = [factor * scores for factor, scores in zip(sharpness, each, strict=True)]
        votes = weigh(sharp, trial.rows, [1 / len(each)] * len(each), _CAUTION)
        (own,) = weigh([network], held_out, [1])
        both = [own * network, np.tensordot(votes, sharp, 1)]
        # Source labels cannot show what adaptation adds, so the network starts ahead where it acts.
        if len(held_out):
            right = [
                ((s[held_out] + np.log(prior)).argmax(1) == labels[held_out]).mean() for s in both
            ]
            trust *= float(np.clip(2 - (right[1] - right[0]) / _BEHIND, 0, 1))
        start = trust + (1 - trust) / (len(each) + 1)
        mix = weigh(both, held_out, [start, 1 - start], _CAUTION + trust / (1.01 - trust) / 10)
        pooled = np.tensordot(mix, both, 1)
        steps = [pooled, _around(pooled, graph, prior)]
        self.kept = {
            "weights": np.append(mix[0], mix[1] * votes),
            "sharpness": np.append(own, sharpness),
            "smoothing": weigh(steps, held_out, [1, 0], _CAUTION / 10),
            "trust": np.array(trust),
            "prior": prior,
        }
        return np.tensordot(self.kept["smoothing"], steps, 1)

    def forward(
        self,
        network: np.ndarray,
        panel: Mapping[str, np.ndarray],
        graph: Graph,
        shares: np.ndarray,
        move: float,
    ) -> np.ndarray:
        """Log probabilities. A trusted network is moved only half way, unless shares differ."""
        strength = move * pull(graph.num_nodes)
        shifted = np.abs(shares - self.kept["prior"]).sum() / 2 > SHIFTED
        loose, weights = (
            strength * (1 if shifted else 1 - self.kept["trust"] / 2),
            self.kept["weights"],
        )
        rest = weights[1:].sum()
        others = np.tensordot(self.factors[1:] / (rest or 1), list(panel.values()), 1)
        pooled = moved(
            self.factors[0] * network + rest * moved(others, shares, strength), shares, loose
        )
        smooth = np.tensordot(self.kept["smoothing"], [pooled, _around(pooled, graph, shares)], 1)
        return log_softmax(moved(smooth, shares, loose) + np.log(shares), axis=1)

    @property
    def factors(self) -> np.ndarray:
        """What multiplies the scores of the network, and of each of the panel's models."""
        return self.kept["weights"] * self.kept["sharpness"]
