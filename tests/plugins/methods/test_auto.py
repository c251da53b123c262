"""The parts of auto, each against an independent computation."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import log_softmax, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score

from cp_plugins import ConfigError, Graph, GraphAdapter, LabelledGraph
from cp_plugins.candidates.forest import grow
from cp_plugins.candidates.logistic import Logistic
from cp_plugins.encodings.tamed import Tamed, dense
from cp_plugins.ensemble.blend import Solver
from cp_plugins.ensemble.decision import inverse_temperature, tilted, tilts
from cp_plugins.ensemble.offsets import offsets
from cp_plugins.ensemble.scales import LogProbabilities
from cp_plugins.ensemble.shares import estimate_shares
from cp_plugins.ensemble.shifting import MixtureShares, SharePolicy
from cp_plugins.ensemble.stated import completed, stated_shares
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import hold_out
from cp_plugins.graph.synthetic import generate
from cp_plugins.nn.regression import logistic_regression

FAST = {"epochs": 20}


def test_logistic_regression_is_scikit_learns_on_the_dense_table():
    data = generate(200, 4, 3, degree=12)
    x, links = data.graph.matrix - data.graph.matrix.mean(0), data.graph.links.toarray()
    degree = np.log1p(links.sum(1, keepdims=True))
    table = np.hstack([x, links @ x / links.sum(1, keepdims=True), degree - degree.mean()])
    model = Logistic(steps=500)
    model.fit([Domain.of(Graph(x, np.nonzero(links)), data.y)], 3)
    expected = logistic_regression(10 / (2 * x.var(0).sum()), tol=1e-8).fit(table, data.y)
    found = softmax(model.score(Domain.of(Graph(x, np.nonzero(links)))), axis=1)
    np.testing.assert_allclose(found, expected.predict_proba(table), atol=0.01)


@pytest.mark.parametrize(("classes", "features"), [(2, 5), (4, 5), (3, 120)])
def test_stored_trees_predict_as_scikit_learns(classes, features):
    source, target = (generate(150, features, classes, seed=seed) for seed in (0, 1))
    x, other = source.graph.matrix, target.graph.matrix
    forest = grow(x, source.y, np.ones(150), classes, "log_loss", max_iter=8, random_state=0)
    settings = {"min_samples_leaf": 3, "l2_regularization": 1, "max_features": 0.3, "max_bins": 63}
    theirs = HistGradientBoostingClassifier(max_iter=8, random_state=0, **settings).fit(x, source.y)
    np.testing.assert_allclose(softmax(forest.logits(other), axis=1), theirs.predict_proba(other))


def test_trees_that_split_on_rounding_noise_read_both_values_as_one():
    y = np.arange(200) % 2
    x = np.where(y, np.nextafter(np.float32(0.25), np.float32(1)), np.float32(0.25))[:, None]
    forest = grow(x, y, np.ones(200), 2, "log_loss", max_iter=8, random_state=0)
    assert not np.ptp(forest.logits(x), axis=0).any()


@pytest.mark.parametrize("form", [np.asarray, lambda x: sp.hstack([x, sp.csr_array((200, 60))])])
def test_tamed_standardises_measurements_and_keeps_counts(form):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(5000, 300, 200), rng.integers(3, size=200)])
    graph, tamed = Graph(form(x), None), Tamed(form(x).shape[1])
    tamed.fit([graph])
    expected = np.column_stack([(x[:, 0] - x[:, 0].mean()) / x[:, 0].std(), x[:, 1]])
    np.testing.assert_allclose(dense(tamed(graph))[:, :2], expected, atol=1e-3)
    x[0] = 1e9
    assert dense(tamed(Graph(form(x), None))).max() < 8


def scores(rng, share, move=0.0, count=2000):
    y = (rng.random(count) < share).astype(int)
    z = 3 * (y - 0.5) + rng.normal(size=count) + move
    return np.column_stack([-z, z]), y


@pytest.mark.parametrize(
    ("share", "move"), [(0.2, 0), (0.8, 0), (0.2, 1.2), (0.05, 0), (0.75, -0.7)]
)
def test_shares_are_told_from_a_shift_of_the_scores(share, move):
    rng = np.random.default_rng(0)
    held, y = scores(rng, 0.2)
    found = estimate_shares([held], y, [scores(rng, share, move)[0]], np.array([0.8, 0.2]))
    assert found.shares[1] == pytest.approx(
        share, abs=0.1 if move else 0.07
    )  # it is shrunk to the source's
    assert (found.changed > 0.5) == (share > 0.5)


@pytest.mark.parametrize(("classes", "rows", "far"), [(60, 80, 1), (3, 90, 1e20)])
def test_shares_stay_where_scores_cannot_be_compared(classes, rows, far):
    rng, prior = np.random.default_rng(0), np.full(classes, 1 / classes)
    held, scores = (rng.normal(size=(count, classes)) for count in (rows, 200))
    shares = MixtureShares(SharePolicy())
    shares.fit([held], np.arange(rows) % classes, seed=0)
    found = shares.estimate([far * scores], prior)
    np.testing.assert_array_equal(found.shares, prior)
    assert found.changed == found.distortion == 0


def test_stated_shares():
    names, prior = ["a", "b=1", "c"], np.array([0.5, 0.3, 0.2])
    for text in ("a=0.75", "a = 75%", '{"a": 0.75}', "a=0.75,b=1=0.15,c=0.1"):
        np.testing.assert_allclose(completed(stated_shares(text, names), prior), [0.75, 0.15, 0.1])
    for text in ("d=0.5", "a=0.7,c=0.7", "a=2", "half", "a=.1,a=.2", "a=.1,b=1=.1,c=.1"):
        with pytest.raises(ConfigError, match="share"):
            stated_shares(text, names)


def test_offsets_and_weights_are_recovered():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 5000, 3))
    shares = np.array([0.7, 0.2, 0.1])
    np.testing.assert_allclose(softmax(a + offsets(a, shares), axis=1).mean(0), shares, atol=1e-6)
    y = rng.choice(3, len(a), p=shares)
    a += 2 * np.eye(3)[y]  # so a class's log likelihood is twice its column
    weights, _ = Solver(LogProbabilities(), y, np.ones(len(y)), shares)([a, b], [1, 1], 0)
    np.testing.assert_allclose(weights, [2, 0], atol=0.1)


def test_close_calls_go_to_the_rare_class_and_sure_ones_keep_their_probability():
    rng = np.random.default_rng(0)
    z = rng.normal(-2.5, 1.2, 5000)
    log_p, y = log_softmax(np.column_stack([0 * z, z]), axis=1), rng.logistic(size=5000) < z
    decided = tilted(log_p, tilts(log_p))
    before, after = (f1_score(y, p.argmax(1), average="macro") for p in (log_p, decided))
    assert after > before + 0.04
    np.testing.assert_allclose(decided[z < -4], log_p[z < -4], atol=1e-9)
    assert (np.diff(decided[np.argsort(z), 1]) >= 0).all()
    cooler = log_softmax(inverse_temperature(decided, 0.8) * decided, axis=1)
    assert np.exp(cooler.max(1)).mean() == pytest.approx(0.8, abs=0.005)
    assert (cooler.argmax(1) == decided.argmax(1)).all()


def shifted():
    options = {"nodes": 400, "features": 4, "classes": 2, "homophily": 0.9, "signal": 2}
    return generate(**options, prior=(0.8, 0.2)), generate(**options, prior=(0.2, 0.8), seed=1)


@pytest.mark.parametrize(
    ("method", "shares"), [("auto", "estimate"), ("cp-plus", "estimate"), ("cp-plus", {1: 0.8})]
)
def test_another_class_balance_is_followed(method, shares):
    source, target = shifted()
    assert GraphAdapter("cp-plus").fit(source, target).score(target) < 0.7
    assert GraphAdapter(method, params={"shares": shares}).fit(source, target).score(target) > 0.88


def test_stated_shares_hold_for_the_target_alone():
    source, target = shifted()
    model = GraphAdapter("auto", params=FAST | {"shares": {0: 0.3}}).fit(source, target)
    assert model.assess(target)["estimate"]["shares"]["0"] == pytest.approx(0.3)
    assert model.assess(source)["estimate"]["shares"]["0"] == pytest.approx(0.8, abs=0.05)


def test_direction_is_used_where_nothing_else_tells():
    def senders(seed):
        rng = np.random.default_rng(seed)
        y = rng.permutation(200) % 2
        ends = [rng.choice(np.flatnonzero(y == side), 600) for side in (1, 0)]
        return LabelledGraph(Graph(np.ones((200, 1)), np.stack(ends)), y)

    assert GraphAdapter("auto", params=FAST).fit(senders(0), senders(1)).score(senders(1)) > 0.95


@pytest.mark.parametrize("labels", [[0, 1], [0, 0, 0, 1], [0] * 12 + [1] * 11 + [2]])
def test_tiny_graphs_and_a_class_of_one(labels):
    data = LabelledGraph(Graph(np.eye(3)[labels] * 3.5, None), np.array(labels))
    model = GraphAdapter("auto", params=FAST).fit(data, data)
    assert model.score(data) > 0.9
    assert sum(model.assess(data)["estimate"]["shares"].values()) == pytest.approx(1)


@pytest.mark.parametrize("method", ["auto", "logistic", "plain"])
def test_a_refit_trains_on_the_held_out_labels_and_scores_them_before(method, pair):
    seen = []
    model = GraphAdapter(method, params={"epochs": 4, "refit": 0.5})
    first = model.fit(
        *pair, [lambda epoch: seen.append((epoch.number, epoch.total))]
    ).predict_proba(pair[1])
    assert seen == [(k, 6) for k in range(1, 7)]
    without = GraphAdapter(method, params={"epochs": 4, "refit": 0}).fit(*pair)
    assert model.history_.held_out == without.history_.held_out
    assert not np.allclose(first, without.predict_proba(pair[1]))
    held = hold_out(pair[0].y, 0.2, 0)
    assert model.history_.held_out["majority class"]["accuracy"] == np.bincount(
        pair[0].y[held]
    ).max() / len(held)
