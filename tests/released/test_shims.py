"""Programs that were written against the classes of commit 1b45a7a give the same results."""

import numpy as np
import pytest
from scipy.special import softmax

from cp_plugins import GraphAdapter, MethodSpec
from cp_plugins.graph.labels import hold_out
from cp_plugins.methods.auto.decision import decide, tempered
from cp_plugins.methods.auto.jury import Jury
from cp_plugins.methods.auto.pooled import Pooled
from cp_plugins.methods.plain import Plain
from cp_plugins.methods.shares.panel import Panel, learners
from cp_plugins.methods.simple.base import Learner, Side, Simple, sides_of
from cp_plugins.methods.simple.trees import Trees


class Means(Learner):
    def fit(self, sides, classes):
        x, y = sides[0].graph.matrix[sides[0].rows], sides[0].labels[sides[0].rows]
        self.kept = {"means": np.array([x[y == k].mean(0) for k in range(classes)])}

    def forward(self, graph):
        return -((graph.matrix[:, None] - self.kept["means"]) ** 2).sum(2)


class PooledPlain(Pooled, Plain):
    mode, stated = "estimate", None

    def __init__(self, parts):
        super().__init__(parts)
        self.seat({"means": Means(), **learners(0, trees=False)})

    def survey(self, lesson):
        self._trial = self.jury.panel.fit(sides_of(lesson.step), 3, lesson.held_out, 0)

    def suited(self, step):
        return 0.5


class Penalised(Plain):
    def penalties(self, source, target, step):
        return {"size": target.logits.square().mean()}


@pytest.mark.parametrize(
    ("factory", "least"), [(lambda parts: Simple(parts, Means()), 0.6), (PooledPlain, 0.85)]
)
def test_a_plugin_on_a_released_class_learns_and_is_saved(factory, least, pair, tmp_path):
    spec = MethodSpec("own", factory, backbone="appnp")
    model = GraphAdapter("own", params={"epochs": 30}, plugins=[spec]).fit(*pair)
    assert model.score(pair[1]) > least
    model.save(tmp_path / "m.pt")
    loaded = GraphAdapter.load(tmp_path / "m.pt", plugins=[spec])
    np.testing.assert_array_equal(loaded.predict_proba(pair[1]), model.predict_proba(pair[1]))
    assert loaded.assess(pair[1]) == model.assess(pair[1])


def test_a_method_with_penalties_still_sees_the_target_without_saying_so(pair):
    spec = MethodSpec("own", Penalised, backbone="appnp")
    model = GraphAdapter("own", params={"epochs": 2}, plugins=[spec]).fit(*pair)
    assert all(model.history_.losses["size"])


def test_a_panel_and_a_jury_by_hand(pair):
    source, target = pair
    jury, held = Jury(Panel(learners(0, trees=False))), hold_out(source.y, 0.2, 0)
    trial = jury.panel.fit([Side(source.graph, source.y)], 3, held, 0)
    network, prior = trial.scores["logistic"], jury.panel.prior
    pooled = jury.pool.fit(trial, network, source.graph, source.y, held, prior, 0.0)
    jury.calibrate(trial, held, pooled, pooled[held].argmax(1), source.y[held])
    reading = jury.panel(target.graph)
    shares = reading.estimate.shares
    log_p = jury.pool(reading.scores["logistic"], reading.scores, target.graph, shares, 1.0)
    labels = tempered(decide(log_p), 0.9).argmax(1)
    accuracy = jury.accuracy(target.graph, log_p, labels, shares)
    assert accuracy.low - 0.05 < (labels == target.y).mean() < accuracy.high + 0.05


def test_trees_grow_and_predict_alike(pair):
    trees, sides = Trees(rounds=3), [Side(pair[0].graph, pair[0].y)]
    expected = trees.grow(sides).predict_proba(trees.table(pair[1].graph))
    trees.fit(sides, 3)
    np.testing.assert_allclose(softmax(trees(pair[1].graph), axis=1), expected)
