"""Fitting, predicting, saving and loading."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy.special import log_softmax
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cp_plugins import storage
from cp_plugins._released.formats import upgraded_estimator
from cp_plugins.adapter import parents, saving
from cp_plugins.adapter.state import FittedState, PendingReference, TargetState
from cp_plugins.analysis.held_out import skill
from cp_plugins.analysis.known import KnownLabels, Spreading
from cp_plugins.analysis.reference import Reference
from cp_plugins.analysis.trained import TrainedRows
from cp_plugins.ensemble.decision import tilted, tilts_to
from cp_plugins.ensemble.stated import stated_shares
from cp_plugins.errors import (
    AdaptationWarning,
    ConfigError,
    DivergedError,
    InputError,
    InputWarning,
)
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.items import behind, detached
from cp_plugins.graph.labels import labelled, single
from cp_plugins.graph.large import is_large
from cp_plugins.heads.base import Head
from cp_plugins.methods.base import Role
from cp_plugins.nn.frozen import thawed
from cp_plugins.nn.latest import Latest
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_ADAPTER, DEFAULT_HEAD, DEFAULT_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.files import Portable
from cp_plugins.registry.specs import Param
from cp_plugins.training import preparing, processes, stages
from cp_plugins.training.devices import resolve_device, seeded, within_memory
from cp_plugins.training.trainer import Callback

_SEED = Param("seed", 0, low=0, high=2**32 - 1)


class Estimator(BaseEstimator):
    _reference: Reference | None
    parents_: list[Any]
    """The estimators that a source-free method started from."""
    metadata_: dict[str, Any]
    """JSON data that is saved with the model, such as the names of features and classes."""
    answers_: Any
    """The labels that it knows, by id."""
    _source: PendingReference | None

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
        head: str = DEFAULT_HEAD,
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
        self.head = head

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
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train. The target's labels are not read unless ``select`` is ``"oracle"``.

        ``source`` may be a list. ``known`` maps target nodes to labels, which are trained on and
        then never scored. A batched fit saves its state to ``checkpoint``, and resumes from it.
        """
        recipe = self.recipe()
        device = resolve_device(self.device)
        seed = int(_SEED.parse(self.seed))
        if not recipe.method.source_free:
            data = preparing.prepare(recipe, source, target, seed, device, known)
            return self._train(
                data, [], callbacks, progress, Path(checkpoint) if checkpoint else None
            )
        if target is None:
            raise ConfigError(f"{self.method} needs a target graph")
        models = [self._base(recipe, one, progress) for one in Head().several(source)]
        models = parents.readapted(models, target)
        data = parents.prepare(recipe, models, target, seed, device, known)
        return self._train(data, models, callbacks, progress)

    def _base(self, recipe: Recipe, source: Any, progress: stages.Progress | None) -> Self:
        """The model that a source-free method starts from. It never sees the target."""
        method, _, backbone = recipe.values["base"].partition(":")
        epochs = recipe.values["base_epochs"]
        params = {key: recipe.values[key] for key in ("validation", "train_mask", "memory_gb")}
        base = type(self)(
            method, backbone or AUTO, params=params | ({"epochs": epochs} if epochs else {})
        )
        base.set_params(seed=self.seed, device=self.device, plugins=self.plugins)
        return base.fit(source, progress=progress)

    @within_memory()
    def adapt(
        self,
        target: Any,
        others: Sequence[Self] = (),
        *,
        known: Mapping[int, Any] | None = None,
        method: str = DEFAULT_ADAPTER,
        callbacks: Sequence[Callback] = (),
        progress: stages.Progress | None = None,
        **choices: Any,
    ) -> Self:
        """A new estimator, adapted to the target from this one and any ``others`` alone.

        ``choices`` are the constructor's, for the source-free ``method``.
        """
        models = [self, *others]
        for model in models:
            check_is_fitted(model, "model_")
        inherited: dict[str, Any] = {
            "seed": self.seed,
            "device": self.device,
            "plugins": self.plugins,
        }
        adapted: Any = type(self)(method, **inherited | choices)
        if "base" in adapted.recipe().declared:  # so that its config says what it came from
            adapted.set_params(params__base=self.config_.method)
        seed = int(_SEED.parse(adapted.seed))
        device = resolve_device(adapted.device)
        parents.check(adapted.recipe(), models)
        models = parents.readapted(models, target)
        data = parents.prepare(adapted.recipe(), models, target, seed, device, known)
        return adapted._train(data, models, callbacks, progress)

    def _train(
        self,
        data: preparing.TrainingData,
        models: list[Self],
        callbacks: Sequence[Callback],
        progress: stages.Progress | None,
        checkpoint: Path | None = None,
    ) -> Self:
        recipe = data.parts.recipe
        if ignored := recipe.ignored:
            under = "" if recipe.head.native else f" under the head {recipe.head.name}"
            message = f"{', '.join(ignored)}: no effect on {recipe.method.name}{under}"
            warnings.warn(message, InputWarning, stacklevel=4)
        with seeded(data.parts.seed, data.graphs[0].device):
            model = stages.build(data.parts, data.encoding)
            history, held_logits = stages.train(model, data, callbacks, progress, checkpoint)
        if checkpoint and history.sampling != "full" and processes.rank() == 0:
            checkpoint.unlink(missing_ok=True)
        self._adopt(FittedState(data.parts, data.classes, data.encoding, model, history, models))
        self.trained_.fit(data.remembered)
        if models and (names := parents.joined_classes(models)[2]):
            self.metadata_ = (models[0].metadata_ if not models[1:] else {}) | {"classes": names}
        self._freeze(data.given[-1])
        if not models:
            labels = single(data.trained_on.codes)
            self._keep_source(PendingReference(data.given, labels, data.held_out, held_logits))
        self._follow_stated_shares(data.given[-1])
        self._learn_known(data.given[-1], data.known, data.trained)
        for doubt in history.warnings:
            warnings.warn(doubt, AdaptationWarning, stacklevel=4)
        return self

    @property
    def n_known_(self) -> int:
        """The number of target labels that were handed over, or that the source had too."""
        return self.answers_.count

    @torch.no_grad()
    def _freeze(self, graph: Graph) -> None:
        """Keep whatever the encoding and the method estimate from a whole graph."""
        self.target_.state = TargetState(directed=behind(graph).flow is not None)
        self.encoding_.freeze(graph)
        encoded = self.model_input(graph)
        with seeded(self.seed_, encoded.device):
            self.model_.to(encoded.device).freeze(encoded)

    def _stated(self) -> np.ndarray | None:
        return stated_shares(self.recipe().shares, list(map(str, self.classes_)))

    @torch.no_grad()
    def _follow_stated_shares(self, graph: Graph) -> None:
        """For every method and head alike: settle close calls until the labels have those shares.

        On a graph that is unlike the target, its own estimated shares take their place.
        """
        if (stated := self._stated()) is None or (reference := self.reference()) is None:
            return
        logits = self._apply(graph, "target").numpy()
        tamed = reference.tamed.encoded(graph)
        shares = reference.judge(self.model_, self.model_input(graph), tamed, logits)[1]
        shares = stated if shares is None else np.where(np.isnan(stated), np.nan, shares)
        tilts = tilts_to(log_softmax(logits.astype(float), axis=1), shares)
        self.target_.state = replace(self.target_.state, tilts=tilts)

    @within_memory()
    def readapted(self, graph: Any) -> Self:
        """A copy that has estimated again, on this graph, all that ``fit`` took from the target.

        That is scales, depth, class shares and temperature. No weight is trained.
        """
        check_is_fitted(self, "model_")
        twin = copy.copy(self)
        twin.encoding_, twin.model_ = thawed(self.encoding_), thawed(self.model_)
        twin.target_ = thawed(self.target_)
        twin._latest = Latest()
        if self.parents_:
            twin.parents_ = parents.readapted(self.parents_, graph)
            views = parents.parents_of(
                twin.parents_, self.n_features_in_, self.history_.source_weights
            )
            twin.model_.parents = [view for view in views if view.weight]  # type: ignore[assignment]
        graph = twin.items(graph).to(resolve_device(self.device))
        twin._freeze(graph)
        twin._follow_stated_shares(graph)
        return twin

    def _keep_source(self, pending: PendingReference) -> None:
        """The caller may change their arrays, so they are copied, or else summarised at once."""
        if self.model_.estimates and is_large(pending.graphs[0].num_nodes):
            self._source = pending
            self.reference()
        else:
            self._source = replace(pending, graphs=list(map(detached, pending.graphs)))

    def reference(self) -> Reference | None:
        """What is remembered of the source; None in a model of format version 1.

        It is fitted on first use, so that a fit that is never assessed or saved does not pay.
        """
        check_is_fitted(self, "model_")
        if (pending := self._source) is None:
            return self._reference
        exclusive = self.recipe().head.exclusive
        reference = Reference(
            self.model_, self.n_features_in_, self.seed_, exclusive, self._stated()
        )
        source, target = pending.graphs[0], pending.graphs[-1]
        logits = self._apply(source, "source").numpy() if reference.ensemble else None
        reference.fit(pending.graphs, pending.labels, pending.held_out, pending.held_logits, logits)
        if exclusive:
            reference.match_confidence(self._logits(target, "target").softmax(1).numpy())
        self._reference, self._source = reference, None
        return reference

    def forget_source(self) -> None:
        """Let go of the training graphs without summarising them. Nothing can then be assessed."""
        self._source = None

    def _needs_reference(self, purpose: str) -> Reference:
        if (reference := self.reference()) is None:
            raise InputError(f"this model was saved without what {purpose} need: train it again")
        return reference

    def _learn_known(
        self, graph: Graph, known: np.ndarray | None, trained: np.ndarray | None = None
    ) -> None:
        """``known`` labels correct the rows like them too. ``trained`` ones are learnt already."""
        labels = known
        if trained is not None:
            labels = trained if known is None else np.where(known >= 0, known, trained)
        if labels is None:
            return
        earlier = self.answers_ if isinstance(self.answers_, KnownLabels) else None
        self.answers_ = KnownLabels(None if known is None else self._spreading(graph, known))
        self.answers_.fit(graph, labels, earlier)

    def _spreading(self, graph: Graph, known: np.ndarray) -> Spreading:
        logits = self._logits(graph, "target")
        spreading = Spreading(graph.num_features)
        if (reference := self.reference()) is None:  # then the graph itself must stand in
            spreading.tamed.fit([graph])
            homophily = adjusted_homophily(graph, logits.argmax(1))
            new_classes = np.zeros(0, int)
        else:
            spreading.tamed.state = reference.tamed.state
            homophily = reference.state.homophily
            new_classes = np.flatnonzero(reference.state.shares == 0)
        scores = (self.parents_ or [self])[0].history_.held_out
        spreading.fit(graph, known, logits.numpy(), homophily, skill(scores), new_classes)
        return spreading

    def _adopt(self, state: FittedState) -> None:
        parts = state.parts
        self.model_ = state.model.eval()
        self.encoding_ = state.encoding
        self.head_ = parts.head or Head()
        self.classes_ = state.classes
        self.history_ = state.history
        self.config_ = parts.recipe.config
        self.candidates_ = parts.recipe.pooling.names
        self.oracle_ = parts.recipe.oracle or any(parent.oracle_ for parent in state.parents)
        self.parents_ = state.parents
        self.n_features_in_ = parts.features
        self.adapted_ = parts.adapts
        self.seed_ = parts.seed
        self.target_ = state.target
        self.answers_ = state.answers
        self.trained_: TrainedRows = state.trained
        self.metadata_ = state.metadata
        self._reference = state.reference
        self._source = None
        self._latest = Latest()

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "model_"):
            self.reference()  # which lets go of the graphs
        state = super().__getstate__()
        return state | {"plugins": Portable(self.plugins)} if self.plugins else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("plugins"), Portable):
            state = state | {"plugins": state["plugins"].plugins}
        super().__setstate__(upgraded_estimator(state))

    def items(self, graph: Any) -> Graph:
        """The graph whose rows are classified. For edges and links, see its ``base.pairs``."""
        check_is_fitted(self, "model_")
        if isinstance(graph, Graph) and not graph.rows_are_nodes:
            return graph
        graph = self.head_.graph(graph, "graph")
        preparing.check_width(graph, self.n_features_in_, "the graph", "the model was trained on")
        if self.target_.fitted:
            graph = graph.with_direction(self.target_.state.directed)
        return self.head_.items(graph)

    def model_input(self, graph: Any) -> Graph:
        """The graph as ``model_`` takes it: on the device, and encoded."""
        graph = self.items(graph).to(resolve_device(self.device))
        return self.encoding_.encoded(graph)

    @within_memory()
    @torch.no_grad()
    def _apply(self, graph: Any, domain: Role, embed: bool = False) -> torch.Tensor:
        if domain not in ("source", "target"):
            raise ConfigError(f"domain must be 'source' or 'target', not {domain!r}")
        if domain == "source":  # which training scaled by its own words, and not by the target's
            graph = thawed(self.encoding_).encoded(
                self.items(graph).to(resolve_device(self.device))
            )
        else:
            graph = self.model_input(graph)
        model = self.model_.to(graph.device).eval()
        with seeded(self.seed_, graph.device):
            output = model(graph, domain).embedding if embed else model.logits(graph, domain)
        if not output.isfinite().all():
            raise DivergedError(
                "the model's output on this graph is not finite. Its features may be far larger "
                "than the source's: compare the two with cpgda data"
            )
        return output.cpu()

    def _logits(self, graph: Graph, domain: Role) -> torch.Tensor:
        """Before known labels."""
        if domain == "target" and is_large(graph.num_nodes):  # a run asks several times
            logits = self._latest(graph, lambda: self._apply(graph, domain)).clone()
        else:
            logits = self._apply(graph, domain)
        tilts = self.target_.state.tilts if self.target_.fitted and domain == "target" else None
        if tilts is None:
            return logits
        return torch.from_numpy(tilted(logits.double().log_softmax(1).numpy(), tilts)).to(
            logits.dtype
        )

    def decision_function(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """Logits, a column for each of ``classes_``.

        ``domain`` matters to methods that treat the two graphs differently, such as A2GNN.
        """
        graph = self.items(graph)
        logits = self._logits(graph, domain).numpy()
        return self.answers_(graph, logits) if domain == "target" else logits

    def predict_proba(self, graph: Any, domain: Role = "target") -> np.ndarray:
        logits = torch.from_numpy(self.decision_function(graph, domain))
        return self.head_.probabilities(logits).numpy()

    def predict(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """A label for each row or, for several labels, a 0 or 1 for each of ``classes_``."""
        p = self.predict_proba(graph, domain)
        chosen = self.head_.decode(p)
        return chosen if chosen.ndim > 1 else self.classes_[chosen]

    def score(self, graph: Any, domain: Role = "target") -> float:
        """Accuracy, from 0 to 1, on the rows that have a label and were not known.

        With several labels it is the mean of the nodes' F1.
        """
        check_is_fitted(self, "model_")
        graph, own, labels = self.head_.parse(graph, "the graph")
        items = self.items(graph)
        if not labelled(labels).any():
            raise InputError("the graph has no labels (y) to score")
        if (scored := labelled(labels) & (self.answers_.of(items) < 0)).any():
            logits = torch.from_numpy(self.decision_function(items, domain))
        else:
            message = (
                "all of these labels were trained on, so the score says only how well they fit"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
            scored, logits = labelled(labels), self._logits(items, domain)
        truth = torch.from_numpy(self.head_.translate(labels, own, self.classes_))
        return float(self.head_.correct(logits, truth).double().numpy()[scored].mean())

    def embed(self, graph: Any, domain: Role = "target") -> np.ndarray:
        return self._apply(graph, domain, embed=True).numpy().copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write settings and weights. The file holds no graph and no code."""
        storage.write_model(path, *saving.dump(self))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str = AUTO,
        plugins: Sequence[object] | None = None,
    ) -> Self:
        """Read a saved model. Plugins that it uses must be installed or given again."""
        try:
            self = saving.restore(cls, *storage.read_model(path), device=device, plugins=plugins)
        except RuntimeError as error:
            raise InputError(f"{path} does not match the installed plugins: {error}") from None
        with within_memory():
            self.model_.to(resolve_device(device))
        return self
