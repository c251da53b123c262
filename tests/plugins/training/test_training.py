"""Rules' needs, plugins' defaults, loss terms that come and go, and collapse."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cp_plugins import (
    AdaptationWarning,
    ConfigError,
    Graph,
    GraphAdapter,
    LabelledGraph,
    MethodSpec,
    RuleSpec,
    hookimpl,
    make_registry,
)
from cp_plugins.methods.plain import Plain

SMALL = {"epochs": 6, "hidden": 8}


def plugins(**hooks):
    return [SimpleNamespace(**{k: hookimpl(lambda *, v=v: [v]) for k, v in hooks.items()})]


def accuracy(evidence):
    return evidence.correct().mean()


def own_accuracy(evidence):
    predicted = evidence.logits("source")[evidence.held_out].argmax(1)
    return (predicted == evidence.held_out_labels).float().mean()


@pytest.mark.parametrize(
    ("rule", "needs"),
    [(accuracy, {}), (own_accuracy, {}), (own_accuracy, {"needs_validation": True})],
)
def test_a_plugins_rule_without_held_out_labels_is_told_so(rule, needs, pair):
    mine = plugins(cp_rules=RuleSpec("mine", rule, **needs))
    with pytest.raises(ConfigError, match="needs held-out source labels"):
        GraphAdapter(select="mine", params=SMALL | {"validation": 0}, plugins=mine).fit(*pair)


def test_only_the_oracle_may_ask_for_target_labels():
    with pytest.raises(ValueError, match="only the rule oracle"):
        RuleSpec("peek", accuracy, needs_target_labels=True)


def test_a_result_says_when_another_rule_chose_the_epoch(cli):
    result = cli.json("run", "--set", "epochs=2", "--set", "validation=0")
    assert result["runs"][0].get("epoch_rule") == "last"
    assert "rule last chose the epoch" in cli.err
    assert "epoch_rule" not in cli.json("run", "--set", "epochs=2")["runs"][0]


@pytest.mark.parametrize("align", ["adversarial,mmd", "mmd,adversarial"])
def test_a_second_loss_keeps_the_firsts_defaults(align):
    alone, both = (GraphAdapter("udagcn", align=a).recipe().values for a in ("adversarial", align))
    assert alone["momentum"] == 0.5
    assert alone.items() <= both.items()


@pytest.mark.parametrize(
    "defaults",
    [
        {"defaults": {"epoch": 3}},
        {"backbone_defaults": {"alfa": 0.5}},
        {"align_defaults": {"coral": {"coral.wieght": 2}}},
        {"align_defaults": {"mdd": {"xi": 2}}},
    ],
)
def test_a_misspelt_default_is_refused(defaults):
    mine = plugins(cp_methods=MethodSpec("mine", Plain, backbone="appnp", **defaults))
    with pytest.raises(ConfigError, match=r"defaults of mine.*Did you mean"):
        GraphAdapter("mine", plugins=mine).recipe()


def test_a_default_may_use_a_bare_name_or_wait_for_its_plugin():
    defaults = {"samples": 7, "lambda_tv": 1}
    spec = MethodSpec("mine", Plain, backbone="appnp", align=["mmd"], defaults=defaults)
    values = GraphAdapter("mine", plugins=plugins(cp_methods=spec)).recipe().values
    assert values["mmd.samples"] == 7


class Fickle(Plain):
    def losses(self, step):
        (terms,) = super().losses(step)
        yield terms | {"early" if step.progress <= 0.5 else "late": torch.tensor(2.0)}
        yield from super().losses(step)


def test_terms_may_start_and_stop_between_epochs_and_steps(pair):
    mine = plugins(cp_methods=MethodSpec("mine", Fickle, backbone="appnp"))
    losses = GraphAdapter("mine", params=SMALL, plugins=mine).fit(*pair).history_.losses
    assert (losses["early"], losses["late"]) == ([1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("method", ["plain", "gcn", "cp-plus"])
def test_every_method_warns_of_a_collapse_once(method, pair):
    with pytest.warns(AdaptationWarning) as caught:
        GraphAdapter(method, params={"epochs": 30}).fit(pair[0], Graph(np.ones((30, 16)), None))
    assert ["collapsed to one class on the target" in str(w.message) for w in caught] == [True]


def test_a_run_gives_one_piece_of_advice_on_a_collapse(cli, tmp_path):
    np.savez(tmp_path / "t.npz", x=np.ones((30, 64)), edge_index=np.zeros((2, 0), int))
    task = ("--source", "synthetic-source", "--target", tmp_path / "t.npz")
    result = cli.json("run", *task, "--method", "cp-plus", "--set", "epochs=20")
    (warning,) = (warning for warning in result["warnings"] if "collapse" in warning)
    assert "higher xi" in warning


@pytest.mark.parametrize("name", ["rows", "tfidf"])
def test_a_scaling_is_an_encoding_like_any_other(name, pair):
    model = GraphAdapter(params=SMALL | {"features": name}).fit(*pair)
    scaled = [
        LabelledGraph(model.model_input(side, role), side.y)
        for side, role in zip(pair, ("source", "target"), strict=True)
    ]
    assert name in make_registry().names("encoding")
    assert not np.allclose(scaled[0].graph.matrix, pair[0].graph.matrix)
    by_hand = GraphAdapter(params=SMALL | {"features": "raw"}).fit(*scaled).predict_proba(scaled[1])
    np.testing.assert_array_equal(model.predict_proba(pair[1]), by_hand)
