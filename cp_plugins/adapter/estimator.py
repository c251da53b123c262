"""Fitting, predicting, saving and loading."""

import copy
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
from cp_plugins.analysis.answers import Answers, likeness
from cp_plugins.analysis.held_out import skill
from cp_plugins.analysis.reference import Reference
from cp_plugins.errors import AdaptationWarning, ConfigError, DivergedError, InputError
from cp_plugins.graph import Graph, inputs
from cp_plugins.graph.labels import translate
from cp_plugins.methods.base import Domain, Method, Parts
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.files import Portable
from cp_plugins.registry.specs import Param
from cp_plugins.training import stages
from cp_plugins.training.devices import resolve_device, seeded, within_memory
from cp_plugins.training.trainer import Callback, History

_SEED = Param("seed", 0, low=0, high=2**32 - 1)


class Estimator(BaseEstimator):
    _reference: Reference | None
    _source: tuple[stages.Prepared, np.ndarray] | None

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

    def set_params(self, **params: Any) -> Self:
        """``params__NAME`` sets one entry of ``params``."""
        inner = [key for key in params if key.startswith("params__")]
        entries = {key.removeprefix("params__"): params.pop(key) for key in inner}
        super().set_params(**params)
        if entries:
            self.params = {**(self.params or {}), **entries}
        return self

    def __sklearn_clone__(self) -> Self:
        """Plugins are shared, since a module cannot be copied."""
        choices = self.get_params(deep=False)
        plugins = choices.pop("plugins")
        return type(self)(**copy.deepcopy(choices), plugins=copy.copy(plugins))

    @within_memory()
    def fit(
        self,
        source: Any,
        target: Any = None,
        callbacks: Sequence[Callback] = (),
        *,
        known: Mapping[int, Any] | None = None,
        progress: stages.Progress | None = None,
    ) -> Self:
        """Train. The target's labels are not read unless ``select`` is ``"oracle"``.

        ``known`` maps target nodes to labels, which are trained on and then never scored.
        """
        recipe, device, seed = self.recipe(), resolve_device(self.device), _SEED.parse(self.seed)
        data = stages.prepare(recipe, source, target, int(seed), device, known)
        with seeded(data.parts.seed, device):
            model = stages.build(data.parts, data.encoding)
            history, held_logits = stages.train(model, data, callbacks, progress)
        self._adopt(model, data.parts, data.classes, history, {})
        self.encoding_, self._source = data.encoding, (data, held_logits)
        if data.known is not None:
            self._answer(data.given[1], data.known)
        for doubt in history.warnings:
            warnings.warn(doubt, AdaptationWarning, stacklevel=3)
        return self

    @property
    def n_known_(self) -> int:
        """The number of target labels that were handed over."""
        return int(np.sum(self.answers_.kept.get("known", -1) >= 0))

    def reference(self) -> Reference | None:
        """What is remembered of the source; None in a model that release 0.1.0 saved.

        It is fitted on first use, so that a fit that is never assessed or saved does not pay.
        """
        check_is_fitted(self, "model_")
        if self._source is not None:
            data, held_logits = self._source
            reference = Reference(self.model_, self.n_features_in_, self.seed_)
            logits = self._apply(data.given[0], "source").numpy() if reference.jury else None
            reference.fit(data.given, data.labels, data.held_out, held_logits, logits)
            self._reference, self._source = reference, None
        return self._reference

    def _needs_reference(self, purpose: str) -> Reference:
        if (reference := self.reference()) is None:
            raise InputError(f"this model was saved without what {purpose} need: train it again")
        return reference

    def _answer(self, graph: Graph, known: np.ndarray) -> None:
        reference = self._needs_reference("known labels")
        points = likeness(reference.tamed.encoded(graph), float(reference.kept["homophily"]))
        self.answers_ = Answers()
        self.answers_.fit(
            graph,
            known,
            self._apply(graph, "target").numpy(),
            points,
            skill(self.history_.held_out),
        )

    def _adopt(
        self, model: Method, parts: Parts, classes: np.ndarray, history: History, metadata: dict
    ) -> None:
        self.model_, self.classes_, self.history_ = model.eval(), classes, history
        self.config_, self.oracle_ = parts.recipe.config, parts.recipe.oracle
        self.n_features_in_, self.adapted_, self.seed_ = parts.features, parts.adapts, parts.seed
        self.answers_, self._reference, self._source = Answers(), None, None
        self.metadata_ = metadata
        """JSON data that is saved with the model, such as the names of features and classes."""

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "model_"):
            self.reference()  # which lets go of the graphs
        state = super().__getstate__()
        return state | {"plugins": Portable(self.plugins)} if self.plugins else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("plugins"), Portable):
            state = state | {"plugins": state["plugins"].plugins}
        later = {"answers_": Answers(), "_reference": None, "_source": None}
        super().__setstate__(later | state if "model_" in state else state)
        if "model_" in state:
            self.history_ = History(**vars(self.history_))  # fills in later fields
        if "model_" in state and self.encoding_ is None:  # 0.1.0 scaled within the method
            spec = make_registry().get("encoding", vars(self.model_).pop("scaling"))
            self.encoding_ = spec.build(self.n_features_in_)

    def model_input(self, graph: Any) -> Graph:
        """The graph as ``model_`` takes it: on the device, and encoded."""
        check_is_fitted(self, "model_")
        graph = Graph.of(graph).to(resolve_device(self.device))
        stages.check_width(graph, self.n_features_in_, "the graph", "the model was trained on")
        return self.encoding_.encoded(graph)

    @within_memory()
    @torch.no_grad()
    def _apply(self, graph: Any, domain: Domain, embed: bool = False) -> torch.Tensor:
        graph = self.model_input(graph)
        if domain not in ("source", "target"):
            raise ConfigError(f"domain must be 'source' or 'target', not {domain!r}")
        model = self.model_.to(graph.device).eval()
        with seeded(self.seed_, graph.device):
            output = model(graph, domain).embedding if embed else model.logits(graph, domain)
        if not output.isfinite().all():
            raise DivergedError(
                "the model's output on this graph is not finite. Its features may be far larger "
                "than the source's: compare the two with cpgda data"
            )
        return output.cpu()

    def decision_function(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        """Logits, a column for each of ``classes_``.

        ``domain`` matters to methods that treat the two graphs differently, such as A2GNN.
        """
        graph = Graph.of(graph)
        logits = self._apply(graph, domain).numpy()
        return self.answers_(graph, logits)

    def predict_proba(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        return torch.from_numpy(self.decision_function(graph, domain)).softmax(1).numpy()

    def predict(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        best = self.predict_proba(graph, domain).argmax(1)
        return self.classes_[best]

    def score(self, graph: Any, domain: Domain = "target") -> float:
        """Accuracy, from 0 to 1, on the nodes that have a label in ``y`` and were not known."""
        predicted = self.predict_proba(graph, domain).argmax(1)
        own, labels = inputs.named_labels(graph, len(predicted), "the graph")
        labels = np.where(self.answers_.of(Graph.of(graph)) < 0, labels, -1)
        if (labels < 0).all():
            raise InputError("the graph has no labels (y) to score")
        return float((predicted == translate(labels, own, self.classes_))[labels >= 0].mean())

    def embed(self, graph: Any, domain: Domain = "target") -> np.ndarray:
        return self._apply(graph, domain, embed=True).numpy().copy()

    def _stored(self) -> dict[str, torch.nn.Module]:
        """The modules beside ``model_``, by what starts their tensors' names in a file."""
        modules = {"encoding:": self.encoding_, "answers:": self.answers_}
        return modules | ({"reference:": self._reference} if self._reference else {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write settings and weights. The file holds no graph and no code."""
        header = {
            "reference": self.reference() is not None,
            "known": self.n_known_,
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
        state = self.model_.state_dict()
        for prefix, module in self._stored().items():
            state |= module.state_dict(prefix=prefix)
        storage.write_model(path, header, state)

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
        self._adopt(model, parts, classes, History(**header["history"]), header["metadata"])
        if header.get("reference"):
            self._reference = Reference(model, parts.features, self.seed)
        try:
            for prefix, module in self._stored().items():
                keys = [key for key in state if key.startswith(prefix)]
                module.load_state_dict({key.removeprefix(prefix): state.pop(key) for key in keys})
            model.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"{path} does not match the installed plugins: {error}") from None
        with within_memory():
            model.to(resolve_device(device))
        return self
