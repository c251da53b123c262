"""Every parameter changes the fitted model, or is declared unused."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from fits import REGISTRY, SPECS, tiny

from cp_plugins import GraphAdapter, InputWarning, LabelledGraph
from cp_plugins.graph.items import distinct_edges
from cp_plugins.graph.synthetic import generate, graph_set, pair_for
from cp_plugins.registry.params import shared_params

SHARED = {param.name for param in shared_params(aligning=True)}
OTHER_VALUES = {
    "shares": "0=0.9",
    "without": "trees",
    "base": "plain:gprgnn",
    "features": "rows",
    "sampling": "batches",
    "validation": 0.5,
    "refit": 0.7,
    "burn_in": 1.0,
    "gate": 50.0,
    "samples": 7,
    "batch": 5,
    "batch_nodes": 9,
    "rank": 2,
    "rounds": 1,
    "leaves": 2,
    "lr": 0.07,
    "budget": 0.0,
    "candidates": "cp-plus",
}
"""Where doubling a number, or taking the next choice, would be wrong or too little."""
NEEDS = {
    "mmd.frequencies": {"mmd.estimator": "fourier"},
    "batch_nodes": {"sampling": "batches"},
    "batch_walks": {"sampling": "batches"},
    "balance": {"gate": 50.0},
    "draws": {"mmd.samples": 7},
}
"""The settings under which a parameter acts."""


@cache
def graphs(items, words=False):
    if items == "graphs":
        sets = [graph_set(20, k).graph for k in (0, 1)]
        sets = [graph.with_features(graph.matrix - 0.5) for graph in sets]
        return [LabelledGraph(graph, np.arange(20) % 4 // 3) for graph in sets]
    if items == "edges":  # labels that the ends' classes do not explain, or codes would be those
        pair = [generate(60, 4, seed=k).graph for k in (0, 1)]
        pair = [graph.with_items(pairs=distinct_edges(graph)) for graph in pair]
        return [LabelledGraph(g, (g.pairs[0] % 3 == 0).astype(int)) for g in pair]
    if items == "labels":
        return pair_for(items, 60)
    shape = {"degree": 3, "homophily": 0.85, "prior": (0.6, 0.3, 0.1)}
    pair = [generate(120, 40, 3, **shape, shift=k, seed=k) for k in (0, 1)]
    if words:
        sparse = (sp.csr_array(data.graph.matrix > 1.6) for data in pair)
        pair = [
            LabelledGraph(d.graph.with_features(x), d.y) for d, x in zip(pair, sparse, strict=True)
        ]
    return [LabelledGraph(data.graph, data.y, np.arange(120) % 3 > 0) for data in pair]


pytestmark = pytest.mark.filterwarnings("ignore:.* no effect on ")


def other_value(param, value):
    if param.name in OTHER_VALUES and OTHER_VALUES[param.name] != value:
        return OTHER_VALUES[param.name]
    if param.choices:
        return next(choice for choice in param.choices if choice != value)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    larger = 8 * value + 0.2
    return larger if param.high is None or larger <= param.high else value / 3


def without_effect(keys, method, head="node", words=False, align="auto", backbone="auto", **base):
    """Those of these parameters whose change leaves the predictions and the history alike."""

    def make():
        return tiny(method, backbone, align=align, head=head, **{"epochs": 4, **base})

    def outcome(params):
        model = make()
        model.set_params(params=model.params | params)
        pair = graphs(model.recipe().head.items, words)
        model.fit(*pair)
        return model.predict_proba(pair[1]).tolist(), model.history_.candidates

    recipe = make().recipe()
    usual, idle = outcome({}), set()
    for key in keys:
        param = recipe.declared[key]
        needs = NEEDS.get(key) or NEEDS.get(param.name, {})
        needs = {name: value for name, value in needs.items() if name != "gate" or recipe.has(name)}
        before = outcome(needs) if needs else usual
        if outcome(needs | {key: other_value(param, recipe.values[key])}) == before:
            idle.add(key)
    return idle, recipe.unused & set(keys)


@pytest.mark.parametrize("method", SPECS)
@pytest.mark.slow
def test_a_methods_own_parameters_and_the_networks(method):
    spec = SPECS[method]
    head = next(n for n in REGISTRY.names("head") if spec.takes(REGISTRY.get("head", n)))
    keys = [p.name for p in spec.params] + ["hidden", "dropout", "lr", "weight_decay"]
    if spec.source_free:  # these adapt only one kind of model
        keys.remove("base")
    base = {"gate": 0.0} if method == "cp-free" else {}
    base |= {"every": 1, "refresh": 1, "response_threshold": 0.0, "smooth_threshold": 0.0}
    idle, unused = without_effect(keys, method, head, **base | {"lr": 0.01})
    assert idle == unused


def test_the_shared_parameters():
    keys = sorted(SHARED - {"memory_gb"})  # which only refuses a job
    assert without_effect(keys, "plain", epochs=6, eval_every=2, warmup=2)[0] == set()


@pytest.mark.parametrize("head", REGISTRY.names("head"))
def test_a_heads_parameters_and_the_networks_under_it(head):
    spec = REGISTRY.get("head", head)
    own = [f"{head}.{param.name}" for param in spec.params]
    idle, unused = without_effect([*own, "balance", "rectified"], "cp-plus", head)
    assert idle == unused == (set() if spec.native else {"balance"})


@pytest.mark.parametrize("loss", REGISTRY.names("alignment"))
def test_a_losss_parameters(loss):
    keys = [f"{loss}.{p.name}" for p in REGISTRY.get("alignment", loss).params] + [f"{loss}.weight"]
    assert without_effect(keys, "plain", align=loss)[0] == set()


@pytest.mark.parametrize("backbone", REGISTRY.names("backbone"))
def test_a_backbones_parameters(backbone):
    keys = [param.name for param in REGISTRY.get("backbone", backbone).params]
    base = {"power": 1.0, "lambda_tv": 0.01}
    assert without_effect(keys, "plain", backbone=backbone, **base)[0] == set()


@pytest.mark.parametrize("encoding", REGISTRY.names("encoding"))
def test_an_encodings_parameters(encoding):
    keys = [f"{encoding}.{param.name}" for param in REGISTRY.get("encoding", encoding).params]
    assert without_effect(keys, "plain", words=True, features=encoding)[0] == set()


def test_setting_an_unused_parameter_gets_a_warning():
    model = GraphAdapter("cp-plus", params={"epochs": 1, "balance": 1}, head="edge")
    with pytest.warns(InputWarning, match="balance: no effect on cp-plus under the head edge"):
        model.fit(*graphs("edges"))
    assert "balance" not in model.history_.effective
