"""Conformance checks for plugin authors. The built-ins pass the same ones.

Each takes a registered name or a spec, any ``plugins`` that declare it, and its parameters as
keywords. It raises ``AssertionError`` with the reason::

    check_backbone("heat", plugins=["my_plugin.py"])
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.base import clone
from torch import Tensor

from cp_plugins.adapter import GraphAdapter
from cp_plugins.alignments.base import Context
from cp_plugins.backbones.base import Backbone
from cp_plugins.backbones.cascade import Cascade
from cp_plugins.graph import Graph, LabelledGraph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.labels import missing
from cp_plugins.graph.rows import Rows
from cp_plugins.graph.split import Split
from cp_plugins.graph.synthetic import generate, pair_for
from cp_plugins.registry import make_registry
from cp_plugins.registry.pooling import find_candidate
from cp_plugins.registry.specs import Spec
from cp_plugins.training.devices import seeded

_WIDTH = 8  # which the usual numbers of attention heads divide
_CLASSES = 2
_NEARBY = 0.3  # of the gap; a periodic loss need not point home from far away
_CRITIC_STEPS = 60
_CPU = torch.device("cpu")


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise AssertionError(reason)


def _spec(kind: str, plugin: str | Spec, plugins: Sequence[object]) -> Any:
    return plugin if isinstance(plugin, Spec) else make_registry(plugins).get(kind, plugin)


def _graph(nodes: int, seed: int, degree: float = 2.5) -> Graph:
    return generate(nodes, _WIDTH, _CLASSES, degree, seed=seed).graph.to(_CPU, torch.float64)


def _random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float64, device=_CPU, requires_grad=True)


def _check_energy(backbone: Backbone, graph: Graph) -> None:
    h, other, anchor = (_random(graph.num_nodes, _WIDTH) for _ in range(3))
    try:
        value = backbone.energy(h, anchor, graph)
    except NotImplementedError:
        raise AssertionError("it has no energy: define one, or set unfolded=False") from None
    _require(isinstance(value, Tensor) and value.ndim == 0, "energy must return a scalar")
    _require(value != backbone.energy(other, anchor, graph), "its energy does not depend on h")
    _require(value != backbone.energy(h, other, graph), "its energy ignores the anchor")


def _check_descent(backbone: Backbone) -> None:
    """Shrinking lowers the energy of noise too, so the noise lies on a signal that is smooth."""
    ring = np.arange(12)
    graph = Graph(np.ones((12, 1)), np.stack([ring, np.roll(ring, 1)])).to(_CPU, torch.float64)
    x = 10 + _random(12, _WIDTH)
    h, anchor = backbone.solve(x, graph)
    before, after = (backbone.energy(own, anchor, graph).item() for own in (anchor, h))
    _require(torch.allclose(h, backbone(x, graph)), "solve and forward give different outputs")
    _require(
        after < before,
        f"forward does not descend its energy: it goes from {before:.4g} to {after:.4g}",
    )


def _check_propagation(make: Callable[[], Backbone], unfolded: bool) -> None:
    backbone = make().double().eval()
    _require(isinstance(backbone, Backbone), "it must subclass cp_plugins.Backbone")
    fresh, x, y = copy.deepcopy(backbone), _random(12, _WIDTH), _random(12, _WIDTH)
    first, second, edgeless = _graph(12, 0), _graph(12, 1), _graph(12, 2, degree=0)
    for graph in (first, edgeless):
        given = x.detach().clone()
        h = backbone(given, graph)
        _require(h.shape == x.shape, f"the output's shape is {tuple(h.shape)}, not the input's")
        _require(h.isfinite().all(), "the output is not finite, perhaps on isolated nodes")
        _require(torch.equal(given, x), "it changes its input")
    _require(
        torch.allclose(backbone(x, second), fresh(x, second)),
        "it carries state from one graph to the next",
    )
    _require(
        torch.autograd.gradcheck(lambda x: backbone(x, first), [x], raise_exception=False),
        "its gradient disagrees with finite differences. If it reweights edges, do not detach the "
        "weights: an unfolded model is trained through them",
    )
    backbone(x, first).square().sum().backward()
    for name, parameter in backbone.named_parameters():
        _require(
            not parameter.requires_grad or parameter.grad is not None, f"no gradient for {name}"
        )
    if backbone.linear:
        mix = _random(_WIDTH, _WIDTH)
        _require(
            torch.allclose(
                backbone(x @ mix + y, first), backbone(x, first) @ mix + backbone(y, first)
            ),
            "it sets linear = True, but does not commute with a linear map",
        )
    if unfolded:
        _check_energy(backbone, first)
        _check_descent(backbone)
        for graph in (first, second):
            before, after = (
                model.energy(*model.solve(x, graph), graph)
                for model in (backbone, Cascade(backbone))
            )
            _require(after <= before + 1e-9, f"CP raises its objective from {before} to {after}")


def check_backbone(backbone: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """Shapes, gradients, no state carried between graphs, and an objective that it and CP lower."""
    spec = _spec("backbone", backbone, plugins)
    with seeded(0, _CPU):
        _check_propagation(lambda: spec.build(offered={"width": _WIDTH}, **params), spec.unfolded)


def check_transform(transform: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """Wrapped round APPNP, it must pass the checks of a backbone."""
    spec, inner = _spec("transform", transform, plugins), _spec("backbone", "appnp", plugins)
    with seeded(0, _CPU):
        _check_propagation(
            lambda: spec.build(inner.build(), offered={"width": _WIDTH}, **params), True
        )


def _context(source: Tensor, target: Tensor, head: Tensor) -> Context:
    labels = torch.arange(len(source), device=_CPU) % (_CLASSES + 1) - 1
    rows = (Rows(_graph(len(h), 0)) for h in (source, target))
    return Context(0.5, source @ head, target @ head, labels, *rows)


def _check_meeting(loss: Any) -> None:
    """A loss with a critic need not be a distance. Once trained, its slope must close the gap."""
    source = _random(60, _WIDTH).detach()
    far = (2 * source + 1).requires_grad_()
    context = _context(source, source, _random(_WIDTH, _CLASSES).detach())
    if not (weights := [weight for weight in loss.parameters() if weight.requires_grad]):
        apart, near = (loss(source, target, context).item() for target in (far, source + 0.01))
        _require(near <= apart, f"it rises as the domains meet, from {apart:.4g} to {near:.4g}")
        return
    trains_itself = any(getattr(module, "self_trained", False) for module in loss.modules())
    optimiser = torch.optim.Adam(weights, 0.0 if trains_itself else 0.01)
    far = (_NEARBY * far + (1 - _NEARBY) * source).detach().requires_grad_()
    for _ in range(_CRITIC_STEPS):
        optimiser.zero_grad()
        loss(source, far.detach().requires_grad_(), context).backward()
        optimiser.step()
    (slope,) = torch.autograd.grad(loss(source, far, context), far, materialize_grads=True)
    _require((slope * (far - source)).sum() >= 0, "its gradient drives the domains apart")


def check_alignment(alignment: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """A finite scalar on unequal and on constant samples, which falls as the domains meet."""
    spec = _spec("alignment", alignment, plugins)
    with seeded(0, _CPU):
        loss = spec.build(offered={"width": _WIDTH, "classes": _CLASSES}, **params).double()
        for constant in (False, True):
            source, target, head = (
                _random(30, _WIDTH),
                _random(17, _WIDTH),
                _random(_WIDTH, _CLASSES),
            )
            s, t = (0 * source, 0 * target) if constant else (source, 2 * target + 1)
            value = loss(s, t, _context(s, t, head))
            _require(value.ndim == 0 and value.isfinite(), "it must return a finite scalar")
            _require(value.requires_grad, "it has no gradient")
            value.backward()
            gradients = [h.grad for h in (source, target) if h.grad is not None]
            _require(all(g.isfinite().all() for g in gradients), "its gradient is not finite")
            _require(
                constant or (target.grad is not None and target.grad.any()), "it ignores the target"
            )
        for name, parameter in loss.named_parameters():
            _require(
                not parameter.requires_grad or parameter.grad is not None, f"no gradient for {name}"
            )
        _check_meeting(loss)


def _check_fit(model: GraphAdapter, items: str) -> GraphAdapter:
    """It repeats by seed, ignores target labels, and survives saving and loading."""
    source, target = pair_for(items, numeric=model.recipe().head.numeric)
    model = clone(model).fit(source, target)
    expected, shape = (
        model.predict_proba(target),
        (model.items(target).num_nodes, len(model.classes_)),
    )
    _require(expected.shape == shape, "it must score each item and class")
    in_range = ((expected >= 0) & (expected <= 1)).all()
    _require(in_range or model.recipe().head.numeric, "its probabilities are not from 0 to 1")
    _require(
        not model.recipe().head.exclusive or np.allclose(expected.sum(1), 1, atol=1e-5),
        "its probabilities do not sum to 1",
    )
    _require(np.array_equal(expected, model.predict_proba(target)), "two predictions differ")
    for labels in (np.roll(np.asarray(target.y), 1, axis=0), None):
        again = clone(model).fit(source, LabelledGraph(target.graph, labels)).predict_proba(target)
        _require(np.array_equal(expected, again), "a second fit with the same seed differs")
    with TemporaryDirectory() as folder:
        model.save(f"{folder}/model.pt")
        loaded = GraphAdapter.load(f"{folder}/model.pt", "cpu", model.plugins)
    _require(np.array_equal(expected, loaded.predict_proba(target)), "it changes when reloaded")
    return model


def _check_split(model: GraphAdapter) -> None:
    """For what goes by the labels around a row."""
    data = generate(120, 6, 3, homophily=0.95)
    split = Split(np.arange(120) >= 90)
    other = LabelledGraph(data.graph, np.where(split.rows, (data.labels + 1) % 3, data.labels))
    first, second = (
        clone(model).fit(own, split).predict_proba(data.graph) for own in (data, other)
    )
    _require(np.array_equal(first, second), "a second fit with the same seed differs")


def _check_sparse(model: GraphAdapter, items: str) -> None:
    """Words and categories arrive as an operator, which has ``@`` and little else of a tensor."""

    def words(data: LabelledGraph) -> LabelledGraph:
        graph = data.graph
        x = sp.csr_array(np.eye(32, dtype=np.float32)[graph.matrix.argmax(1)])
        sparse = Graph(x, None).with_links(graph.links)
        sparse = sparse.with_items(pairs=graph.pairs, members=graph.members)
        return LabelledGraph(sparse, data.y)

    source, target = map(words, pair_for(items, numeric=model.recipe().head.numeric))
    try:
        clone(model).fit(source, target).predict_proba(target)
    except Exception as error:
        raise AssertionError(
            f"it fails on sparse features, where graph.x is an operator ({error}). "
            "Multiply with graph.x @ weights, as cp_plugins.Linear does"
        ) from error


def _named(plugin: str | Spec, plugins: Sequence[object]) -> tuple[str, list[object]]:
    return (plugin, list(plugins)) if isinstance(plugin, str) else (plugin.name, [*plugins, plugin])


def check_method(method: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """It repeats by seed, ignores target labels, takes sparse features, and can be reloaded."""
    method, plugins = _named(method, plugins)
    registry = make_registry(plugins)
    spec = registry.get("method", method)
    heads = [registry.get("head", name) for name in registry.names("head")]
    head = next(head for head in heads if spec.takes(head))
    settings = {
        "epochs": 4,
        **({} if "hidden" in spec.unused else {"hidden": 8}),
        **({"base_epochs": 4} if spec.source_free else {}),
        **params,
    }
    model = GraphAdapter(method, params=settings, device="cpu", plugins=plugins, head=head.name)
    _check_fit(model, head.items)
    _check_sparse(model, head.items)


def check_head(head: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """The checks of a method; a loss that skips unlabelled rows; and the metrics that it lists."""
    head, plugins = _named(head, plugins)
    items, settings = _spec("head", head, plugins).items, {"epochs": 4, "hidden": 8, **params}
    model = _check_fit(
        GraphAdapter(params=settings, device="cpu", plugins=plugins, head=head), items
    )
    graph, own, truth = model.head_.parse(
        pair_for(items, numeric=model.recipe().head.numeric)[1], "the target"
    )
    truth = model.head_.translate(truth, own, model.classes_)
    found = model.head_.metrics(truth, model.predict_proba(graph))
    _require(set(found) == set(model.head_.reported), "its metrics are not those in reported")
    logits, labels = (
        torch.tensor(model.decision_function(graph), requires_grad=True),
        torch.tensor(truth),
    )
    labels[::2] = missing(labels)
    (slope,) = torch.autograd.grad(model.head_.loss(logits, labels), logits)
    _require(slope.isfinite().all() and slope[1::2].any(), "its loss has no finite gradient")
    _require(not slope[::2].any(), "its loss counts the rows that have no label")


def _check_learning(make: Callable[[], Any]) -> None:
    """On classes that any model can tell apart."""
    source, target = (generate(120, 6, 3, signal=5, seed=seed) for seed in (0, 1))
    training = Domain.of(source.graph, source.labels, role="source").hiding(np.arange(40))
    unlabelled = Domain.of(target.graph)

    def scores(*sources: Domain, classes: int = 3) -> np.ndarray:
        candidate = make()
        for domain in sources:
            candidate.fit([domain, unlabelled] if candidate.adapts else [domain], classes)
        return candidate.score(unlabelled)

    expected = scores(training)
    _require(expected.shape == (120, 3), "it must give a logit for each row and class")
    _require((expected.argmax(1) == target.labels).mean() > 0.6, "it does not learn easy classes")
    shifted = (source.labels + 1) % 3
    hidden = replace(training, labels=np.where(training.labelled, source.labels, shifted))
    _require(np.allclose(scores(hidden), expected), "it reads labels that are not in training_rows")
    again = scores(replace(training, labels=shifted), training)
    _require(np.allclose(again, expected), "a second fit depends on the first")
    wider = scores(training, classes=4)
    _require(
        wider.shape == (120, 4) and np.isfinite(wider).all(),
        "it must give a finite logit for a class without training labels",
    )


def check_candidate(candidate: str | Spec, plugins: Sequence[object] = (), **params: Any) -> None:
    """It learns from its training rows alone, and passes a method's checks within ``auto``."""
    name, plugins = _named(candidate, plugins)
    registry = make_registry(plugins)
    heads = [registry.get("head", own) for own in registry.names("head")]
    head = next(head for head in heads if find_candidate(name, head, registry).takes(head))
    spec = find_candidate(name, head, registry)
    if head.kind.on_nodes and head.exclusive and not spec.needs_labels:
        _check_learning(lambda: spec.build(offered={"seed": 0, "on_nodes": True}, **params))
    settings = {f"{name}.{key}": value for key, value in params.items()}
    settings |= {"epochs": 4, "hidden": 8, "candidates": name}
    model = GraphAdapter("auto", params=settings, device="cpu", plugins=plugins, head=head.name)
    if spec.needs_labels:
        _check_split(model)
        return
    _check_fit(model, head.items)
    _check_sparse(model, head.items)
