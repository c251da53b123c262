import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest
import torch

from cp_plugins import (
    Alignment,
    AlignmentSpec,
    BackboneSpec,
    Config,
    ConfigError,
    GraphAdapter,
    Param,
    TransformSpec,
    hookimpl,
    make_registry,
    registry,
    testing,
)
from cp_plugins.backbones.appnp import APPNP
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.registry.config import Recipe

REGISTRY = make_registry()
HEADER = "from cp_plugins import *\n"


def plugin(hook, *specs):
    return type("Plugin", (), {hook: staticmethod(hookimpl(lambda: list(specs)))})()


@pytest.mark.parametrize("kind", ["backbone", "transform", "alignment"])
def test_built_ins_and_the_example_conform(kind, heat):
    names = make_registry([heat]).names(kind)
    assert names
    for name in names:
        getattr(testing, f"check_{kind}")(name, [heat])


class Caching(APPNP):
    def forward(self, x, graph):
        return super().forward(x, self.__dict__.setdefault("graph", graph))


class Narrowing(APPNP):
    def forward(self, x, graph):
        return x[:, :1]


class Detaching(APPNP):
    def forward(self, x, graph):
        return x + super().forward(x.detach(), graph)


class Roughening(APPNP):
    def forward(self, x, graph):
        return 3 * x - graph.adjacency @ x


class Bending(APPNP):
    def forward(self, x, graph):
        return super().forward(x, graph).tanh()


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (Caching, "carries state"),
        (Narrowing, "shape"),
        (Detaching, "gradient"),
        (Roughening, "does not descend"),
        (Bending, "linear"),
    ],
)
def test_the_checks_catch_faulty_backbones(faulty, reason):
    with pytest.raises(AssertionError, match=reason):
        testing.check_backbone(BackboneSpec("faulty", faulty))


def test_the_checks_catch_a_loss_whose_gradient_is_nan_at_zero():
    class Root(Alignment):
        def forward(self, source, target, context):
            return (source.mean(0) - target.mean(0)).square().sum().sqrt()

    with pytest.raises(AssertionError, match="not finite"):
        testing.check_alignment(AlignmentSpec("root", Root))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "no function marked"),
        (HEADER + "@hookimpl\ndef cp_backbones(): raise RuntimeError('boom')", "boom"),
        (HEADER + "@hookimpl\ndef cp_backbone(): return []", "unknown hook"),
        (HEADER + "@hookimpl\ndef cp_backbones(): return ['appnp']", "BackboneSpec"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_work(source, cause, tmp_path, heat):
    path = tmp_path / "bad.py"
    path.write_text(source)
    with pytest.warns(registry.BrokenPluginWarning, match=f"bad.py.*{cause}"):
        loaded = make_registry([path, heat])
    assert {"appnp", "heat"} <= set(loaded.names("backbone"))
    with pytest.raises(ConfigError, match=r"bad\.py.*broken"):
        loaded.get("backbone", "its-backbone")


def test_a_broken_entry_point_does_not_stop_the_others(monkeypatch):
    points = [
        EntryPoint("aaa", "no_such_module", "cp_plugins"),
        *registry.entry_points(group="cp_plugins"),
    ]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    with pytest.warns(registry.BrokenPluginWarning, match="aaa"):
        assert "udagcn" in make_registry().names("method")


def test_a_factory_that_cannot_load_is_named(pair):
    lazy = plugin("cp_backbones", BackboneSpec("late", "no_such_module:Thing"))
    with pytest.raises(ConfigError, match="'late' is broken"):
        GraphAdapter(backbone="late", plugins=[lazy]).fit(*pair)


def test_duplicate_names_are_an_error():
    with pytest.raises(ConfigError, match=r"duplicate backbone name 'appnp'.*builtin.*Plugin"):
        make_registry([plugin("cp_backbones", BackboneSpec("appnp", APPNP))])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (Config(backbone="apnp"), "Did you mean 'appnp'.*elastic, gprgnn"),
        (Config(method="x"), "unknown method.*udagcn"),
        (Config(align="mmd,x"), "unknown alignment.*coral"),
        (Config(select="x"), "unknown rule.*source-val"),
        (Config(params={"lambda_tv": 1}), "unknown parameter.*alpha.*weight_decay"),
        (Config(params={"alpha": 2}), "at most 1"),
        (Config(params={"epochs": 1.5}), "whole number"),
        (Config(params={"lr": "nan"}), "finite"),
        (Config(cascade=-1), "at least 0"),
        (Config(align="mmd,cmd", params={"samples": 5}), "ambiguous.*mmd.samples"),
    ],
)
def test_bad_choices_list_the_valid_ones(config, message):
    with pytest.raises(ConfigError, match=message):
        Recipe(config, REGISTRY)


@pytest.mark.parametrize("name", REGISTRY.names("method"))
def test_a_methods_defaults_name_real_parameters_and_resolve_stably(name):
    spec = REGISTRY.get("method", name)
    head = next(n for n in REGISTRY.names("head") if spec.takes(REGISTRY.get("head", n)))
    for align, defaults in {"auto": {}, **spec.align_defaults}.items():
        recipe = Recipe(Config(name, align=align, head=head), REGISTRY)
        assert {*spec.defaults, *defaults, *spec.shallow_defaults} <= recipe.declared.keys()
        assert Recipe(recipe.config, REGISTRY).config == recipe.config


def test_a_transform_and_a_clashing_parameter_name(pair):
    twice = TransformSpec("twice", lambda inner, lr: Cascade(inner, lr), params=[Param("lr", 1)])
    common = {"plugins": [plugin("cp_transforms", twice)], "device": "cpu"}
    wrapped = GraphAdapter(
        cascade=0, transform="twice", params={"epochs": 2, "steps": 4, "twice.lr": 2}, **common
    )
    plain = GraphAdapter(cascade=2, params={"epochs": 2, "steps": 4}, **common)
    torch.testing.assert_close(*(m.fit(*pair).predict_proba(pair[1]) for m in (wrapped, plain)))


def test_help_and_list_import_nothing_heavy():
    code = "import sys; from cp_benchmark.cli import main; main(['list']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "elastic" in modules
    assert not {"torch", "numpy", "pandas", "optuna"} & set(modules)
