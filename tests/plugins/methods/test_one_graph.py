"""One graph as both source and target."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from scipy.special import log_softmax, softmax

from cp_plugins import Graph, GraphAdapter, LabelledGraph
from cp_plugins.candidates.evidence import training_views
from cp_plugins.candidates.smoothed import Smoothed
from cp_plugins.ensemble.blend import Solver
from cp_plugins.ensemble.folds import choose_folds
from cp_plugins.ensemble.scales import LogProbabilities
from cp_plugins.ensemble.shifting import expected_offsets
from cp_plugins.errors import ConfigError, InputError
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.split import Split
from cp_plugins.graph.surroundings import surroundings
from cp_plugins.graph.synthetic import generate

pytestmark = pytest.mark.filterwarnings("ignore::cp_plugins.errors.AdaptationWarning")
QUICK = {"epochs": 6}
LATE = np.arange(300) >= 220


@pytest.fixture(scope="module")
def data():
    return generate(300, 6, 3, degree=8, homophily=0.85, signal=0.7)


def sides(data, **others):
    source = Domain(data.graph, ~LATE, data.y, ~LATE, role="source", **others)
    return source, Domain(data.graph, LATE, data.y, np.zeros(300, bool), **others)


@pytest.mark.parametrize("largest", [100, 1000])
def test_labels_held_fixed_solve_the_linear_system(largest, data, monkeypatch):
    monkeypatch.setattr("cp_plugins.graph.large.LARGE", largest)
    a = data.graph.links.toarray()
    mean = np.where(a.any(1, keepdims=True), a / a.sum(1, keepdims=True).clip(1), np.eye(300))
    anchor = np.eye(3, dtype=np.float32)[data.y] * ~LATE[:, None]
    free = np.eye(LATE.sum()) - 0.8 * mean[LATE][:, LATE]
    expected = np.linalg.solve(free, 0.8 * mean[LATE][:, ~LATE] @ anchor[~LATE])
    found = surroundings(data.graph).solve(anchor, ~LATE, 0.2, 80)
    np.testing.assert_allclose(found[LATE], expected, atol=1e-5)
    np.testing.assert_array_equal(found[~LATE], anchor[~LATE])


def test_an_edge_is_averaged_over_those_that_share_an_end():
    pairs = np.array([[0, 0, 1, 3], [1, 2, 2, 4]])
    graph = Graph(np.ones((5, 1)), pairs).with_items(pairs=pairs)
    values = np.array([[1.0], [2], [4], [8]], np.float32)
    assert surroundings(graph).mean(values).ravel().tolist() == [3, 2.5, 1.5, 0]


@pytest.mark.parametrize("dated", [False, True])
def test_a_training_row_never_sees_its_own_label_or_a_later_one(data, dated):
    times = np.arange(300.0) if dated else None
    views = list(training_views(*sides(data, times=times), seed=0))
    assert sorted(np.concatenate([rows for rows, _ in views])) == list(range(220))
    for rows, visible in views:
        assert not visible[rows].any()
        assert not visible[rows.min() if dated else 220 :].any()


def test_folds_take_the_latest_labels_or_whole_groups(data):
    first = choose_folds(*sides(data, times=np.arange(300.0)), 0.2, 0, "time").folds[0]
    assert sorted(first.rows) == list(range(176, 220))
    groups = np.arange(300) // 10
    for fold in choose_folds(*sides(data, groups=groups), 0.2, 0, "group").folds:
        assert set(np.bincount(groups[fold.hidden])) <= {0, 10}


def test_held_out_rows_resemble_the_target(data):
    x = data.graph.matrix.copy()
    x[:, 0] = np.arange(300) / 100
    shifted = LabelledGraph(data.graph.with_features(x), data.y)
    assert choose_folds(*sides(shifted), 0.2, 0, "resemblance").folds[0].rows.mean() > 150


def test_weights_go_to_the_member_that_knows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    knowing = np.eye(2)[y] + rng.normal(size=(2000, 2))
    scores = [knowing, rng.normal(size=(2000, 2))]
    weights, _ = Solver(LogProbabilities(), y, np.ones(2000), np.full(2, 0.5))(
        scores, [0.5, 0.5], 0
    )
    np.testing.assert_allclose(weights, [1, 0], atol=0.1)  # the log odds of unit normals


def test_a_sure_model_shows_a_change_of_shares_and_a_weak_one_does_not():
    y = (np.arange(4000) < 3200).astype(int)
    noise = np.random.default_rng(0).normal(size=(4000, 2))
    prior = np.full(2, 0.5)
    for log_p, share in ((3 * (3 * np.eye(2)[y] + noise), 0.8), (0.1 * noise + [0, 1], 0.5)):
        log_p = log_softmax(log_p, axis=1)
        shifted = softmax(log_p + expected_offsets(log_p, prior), axis=1)
        assert shifted[:, 1].mean() == pytest.approx(share, abs=0.02)


def test_the_smoothed_head_is_at_the_optimum_of_its_dense_objective():
    data = generate(40, 3, 2, signal=1.0)
    model = Smoothed(steps=200)
    model.fit([Domain.of(data.graph, data.y)], 2)
    a = data.graph.looped.toarray()
    a /= np.sqrt(np.outer(a.sum(1), a.sum(1)))
    h = x = data.graph.matrix.astype(float)
    for _ in range(8):
        h = 0.9 * a @ h + 0.1 * x
    h /= np.linalg.norm(h, axis=1, keepdims=True)
    prior = np.bincount(data.y) / 40
    bias = model.state.bias - np.log(prior)

    def objective(w):
        log_p = log_softmax(h @ w.reshape(3, 2) + bias, axis=1)[np.arange(40), data.y]
        return w @ w / 2 - (log_p / (2 * prior[data.y])).sum()

    assert np.abs(approx_fprime(model.state.weights.ravel().astype(float), objective)).max() < 0.05


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("auto", QUICK),
        ("auto", QUICK | {"sampling": "batches", "batch_nodes": 64}),
        ("plain", QUICK),
        ("udagcn", QUICK),
        ("lightgbm", {"rounds": 20}),
        ("label-propagation", {}),
    ],
)
def test_flipping_the_targets_labels_changes_no_prediction(data, method, params):
    flipped = LabelledGraph(data.graph, np.where(LATE, (data.y + 1) % 3, data.y))
    first, second = (
        GraphAdapter(method, params=params).fit(given, Split(LATE)).predict_proba(data.graph)
        for given in (data, flipped)
    )
    np.testing.assert_array_equal(first, second)
    assert (first.argmax(1) == data.y)[~LATE].all()


@pytest.mark.parametrize("times", [None, np.arange(900)])
def test_with_shuffled_labels_every_held_out_score_is_at_chance(times):
    data = generate(900, 4, 2, degree=6)
    y = np.where(np.arange(900) < 700, np.random.default_rng(0).permutation(data.y), -1)
    model = GraphAdapter("auto", params=QUICK | {"validation": 0.4})
    model.fit(LabelledGraph(data.graph, y), Split(times=times))
    assert max(scores["accuracy"] for scores in model.history_.held_out.values()) < 0.6


@pytest.mark.parametrize("homophily", [0.95, 0.02])
def test_labels_nearby_decide_where_features_say_nothing(homophily):
    data = generate(300, 2, 2, degree=10, homophily=homophily, signal=0)
    assert GraphAdapter("auto", params=QUICK).fit(data, Split(LATE)).score(data) > 0.9


def test_labels_two_hops_away_decide_on_a_two_sided_graph():
    y = np.arange(300) % 2
    items = 300 + 2 * np.random.default_rng(0).integers(15, size=(3, 300)) + y
    graph = Graph(sp.csr_array(np.ones((330, 1))), [np.tile(np.arange(300), 3), items.ravel()])
    data = LabelledGraph(graph, np.append(y, np.full(30, -1)))
    assert (
        GraphAdapter("auto", params=QUICK).fit(data, Split(np.flatnonzero(LATE))).score(data) == 1
    )


def test_a_saved_model_predicts_the_same(data, tmp_path):
    model = GraphAdapter("auto", params=QUICK).fit(data, Split(LATE, np.arange(300)))
    model.save(tmp_path / "model.pt")
    loaded = GraphAdapter.load(tmp_path / "model.pt")
    np.testing.assert_allclose(loaded.predict_proba(data), model.predict_proba(data), atol=1e-6)
    assert loaded.assess(data)["estimate"] == model.assess(data)["estimate"]
    assert (loaded.history_.validation, loaded.config_.params["xi"]) == ("time", 0)


def test_what_cannot_be_split_is_refused(data):
    with pytest.raises(InputError, match="target has no rows"):
        GraphAdapter().fit(data, Split())
    with pytest.raises(ConfigError, match="separate target"):
        GraphAdapter(head="link").fit(data, Split(LATE))
    with pytest.raises(ConfigError, match="needs one graph"):
        GraphAdapter("auto", params={"candidates": "propagation"}).fit(data, data.graph)


def test_a_source_free_method_takes_a_split_and_never_reads_its_labels(data):
    def predicted(y):
        model = GraphAdapter("cp-free", params={"epochs": 2, "base_epochs": 30})
        return model.fit(LabelledGraph(data.graph, y), Split(LATE)).predict(data.graph)

    labels = predicted(data.y)
    assert np.array_equal(labels, predicted(np.where(LATE, 0, data.y)))
    assert (labels == data.y)[LATE].mean() > 0.6
