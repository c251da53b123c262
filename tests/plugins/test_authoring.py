"""What the author of a plugin meets: bare specs, the conformance checks and the examples."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score

from cp_plugins import Backbone, BackboneSpec, GraphAdapter, MethodSpec
from cp_plugins.heads.metrics import auc, top_k
from cp_plugins.methods.plain import Plain
from cp_plugins.testing import check_backbone, check_method


class Bare(Backbone):
    def forward(self, x, graph):
        return graph.adjacency @ x


class Constant(Bare):
    def energy(self, h, anchor, graph):
        return 0 * h.sum()


class DenseOnly(Plain):
    def inputs(self, graph):
        return torch.tanh(graph.x)


def test_a_spec_is_a_plugin(pair, tmp_path):
    spec = BackboneSpec("bare", Bare, unfolded=False)
    model = GraphAdapter(backbone="bare", params={"epochs": 2}, plugins=[spec, spec]).fit(*pair)
    assert isinstance(model.model_.backbone, Bare)
    model.save(tmp_path / "model.pt")
    for copy in (
        pickle.loads(pickle.dumps(model)),
        GraphAdapter.load(tmp_path / "model.pt", plugins=[spec]),
    ):
        assert np.array_equal(copy.predict_proba(pair[1]), model.predict_proba(pair[1]))


@pytest.mark.parametrize(("kind", "reason"), [(Bare, "no energy"), (Constant, "not depend on h")])
def test_a_missing_or_constant_energy_is_caught(kind, reason):
    with pytest.raises(AssertionError, match=reason):
        check_backbone(BackboneSpec("own", kind))
    check_backbone(BackboneSpec("own", kind, unfolded=False))


def test_a_method_that_needs_dense_features_is_caught():
    with pytest.raises(AssertionError, match="fails on sparse features"):
        check_method(MethodSpec("own", DenseOnly, backbone="appnp"))


def test_the_example_method_conforms_and_only_its_own_optimiser_moves_its_judge(root, pair):
    plugins = [root / "examples" / "confusion.py"]
    check_method("confusion", plugins)

    def judge(**params):
        model = GraphAdapter("confusion", params=params, plugins=plugins).fit(*pair)
        return model.model_.judge[0].weight

    assert torch.equal(judge(epochs=1, judge_lr=0), judge(epochs=3, judge_lr=0))
    assert not torch.equal(judge(epochs=1, judge_lr=0), judge(epochs=1))


def test_effective_settings_are_those_that_were_used(pair):
    model = GraphAdapter("cp-plus", cascade=9, params={"epochs": 2}).fit(*pair)
    used = model.history_.effective
    assert used["cascade"] < 9
    assert used["alpha"] == pytest.approx(model.model_.backbone.alpha, abs=1e-4)
    same = GraphAdapter("cp-plus", cascade=used["cascade"], params={"epochs": 2, "gate": 0})
    assert same.fit(*pair).history_.effective["cascade"] == used["cascade"]


def test_the_metrics_against_scikit_learn():
    rng = np.random.default_rng(0)
    p, truth = rng.dirichlet(np.ones(4), 50), rng.integers(4, size=50)
    assert auc(truth, p) == pytest.approx(100 * roc_auc_score(truth, p, multi_class="ovr"))
    assert top_k(truth, p, None) == pytest.approx(100 * np.mean(p.argmax(1) == truth))
    sets = np.eye(4, dtype=int)[truth] | (rng.random((50, 4)) < 0.2)
    told = [row >= np.sort(row)[-own.sum()] for row, own in zip(p, sets, strict=True)]
    assert top_k(truth, p, sets) == pytest.approx(100 * f1_score(sets, told, average="micro"))
