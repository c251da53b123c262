"""The scikit-learn-style estimator."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cp_plugins import __version__, storage
from cp_plugins.encodings.base import Encoding
from cp_plugins.errors import AdaptationWarning, ConfigError, InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.methods.base import Domain, Method, Parts, Step
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.specs import Param
from cp_plugins.selection import rules
from cp_plugins.training import memory
from cp_plugins.training.devices import resolve_device, seeded
from cp_plugins.training.trainer import Callback, History, Rule, train

_SEED = Param("seed", 0, low=0, high=2**32 - 1)
_ENCODING = "encoding:"  # starts the names of an encoding's tensors in a saved model


def hold_out(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Validation nodes: that share of each class, but never a class's last label."""
    order = np.random.default_rng(seed).permutation(len(labels))
    members = [order[labels[order] == label] for label in range(labels.max() + 1)]
    chosen = [nodes[: min(round(share * len(nodes)), len(nodes) - 1)] for nodes in members]
    return np.sort(np.concatenate(chosen))


class GraphAdapter(BaseEstimator):
    """Trains on a labelled graph and classifies the nodes of others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``, where a negative value means unlabelled.
    ``"auto"`` leaves a choice to the method: for ``plain``, APPNP with one cascade and MMD.
    ``plugins`` lists extra plugins as modules, objects or paths of Python files.
    """

    def __init__(
        self,
        method: str = "plain",
        backbone: str | None = AUTO,
        cascade: int | str | None = AUTO,
        align: str | Sequence[str] | None = AUTO,
        params: Mapping[str, Any] | None = None,
        seed: int = 0,
        select: str = DEFAULT_RULE,
        device: str = AUTO,
        transform: str | Sequence[str] | None = None,
        plugins: Sequence[object] | None = None,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.cascade = cascade
        self.align = align
        self.params = params
        self.seed = seed
        self.select = select
        self.device = device
        self.transform = transform
        self.plugins = plugins

    def recipe(self) -> Recipe:
        """Check the choices and fill in the defaults."""
        choices = {key: getattr(self, key) for key in Config.__dataclass_fields__}
        config = Config(**{**choices, "params": self.params or {}})
        return Recipe(config, make_registry(self.plugins))

    def fit(self, source: Any, target: Any = None, callbacks: Sequence[Callback] = ()) -> Self:
        """Train. The target's labels are not read unless ``select`` is ``"oracle"``."""
        recipe, device, seed = self.recipe(), resolve_device(self.device), _SEED.parse(self.seed)
        graphs = [Graph.of(source, "source").to(device)]
        if target is not None:
            graphs.append(Graph.of(target, "target").to(device))
            _check_width(graphs[1], graphs[0].num_features, "the target", "the source has")
        given = inputs.labels(source, graphs[0].num_nodes, "source")
        classes = np.unique(given[given >= 0])
        if len(classes) < 2:
            raise InputError(f"the source needs labels of at least two classes, not {len(classes)}")
        labels = _encode(given, classes)
        held = hold_out(labels, recipe.values["validation"], int(seed))
        visible = labels.copy()
        visible[held] = -1
        on_device = partial(torch.as_tensor, device=device)
        step = Step(graphs[0], graphs[1] if target is not None else None, on_device(visible))
        rule = _epoch_rule(recipe, step, len(held) > 0)
        if recipe.oracle:
            truth = inputs.labels(target, graphs[1].num_nodes, "oracle selection: the target")
            if not (truth >= 0).any():
                raise InputError("oracle selection: the target has no labels (y)")
            rule = partial(rule, target_labels=on_device(_encode(truth, classes)))  # type: ignore[call-arg]
        parts = Parts(recipe, graphs[0].num_features, len(classes), target is not None, int(seed))
        with seeded(parts.seed, device):
            memory.check_fits(parts, graphs)
            encoding = _encoding(parts)
            if encoding:
                encoding.fit(graphs)
                graphs = [graph.with_features(encoding(graph)) for graph in graphs]
                step = Step(graphs[0], graphs[1] if parts.adapts else None, step.labels)
        with seeded(parts.seed, device):
            model = _build(parts, encoding).to(device)
            held_out = (on_device(held), on_device(labels[held]))
            history = train(model, step, held_out, recipe, rule, callbacks)
        self._adopt(model, parts, classes, history, {})
        self.encoding_ = encoding
        for doubt in history.warnings:
            warnings.warn(doubt, AdaptationWarning, stacklevel=2)
        return self

    def _adopt(
        self, model: Method, parts: Parts, classes: np.ndarray, history: History, metadata: dict
    ) -> None:
        self.model_, self.classes_, self.history_ = model.eval(), classes, history
        self.config_, self.oracle_ = parts.recipe.config, parts.recipe.oracle
        self.n_features_in_, self.adapted_, self.seed_ = parts.features, parts.adapts, parts.seed
        self.metadata_ = metadata
        """JSON data that is saved with the model, such as the names of features and classes."""

    def model_input(self, graph: Any) -> Graph:
        """The graph as ``model_`` takes it: on the device, and encoded if there is an encoding."""
        check_is_fitted(self, "model_")
        graph = Graph.of(graph).to(resolve_device(self.device))
        _check_width(graph, self.n_features_in_, "the graph", "the model was trained on")
        return graph.with_features(self.encoding_(graph)) if self.encoding_ else graph

    @torch.no_grad()
    def _apply(self, graph: Any, domain: Domain, embed: bool = False) -> torch.Tensor:
        graph = self.model_input(graph)
        if domain not in ("source", "target"):
            raise ConfigError(f"domain must be 'source' or 'target', not {domain!r}")
        model = self.model_.to(graph.device).eval()
        with seeded(self.seed_, graph.device):
            return (model(graph, domain).embedding if embed else model.logits(graph, domain)).cpu()

    def decision_function(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        """Logits, a column for each of ``classes_``.

        ``domain`` matters to methods that treat the two graphs differently, such as A2GNN.
        """
        return self._apply(graph, domain).numpy()

    def predict_proba(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        return self._apply(graph, domain).softmax(1).numpy()

    def predict(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        best = self.predict_proba(graph, domain).argmax(1)
        return self.classes_[best]

    def embed(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        return self._apply(graph, domain, embed=True).numpy().copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write settings and weights. The file holds no graph and no code."""
        check_is_fitted(self, "model_")
        header = {
            "cpgda": __version__,
            "config": self.config_.to_dict(),
            "oracle": self.oracle_,
            "seed": self.seed_,
            "features": self.n_features_in_,
            "classes": self.classes_.tolist(),
            "adapted": self.adapted_,
            "history": asdict(self.history_),
            "metadata": self.metadata_,
        }
        encoded = self.encoding_.state_dict(prefix=_ENCODING) if self.encoding_ else {}
        storage.write_model(path, header, {**self.model_.state_dict(), **encoded})

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str = AUTO,
        plugins: Sequence[object] | None = None,
    ) -> Self:
        """Read a saved model. Plugins that it uses must be installed or given again."""
        header, state = storage.read_model(path)
        self = cls(**header["config"], seed=header["seed"], device=device, plugins=plugins)
        classes = np.array(header["classes"])
        parts = Parts(self.recipe(), header["features"], len(classes), header["adapted"], self.seed)
        with seeded(self.seed, torch.device("cpu")):
            self.encoding_ = _encoding(parts)
            model = _build(parts, self.encoding_)
        try:
            if self.encoding_:
                keys = [key for key in state if key.startswith(_ENCODING)]
                own = {key.removeprefix(_ENCODING): state.pop(key) for key in keys}
                self.encoding_.load_state_dict(own)
            model.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"{path} does not match the installed plugins: {error}") from None
        self._adopt(model, parts, classes, History(**header["history"]), header["metadata"])
        return self


def _encoding(parts: Parts) -> Encoding | None:
    spec = parts.recipe.encoding
    with torch.device("cpu"):
        return spec.build(parts.features, **parts.recipe.params_of(spec)) if spec else None


def _build(parts: Parts, encoding: Encoding | None) -> Method:
    spec = parts.recipe.method
    if encoding:
        parts = replace(parts, features=encoding.width)
    with torch.device("cpu"):  # so that a seed gives the same start on every device
        return spec.build(parts, **parts.recipe.params_of(spec))


def _encode(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Positions in ``classes``; -1 stays unlabelled, and a class outside them becomes -2."""
    other = np.where(labels < 0, -1, -2)
    return np.where(np.isin(labels, classes), np.searchsorted(classes, labels), other)


def _check_width(graph: Graph, expected: int, name: str, other: str) -> None:
    if graph.num_features != expected:
        raise InputError(
            f"feature widths differ: {name} has {graph.num_features} features, "
            f"and {other} {expected}"
        )


def _epoch_rule(recipe: Recipe, step: Step, can_validate: bool) -> Rule:
    spec = recipe.rule
    if spec.needs_target and step.target is None:
        raise ConfigError(f"selection rule {spec.name} needs a target graph")
    if spec.after_study or spec.name == DEFAULT_RULE:
        return rules.source_validation if can_validate else rules.last_epoch
    if spec.name == "iwv" and not can_validate:
        raise ConfigError("selection rule iwv needs held-out source labels: raise validation")
    return partial(spec.load(), **recipe.params_of(spec))
