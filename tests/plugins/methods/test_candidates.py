"""Candidates as plugins of auto, and the contracts that they stand on."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from fits import REGISTRY, tiny

from cp_plugins import Candidate, CandidateSpec, ConfigError, Domain, Finding, GraphAdapter, testing
from cp_plugins.candidates.logistic import Logistic
from cp_plugins.graph.synthetic import generate, pair_for
from cp_plugins.nn.fitted import Fitted


@pytest.fixture(scope="module")
def centroids(root):
    return [root / "examples" / "centroids.py"]


# `sentences` needs a text model's vectors, and is tested with those.
def in_ci_unless_a_variant(name):
    is_variant = name.startswith(("table-", "wl-", "quick-")) and name != "wl-counts"
    return pytest.param(name, marks=[pytest.mark.slow] if is_variant else [])


CANDIDATES = sorted({*REGISTRY.names("candidate"), "centroids"} - {"sentences"})


@pytest.mark.parametrize("name", [in_ci_unless_a_variant(name) for name in CANDIDATES])
def test_every_candidate_conforms(name, centroids):
    testing.check_candidate(name, centroids)


def test_a_method_conforms_as_a_candidate():
    testing.check_candidate("gcn", epochs=15)


class Peeking(Logistic):
    def fit(self, domains, classes):
        super().fit([Domain.of(domain.graph, domain.labels) for domain in domains], classes)


class Blind(Candidate):
    def fit(self, domains, classes):
        """It learns nothing."""

    def score(self, domain):
        return np.zeros((domain.graph.num_nodes, 3))


@pytest.mark.parametrize(("kind", "reason"), [(Peeking, "not in training_rows"), (Blind, "learn")])
def test_the_check_catches(kind, reason):
    with pytest.raises(AssertionError, match=reason):
        testing.check_candidate(CandidateSpec("own", kind))


def test_a_candidate_alone_is_explained_by_its_own_formula(centroids, pair):
    params = {"candidates": "centroids", "without": "cp,no-edges,logistic,trees,smoothing"}
    model = GraphAdapter("auto", params=params, plugins=centroids).fit(*pair)
    assert model.history_.losses == {}
    assert list(model.history_.held_out) == ["model", "centroids", "majority class"]
    ensemble, found = model.model_.ensemble, model.explain(pair[1], 3)
    means = ensemble.models["centroids"].state.means
    x = model.model_input(pair[1]).origin.matrix[3]
    expected = ensemble.blend.factors[1] * x * (means[:, found.label] - means[:, found.rival])
    np.testing.assert_allclose(found.own, expected, atol=1e-4)


@pytest.mark.parametrize("head", ["node", "multilabel", "edge", "link", "graph"])
def test_a_method_and_a_plugin_join_auto_under_every_head(head, centroids, tmp_path):
    source, target = pair_for(REGISTRY.get("head", head).items, 60)
    params = {"epochs": 2, "candidates": ["centroids", "plain"], "plain.epochs": 2}
    model = GraphAdapter("auto", params=params, plugins=centroids, head=head).fit(source, target)
    weights = {name: scores["weight"] for name, scores in model.history_.held_out.items()}
    assert weights["centroids"] + weights["plain"] > 0
    model.save(tmp_path / "m.pt")
    copies = (
        GraphAdapter.load(tmp_path / "m.pt", plugins=centroids),
        pickle.loads(pickle.dumps(model)),
    )
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_proba(target), model.predict_proba(target))


def test_a_candidate_that_saw_the_target_has_no_say_in_its_shares(pair):
    alone, joined = (
        GraphAdapter("auto", params={"epochs": 2, **params}).fit(*pair)
        for params in ({}, {"candidates": "plain", "plain.epochs": 2})
    )
    shares = [model.assess(pair[1])["estimate"]["shares"] for model in (alone, joined)]
    assert shares[0] == shares[1]
    assert joined.explain(pair[1], 0).unexplained == ("plain",)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"candidates": "udagnn"}, "unknown candidate 'udagnn'.*'udagcn'"),
        ({"without": "tree"}, "Did you mean 'trees'"),
        ({"candidates": "wl-deep"}, "cannot take the head node"),
        ({"candidates": "trees", "without": "trees"}, "both added and left out"),
        ({"without": "no-edges,logistic,trees"}, "no candidate is left"),
    ],
)
def test_a_wrong_choice_is_refused(params, message):
    with pytest.raises(ConfigError, match=message):
        GraphAdapter("auto", params=params).recipe()


def test_domains_share_a_graph_and_a_mask_hides_labels():
    data = generate(80, 4, 2, signal=5)
    first = np.arange(80) < 40
    part = Domain(data.graph, first, np.where(first, data.y, 1 - data.y), np.ones(80, bool))
    masked = Domain.of(data.graph, data.y).hiding(np.arange(40, 80))
    assert part.codes.tolist() == masked.codes.tolist() == [*data.y[:40], *[-1] * 40]
    scores = []
    for domain in (part, masked):
        model = Logistic()
        model.fit([domain], 2)
        scores.append(model.score(Domain.of(data.graph)))
    np.testing.assert_array_equal(*scores)


def test_typed_state_comes_back_with_its_types():
    @dataclass
    class State:
        array: np.ndarray
        count: int
        flag: bool
        text: str
        absent: np.ndarray | None = None

    class Owner(Fitted):
        state: State

    first, second = Owner(), Owner()
    assert not second.fitted
    first.state = State(np.arange(1.5), 3, True, "größe")
    second.load_state_dict(first.state_dict())
    assert [type(v) for v in vars(second.state).values()] == [
        np.ndarray,
        int,
        bool,
        str,
        type(None),
    ]
    assert (second.state.array.tolist(), second.state.text) == ([0, 1], "größe")


def test_a_finding_keeps_its_code_through_saving(tmp_path):
    source = generate(60, 4, 2)
    source = type(source)(source.graph, source.y, np.arange(60) < 50)
    model = tiny("plain").fit(source)
    model.save(tmp_path / "m.pt")
    for copy in (GraphAdapter.load(tmp_path / "m.pt"), pickle.loads(pickle.dumps(model))):
        (finding,) = copy.history_.warnings
        assert isinstance(finding, Finding)
        assert (finding.code, finding.values) == ("train-mask", {"outside": 10})
        assert finding.startswith("10 source labels")


def test_a_lone_model_scores_each_graph_once_and_forgets_when_it_is_refitted(pair, monkeypatch):
    model = GraphAdapter("logistic", params={"refit": 1.0}).fit(*pair)
    source, target = (model.model_input(side) for side in pair)
    learner, scored = model.model_.learner, []
    fresh = learner.score(Domain.seen(source))
    np.testing.assert_allclose(model.model_.logits(source, "source"), fresh, rtol=1e-6)
    single = pickle.loads(pickle.dumps(model.model_))
    monkeypatch.setattr(type(learner), "score", lambda _, domain: scored.append(domain) or fresh)
    for graph in (source, target) * 2:
        single.logits(graph, "target").zero_()
    assert len(scored) == 2 and single.logits(source, "source").any()
