"""The method ``auto``: ``cp-plus`` and the simple models that suit the head, pooled."""

from functools import partial
from typing import Any

from cp_plugins.errors import ConfigError
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import trust
from cp_plugins.methods.auto.labels import AutoLabels
from cp_plugins.methods.auto.pooled import Pooled
from cp_plugins.methods.base import Lesson, Method, Parts, Step
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.methods.shares.panel import learners
from cp_plugins.methods.shares.stated import ESTIMATE, SOURCE, stated_shares
from cp_plugins.methods.simple import subtrees
from cp_plugins.methods.simple.base import Learner, sides_of
from cp_plugins.methods.simple.logistic import Logistic
from cp_plugins.methods.simple.trees import Trees


class Auto(Pooled, Plus):
    """For nodes. The panel's estimate of the shares steers the network's training."""

    def __init__(self, parts: Parts, **network: Any) -> None:
        super().__init__(parts, **network)
        self.seat(learners(parts.seed))

    def survey(self, lesson: Lesson) -> None:
        self._trial = self.consult(self.jury.panel, lesson)

    def suited(self, step: Step) -> float:
        return trust(step.source, step.labels, self.gate)


def _panel(items: str, seed: int) -> dict[str, Learner]:
    if items == "nodes":
        return learners(seed)
    tables: dict[str, Learner] = {
        "logistic": Logistic(False, degree=False),
        "trees": Trees(seed=seed),
    }
    if items != "graphs":
        return tables
    return tables | {
        "Weisfeiler-Lehman": subtrees.regression(2, "normalised"),
        "Weisfeiler-Lehman, deeper": subtrees.regression(3, "normalised"),
        "Weisfeiler-Lehman, present": subtrees.regression(2, "binary"),
        "Weisfeiler-Lehman, trees": subtrees.Subtrees(Trees(seed=seed), 2, "log"),
    }


class AutoItems(Pooled, Headed):
    """For any other head with one class for each item."""

    def __init__(self, parts: Parts, shares: str, **network: Any) -> None:
        super().__init__(parts, partial(Plus, **network))
        self.seat(_panel(parts.recipe.head.items, parts.seed))
        self.stated, self.gate = stated_shares(shares, parts.names), network["gate"]
        self.mode, self.classes, self.seed = shares, parts.classes, parts.seed

    def survey(self, lesson: Lesson) -> None:
        self._trial = self.jury.panel.fit(
            sides_of(lesson.step), self.classes, lesson.held_out, self.seed, lesson.progress
        )

    def suited(self, step: Step) -> float:
        seen = self.on_nodes(step) if self.read_out.on_nodes else step
        return trust(seen.source, seen.labels, self.gate)

    def move(self, graph: Graph) -> float:
        """Sets of graphs differ in ways that look like a change of shares, and are none."""
        return float(self.stated is not None)


def method(parts: Parts, shares: str, **network: Any) -> Method:
    if parts.head is None:
        return Auto(parts, shares=shares, **network)
    if parts.recipe.head.exclusive:
        return AutoItems(parts, shares, **network)
    if shares not in (ESTIMATE, SOURCE):
        raise ConfigError(f"the head {parts.recipe.head.name} takes no shares: its labels overlap")
    return AutoLabels(parts, partial(Plus, **network), network["gate"])
