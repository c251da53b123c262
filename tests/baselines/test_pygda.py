"""The bridge in both directions. The tests marked pygda run against the real library."""

import numpy as np
import pytest
import torch
from helpers import save_npz
from torch_geometric.data import Data

from cp_baselines import pygda as ours
from cp_baselines.plugin import PYGDA
from cp_baselines.pygda import foreign
from cp_plugins import ConfigError, GraphAdapter, InputError
from cp_plugins.graph.synthetic import generate

OUTWARD = [
    name
    for name, value in vars(ours).items()
    if isinstance(value, type) and issubclass(value, ours.Model)
]
SOURCE = generate(150, 16, 3, homophily=0.95, signal=4)
TARGET = generate(130, 16, 3, homophily=0.95, signal=4, shift=0.5, seed=1)


def script(constructor, epoch=40, **extra):
    """What one of PyGDA's benchmark scripts does."""
    torch.manual_seed(0)
    source, target = SOURCE.to_pyg(), TARGET.to_pyg()
    model = constructor(
        in_dim=16,
        hid_dim=32,
        num_classes=3,
        num_layers=2,
        dropout=0.1,
        weight_decay=1e-3,
        lr=0.02,
        epoch=epoch,
        device="cpu",
        verbose=0,
        **extra,
    )
    model.fit(source, target)
    logits, labels = model.predict(target)
    assert logits.shape == (130, 3)
    assert torch.equal(labels, target.y)
    return (logits.argmax(1) == labels).float().mean()


@pytest.mark.filterwarnings("ignore:.*no counterpart of num_layers")
@pytest.mark.parametrize("name", OUTWARD)
def test_our_models_run_in_pygdas_convention(name):
    assert script(getattr(ours, name), epoch=60) > 0.8


def test_keywords_are_translated_and_unknown_ones_are_reported():
    with pytest.warns(UserWarning, match="no counterpart of mystery"):
        model = ours.A2GNN(16, 8, 3, num_layers=2, t_pnums=7, weight=10, mystery=1)
    values = model.adapter.recipe().values
    assert (values["layers"], values["target_steps"], values["xi"] * values["mmd.weight"]) == (
        2,
        7,
        10,
    )


@pytest.mark.parametrize(
    ("given", "optimiser"),
    [({}, "sgd"), ({"lr": 0.004}, "adam"), ({"lr": 0.1, "optimiser": "sgd"}, "sgd")],
)
def test_a_scripts_rate_for_acdne_goes_to_the_optimiser_that_it_was_meant_for(given, optimiser):
    assert ours.ACDNE(16, 8, 3, **given).adapter.recipe().values["optimiser"] == optimiser


def test_predict_answers_for_its_argument_with_every_class():
    source = SOURCE.to_pyg()
    source.y[source.y == 1] = -1
    model = ours.APPNPCP(16, 8, 4, epoch=3, verbose=0).fit(source, Data(x=source.x[:9]))
    logits, labels = model.predict(Data(x=source.x[:5]))
    assert (logits.shape, labels) == ((5, 4), None)
    assert not logits.softmax(1)[:, [1, 3]].any()
    with pytest.raises(InputError, match="in_dim"):
        ours.APPNPCP(5, 8, 3).fit(source)


@pytest.mark.pygda
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("UDAGCN", {"adv_dim": 40}),
        ("GRADE", {"weight": 0.01}),
        ("GNN", {"gnn": "gcn"}),
        ("AdaGCN", {"gp_weight": 5, "domain_weight": 0.1}),
    ],
)
def test_swapping_the_constructor_is_the_only_change(name, extra):
    import pygda.models

    assert (
        script(getattr(ours, name), **extra) >= script(getattr(pygda.models, name), **extra) - 0.1
    )


@pytest.mark.pygda
# DGDA needs pyg-lib, and KBL's own pretraining takes minutes on any graph.
@pytest.mark.parametrize("name", [name for name in PYGDA if name not in ("DGDA", "KBL")])
def test_pygdas_models_run_here_whatever_labels_stand_in(name, tmp_path, monkeypatch):
    params = {"epochs": 1 if name in ("A2GNN", "TDSS", "DGSDA") else 5, "hidden": 4}
    model = GraphAdapter(f"pygda:{name}", params=params, device="cpu").fit(SOURCE, TARGET.graph)
    expected = model.predict_proba(TARGET)
    assert expected.shape == (130, 3)
    assert (model.history_.source_validation is None) == (PYGDA[name] is None)
    with pytest.raises(ConfigError, match="can answer only"):
        model.predict(generate(130, 16, 3, seed=9))
    model.save(tmp_path / "m.pt")
    np.testing.assert_array_equal(
        GraphAdapter.load(tmp_path / "m.pt").predict_proba(TARGET), expected
    )
    monkeypatch.setattr(foreign, "NOISE_SEED", 1)
    np.testing.assert_allclose(model.fit(SOURCE, TARGET).predict_proba(TARGET), expected, atol=1e-5)


@pytest.mark.pygda
@pytest.mark.parametrize("name", ["GNN", "UDAGCN", "GRADE", "SpecReg", "ASN", "AdaGCN", "ACDNE"])
def test_the_bridges_answers_belong_to_the_right_nodes(name):
    model = GraphAdapter(f"pygda:{name}", params={"epochs": 40, "hidden": 16, "lr": 0.02}).fit(
        SOURCE, TARGET
    )
    assert (model.predict(TARGET) == TARGET.y).mean() > 0.7
    assert PYGDA[name] is None or model.history_.source_validation > 0.7


@pytest.mark.pygda
def test_run_tune_and_bench_take_a_pygda_method(cli, tmp_path):
    task = (
        "--source",
        save_npz(tmp_path / "s.npz", SOURCE),
        "--target",
        save_npz(tmp_path / "t.npz", TARGET),
    )
    method = ("--method", "pygda:GRADE", "--set", "epochs=30")
    assert cli.json("run", *task, *method, "--out", tmp_path / "run")["micro_f1"] > 70
    cli("report", tmp_path / "run")
    assert (
        cli.json("tune", *task, *method, "--trials", 2, "--seeds", 1, "--out", tmp_path / "tune")[
            "micro_f1"
        ]
        > 70
    )
    (tmp_path / "s.toml").write_text(
        '[[experiment]]\nname = "x"\ntasks = ["s.npz:t.npz"]\n'
        'configs.a = { method = "pygda:ACDNE", params = { epochs = 2 } }'
    )
    assert cli.json("bench", tmp_path / "s.toml", "--out", tmp_path)["ran"] == 1
