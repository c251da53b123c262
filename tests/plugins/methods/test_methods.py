"""What every method, and every allowed combination, must do."""

from itertools import product

import numpy as np
import pytest
import torch
from fits import METHODS, REGISTRY, TINY, gradient_of, tiny
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from torch.utils._python_dispatch import TorchDispatchMode

from cp_plugins import ConfigError, Graph, GraphAdapter, LabelledGraph, testing
from cp_plugins.graph.synthetic import generate, shifted_pair
from cp_plugins.kernels import runtime

BACKBONES, LOSSES = REGISTRY.names("backbone"), REGISTRY.names("alignment")
WALKS = ("deepwalk", "node2vec")


def combinations(method):
    spec = REGISTRY.get("method", method)
    backbones = [] if spec.no_backbone else list(product(BACKBONES, (0, 1)))
    backbones += [] if spec.backbone else [("auto", 0)]
    losses = ["none"] if spec.no_align else ["none", *LOSSES]
    if method == "plain":
        return product(backbones, losses)
    # For the others, each backbone meets two losses, and each loss a backbone.
    count = max(2 * len(backbones), len(losses))
    return [(backbones[k // 2 % len(backbones)], losses[k % len(losses)]) for k in range(count)]


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    source = generate(300, 16, 3, homophily=0.95, signal=3)
    target = generate(260, 16, 3, degree=8, homophily=0.9, signal=3, shift=0.8, seed=1)
    params = {"batch": 30} if method == "acdne" else {}
    model = GraphAdapter(method, params=params).fit(source, target)
    if method in WALKS:
        assert cross_val_score(LogisticRegression(), model.embed(target), target.y).mean() > 0.85
    else:
        assert (model.predict(target) == target.y).mean() > 0.85
    for name, curve in model.history_.losses.items():
        assert any(curve), f"the {name} term is never active"
    testing.check_method(method)
    assert tiny(method).fit(source).predict(target).shape == (260,)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_awkward_graphs(method):
    source, target = TINY
    links = source.graph.links.tocoo()
    few = Graph(source.graph.matrix, np.stack([links.row, links.col])[:, :9], np.arange(1.0, 10))
    edgeless = Graph(target.graph.matrix * (target.graph.matrix > 2), None)
    model = tiny(method).fit(LabelledGraph(few, source.y), edgeless)
    for graph in (edgeless, Graph(np.ones((1, 6)), None)):
        np.testing.assert_allclose(model.predict_proba(graph).sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("method", [m for m in METHODS if m != "auto"])  # its network is cp-plus
@pytest.mark.slow
def test_every_parameter_of_every_combination_gets_a_gradient(method):
    for (backbone, cascade), align in combinations(method):
        reached = set()

        def note(epoch, reached=reached):
            if epoch.evidence:
                named = epoch.evidence._model.named_parameters()
                reached |= {name for name, p in named if p.grad is not None and p.grad.any()}

        model = tiny(method, backbone, cascade, align, eval_every=1, hidden=16).fit(*TINY, [note])
        trainable = {name for name, p in model.model_.named_parameters() if p.requires_grad}
        assert trainable == reached, (backbone, cascade, align, trainable - reached)
        assert align == "none" or align in model.history_.losses


@pytest.mark.parametrize("method", ["udagcn", "acdne", "a2gnn"])
def test_third_party_parts_fit_the_baselines(method, heat):
    def embed(cascade):
        model = GraphAdapter(
            method, "heat", cascade, "energy-distance", {"epochs": 2}, plugins=[heat]
        )
        assert "energy-distance" in model.fit(*TINY).history_.losses
        return model.embed(TINY[1])

    assert not np.allclose(embed(0), embed(1))


def test_each_loss_has_its_own_weight():
    def first(**params):
        model = GraphAdapter(align="mmd,cmd", params={"epochs": 1, **params}).fit(*TINY)
        return np.array([model.history_.losses[name][0] for name in ("mmd", "cmd")])

    np.testing.assert_allclose(first(**{"xi": 2, "cmd.weight": 3}) / first(xi=1), [2, 6], rtol=1e-5)


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"method": "udagcn", "cascade": 1}, "not an unfolded model"),
        ({"method": "gcn", "cascade": 1}, "not an unfolded model"),
        ({"method": "gat", "backbone": "appnp"}, "takes no backbone"),
        ({"method": "deepwalk", "align": "mmd"}, "takes no alignment"),
        ({"method": "a2gnn", "backbone": "gprgnn", "params": {"gamma_rate": 1}}, "no gradient.*γ"),
    ],
)
def test_senseless_combinations_are_refused(choices, reason):
    with pytest.raises(ConfigError, match=reason):
        GraphAdapter(**choices).fit(*TINY)


def test_a_frozen_gamma_suits_a2gnn():
    model = GraphAdapter("a2gnn", "gprgnn", params={"gamma_rate": 0, "epochs": 2}).fit(*TINY)
    assert model.model_.backbone.inner.gamma[0].item() == pytest.approx(0.1)


CASES = [(m, "auto", "auto") for m in METHODS]
CASES += [("plain", b, "auto") for b in BACKBONES] + [("plain", "auto", a) for a in LOSSES]


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("method", "backbone", "align"), CASES)
def test_no_tensor_is_made_without_a_device(method, backbone, align, fused, monkeypatch):
    expected = tiny(method, backbone, align=align).fit(*TINY).predict_proba(TINY[1])
    if not fused:
        monkeypatch.setattr(runtime, "FUSED_TYPES", ())
    source, target = shifted_pair(40, 6, 2)  # with no operator built yet
    with torch.device("meta"):
        found = tiny(method, backbone, align=align).fit(source, target).predict_proba(target)
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_loop_reads_no_tensor_on_the_host(backbone, monkeypatch):
    """Each read would make a GPU wait. Their number must not grow with the epochs."""
    monkeypatch.setattr(runtime, "FUSED_TYPES", ())

    class Counter(TorchDispatchMode):
        reads = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.reads += function.__name__.startswith(("_local_scalar_dense", "nonzero"))
            return function(*args, **(kwargs or {}))

    def reads(epochs):
        with Counter() as counter:
            tiny("plain", backbone, epochs=epochs, eval_every=1).fit(*TINY)
        return counter.reads

    assert reads(12) == reads(2) > 0


@pytest.mark.gpu
@pytest.mark.parametrize(("method", "backbone", "align"), CASES)
def test_cuda_agrees_with_the_cpu(method, backbone, align, tmp_path):
    assert torch.cuda.is_available(), "tox -e gpu needs a CUDA device"
    model = tiny(method, backbone, align=align, device="cuda", epochs=5).fit(*TINY)
    assert all(p.is_cuda for p in model.model_.parameters())
    model.save(tmp_path / "m.pt")
    on_cpu = GraphAdapter.load(tmp_path / "m.pt", "cpu")
    np.testing.assert_allclose(
        model.predict_proba(TINY[1]), on_cpu.predict_proba(TINY[1]), atol=1e-4
    )
    gradients = []
    for fitted in (model, on_cpu):
        gradients.append(gradient_of(fitted, TINY[1]))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_on_cuda_agrees_with_the_cpu(name):
    from cp_plugins import Context

    assert torch.cuda.is_available(), "tox -e gpu needs a CUDA device"
    loss = REGISTRY.get("alignment", name).build(offered={"width": 6, "classes": 2}).eval()
    answers = []
    for device in ("cpu", "cuda"):
        s, t = (side.graph.to(device).x.clone().requires_grad_() for side in TINY)
        labels = torch.as_tensor(TINY[0].y, device=device)
        value = loss.to(device)(s, t, Context(0.5, s[:, :2], t[:, :2], labels))
        answers.append([v.cpu() for v in (value, *torch.autograd.grad(value, t))])
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-3)
