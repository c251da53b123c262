"""The scikit-learn-style estimator."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cp_plugins import __version__, storage
from cp_plugins.errors import AdaptationWarning, ConfigError, InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import hold_out as hold_out
from cp_plugins.graph.labels import translate
from cp_plugins.methods.base import Domain, Method, Parts
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.specs import Param
from cp_plugins.training import stages
from cp_plugins.training.devices import resolve_device, seeded
from cp_plugins.training.trainer import Callback, History

_SEED = Param("seed", 0, low=0, high=2**32 - 1)
_ENCODING = "encoding:"  # starts the names of an encoding's tensors in a saved model


class GraphAdapter(BaseEstimator):
    """Trains on a labelled graph and classifies the nodes of others.

    Graphs are PyG ``Data`` objects, or anything with ``x``, ``edge_index`` and, optionally,
    ``edge_weight``. The source also has ``y``: text, or numbers (negative for unlabelled).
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

    def fit(
        self,
        source: Any,
        target: Any = None,
        callbacks: Sequence[Callback] = (),
        *,
        progress: stages.Progress | None = None,
    ) -> Self:
        """Train. The target's labels are not read unless ``select`` is ``"oracle"``."""
        recipe, device, seed = self.recipe(), resolve_device(self.device), _SEED.parse(self.seed)
        data = stages.prepare(recipe, source, target, int(seed), device)
        with seeded(data.parts.seed, device):
            model = stages.build(data.parts, data.encoding)
            history, _ = stages.train(model, data, callbacks, progress)
        self._adopt(model, data.parts, data.classes, history, {})
        self.encoding_ = data.encoding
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state and self.encoding_ is None:  # 0.1.0 scaled within the method
            spec = make_registry().get("encoding", vars(self.model_).pop("scaling"))
            self.encoding_ = spec.build(self.n_features_in_)

    def model_input(self, graph: Any) -> Graph:
        """The graph as ``model_`` takes it: on the device, and encoded."""
        check_is_fitted(self, "model_")
        graph = Graph.of(graph).to(resolve_device(self.device))
        stages.check_width(graph, self.n_features_in_, "the graph", "the model was trained on")
        return self.encoding_.encoded(graph)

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

    def score(self, graph: Any, domain: Domain = "target") -> float:
        """Accuracy, from 0 to 1, on the nodes that have a label in ``y``."""
        predicted = self.predict_proba(graph, domain).argmax(1)
        own, labels = inputs.named_labels(graph, len(predicted), "the graph")
        if not len(own):
            raise InputError("the graph has no labels (y) to score")
        return float((predicted == translate(labels, own, self.classes_))[labels >= 0].mean())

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
        encoded = self.encoding_.state_dict(prefix=_ENCODING)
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
        parts = stages.parts_of(
            self.recipe(), header["features"], classes, header["adapted"], self.seed
        )
        with seeded(self.seed, torch.device("cpu")):
            self.encoding_ = stages.build_encoding(parts)
            model = stages.build(parts, self.encoding_)
        try:
            keys = [key for key in state if key.startswith(_ENCODING)]
            self.encoding_.load_state_dict({k.removeprefix(_ENCODING): state.pop(k) for k in keys})
            model.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"{path} does not match the installed plugins: {error}") from None
        self._adopt(model, parts, classes, History(**header["history"]), header["metadata"])
        return self
