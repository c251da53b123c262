"""Label propagation (Zhu, Ghahramani and Lafferty 2003), with a teleport probability."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from cp_plugins.candidates import logistic
from cp_plugins.candidates.base import Candidate
from cp_plugins.candidates.labels import Prior
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import prior_of
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.methods.base import Parts
from cp_plugins.methods.single import Single

_FAINT = 1e-6  # so that the prior decides only where no label reaches


class LabelPropagation(Candidate):
    """A separate target has no label to start from, so a regression's answers stand in there."""

    state: Prior

    def __init__(self, alpha: float, steps: int, one_graph: bool) -> None:
        super().__init__()
        self.alpha = alpha
        self.steps = steps
        self.seeds = None if one_graph else logistic.on_own_features()

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        self.state = Prior(prior_of(domains[0].codes, classes))
        if self.seeds is not None:
            self.seeds.fit(domains, classes)

    def score(self, domain: Domain) -> np.ndarray:
        prior = self.state.prior
        anchor = np.zeros((len(domain.labelled), len(prior)), np.float32)
        if self.seeds is not None:
            anchor[:] = softmax(self.seeds.score(domain), axis=1)
        anchor[domain.labelled] = np.eye(len(prior))[domain.labels[domain.labelled]]
        mass = surroundings(domain.graph).solve(anchor, domain.labelled, self.alpha, self.steps)
        return np.log(mass.clip(0) + _FAINT * prior)


def build(parts: Parts, alpha: float, steps: int) -> Single:
    return Single(parts, LabelPropagation(alpha, steps, parts.one_graph))
