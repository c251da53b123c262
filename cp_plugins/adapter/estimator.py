"""Fitting: training, and then freezing all that was taken from the target."""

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

from cp_plugins.adapter import parents
from cp_plugins.adapter.predictor import Predictor
from cp_plugins.adapter.state import FittedState, TargetState
from cp_plugins.analysis.held_out import skill
from cp_plugins.analysis.known import KnownLabels, Spreading
from cp_plugins.analysis.numbers import KnownNumbers
from cp_plugins.analysis.reference import Trained
from cp_plugins.ensemble.decision import tilts_to
from cp_plugins.errors import (
    AdaptationWarning,
    ConfigError,
    InputWarning,
)
from cp_plugins.graph import Graph
from cp_plugins.graph.homophily import adjusted_homophily
from cp_plugins.graph.items import behind, detached
from cp_plugins.graph.kinds import has_kinds, labelled_kind
from cp_plugins.graph.labels import merged, single
from cp_plugins.graph.large import is_large
from cp_plugins.graph.split import Split
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.nn.frozen import thawed
from cp_plugins.nn.latest import Latest
from cp_plugins.registry.builtin import DEFAULT_ADAPTER
from cp_plugins.registry.config import AUTO, Recipe
from cp_plugins.registry.specs import Param
from cp_plugins.training import preparing, problem, processes, stages
from cp_plugins.training.devices import resolve_device, seeded, within_memory
from cp_plugins.training.trainer import Callback

_SEED = Param("seed", 0, low=0, high=2**32 - 1)


def _check_kinds(recipe: Recipe) -> None:
    if not recipe.head.kind.on_nodes or recipe.method.source_free:
        raise ConfigError("several node types need a head on nodes, and a method with a source")
    if recipe.method.pools and not recipe.one_graph and not recipe.head.numeric:
        raise ConfigError(
            f"with several node types, {recipe.method.name} needs one graph and a Split. For two "
            "graphs, use cp-plus, or give their tables to cp_benchmark.label"
        )


class Fitter(Predictor):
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

        Args:
            source: A labelled graph, or a list of them.
            target: The graph to adapt to; or a ``Split``, which takes it from the source's own
                rows.
            callbacks: Each is called with every ``Epoch``.
            known: Target labels by row, which are trained on and then never scored.
            progress: Takes a stage's name, the count done and the total.
            checkpoint: Where a batched fit saves its state, and resumes from.
        """
        recipe = self.recipe(one_graph=isinstance(target, Split))
        device = resolve_device(self.device)
        seed = int(_SEED.parse(self.seed))
        self.node_type_ = labelled_kind(source) if has_kinds(source) else None
        if self.node_type_ is not None:
            _check_kinds(recipe)
            source, target = self._flat(source), self._flat(target)
        if not recipe.method.source_free:
            data = preparing.prepare(recipe, source, target, seed, device, known)
            return self._train(
                data, [], callbacks, progress, Path(checkpoint) if checkpoint else None
            )
        if target is None:
            raise ConfigError(f"{self.method} needs a target graph")
        if isinstance(target, Split):
            source, target = problem.as_two(recipe, source, target)
        models = [self._base(recipe, one, progress) for one in Head().several(source)]
        models = parents.readapted(models, target)
        data = parents.prepare(recipe, models, target, seed, device, known)
        return self._train(data, models, callbacks, progress)

    def _base(self, recipe: Recipe, source: Any, progress: stages.Progress | None) -> Self:
        """The model that a source-free method starts from. It never sees the target."""
        method, _, backbone = recipe.values["base"].partition(":")
        epochs = recipe.values["base_epochs"]
        params = {key: recipe.values[key] for key in ("validation", "train_mask", "memory_gb")}
        params |= {"epochs": epochs} if epochs else {}
        base = type(self)(
            method,
            backbone or AUTO,
            params=params,
            seed=self.seed,
            device=self.device,
            plugins=self.plugins,
        )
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
        """A new estimator, adapted from this one without its source.

        Args:
            target: The graph to adapt to.
            others: More fitted estimators to start from.
            known: Target labels by row.
            method: A source-free one.
            callbacks: Each is called with every ``Epoch``.
            progress: Takes a stage's name, the count done and the total.
            choices: The constructor's, for that method.
        """
        models = [self, *others]
        for model in models:
            model._check_fitted()
        inherited: dict[str, Any] = {
            "seed": self.seed,
            "device": self.device,
            "plugins": self.plugins,
        }
        adapted: Any = type(self)(method, **inherited | choices)
        if "base" in adapted.recipe().declared:  # so that its config says what it came from
            adapted.params = {**(adapted.params or {}), "base": self.config_.method}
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
        target = data.given[-1]
        if self.one_graph_:  # its labels are evidence in all that follows
            self._learn_known(target, None, data.trained)
        self._freeze(target)
        if not models:
            labels = single(data.trained_on.codes)  # which leaves numbers as they are
            graphs = data.given[: 1 if self.one_graph_ else None]
            folds = replace(data.folds, folds=[replace(f, graph=None) for f in data.folds.folds])
            self.validated_ = data.held_out, held_logits
            self._keep_source(Trained(graphs, labels, folds, held_logits, self.one_graph_))
        self._follow_stated_shares(target)
        if not self.one_graph_:
            self._learn_known(target, data.known, data.trained)
        for doubt in history.warnings:
            warnings.warn(doubt, AdaptationWarning, stacklevel=4)
        return self

    @torch.no_grad()
    def _freeze(self, graph: Graph) -> None:
        """Keep whatever the encoding and the method estimate from a whole graph."""
        self.target_.state = TargetState(directed=behind(graph).flow is not None)
        self.encoding_.freeze(graph)
        encoded = self.model_input(graph)
        with seeded(self.seed_, encoded.device):
            self.model_.to(encoded.device).freeze(encoded)
        self._follow_close_calls()
        self.head_.freeze(graph)

    @torch.no_grad()
    def _follow_stated_shares(self, graph: Graph) -> None:
        """For every method and head alike: settle close calls until the labels have those shares.

        On a graph that is unlike the target, its own estimated shares take their place.
        """
        if (stated := self._stated()) is None or (reference := self.reference()) is None:
            return
        logits = self._apply(graph, "target").numpy()
        if self.one_graph_:
            logits, shares = logits[self.answers_.of(graph) < 0], None
        else:
            tamed = reference.tamed.encoded(graph)
            encoded = self.model_input(graph)
            shares = reference.estimate(self.model_, encoded, tamed, logits, logits)[1]
        if not len(logits):
            return
        shares = stated if shares is None else np.where(np.isnan(stated), np.nan, shares)
        tilts = tilts_to(log_softmax(logits.astype(float), axis=1), shares)
        self.target_.state = replace(self.target_.state, tilts=tilts)

    @within_memory()
    def readapted(self, graph: Any) -> Self:
        """A copy that has estimated again, on ``graph``, all that ``fit`` took from the target.

        That is scales, depth, class shares and temperature. No weight is trained.
        """
        self._check_fitted()
        twin = copy.copy(self)
        twin.encoding_, twin.model_ = thawed(self.encoding_), thawed(self.model_)
        twin.target_ = thawed(self.target_)
        twin._latest = Latest()
        twin.head_ = self.head_.thawed()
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

    def _keep_source(self, pending: Trained) -> None:
        """The caller may change their arrays, so they are copied, or else summarised at once."""
        if (self.model_.estimates or self.one_graph_) and is_large(pending.graphs[0].num_nodes):
            self._source = pending
            self.reference()
        else:
            self._source = replace(pending, graphs=list(map(detached, pending.graphs)))

    def _learn_known(
        self, graph: Graph, known: np.ndarray | None, trained: np.ndarray | None = None
    ) -> None:
        """``known`` labels correct the rows like them too. ``trained`` ones are learnt already."""
        labels = known
        if trained is not None:
            labels = trained if known is None else merged(known, trained)
        if labels is None:
            return
        earlier = self.answers_ if isinstance(self.answers_, KnownLabels) else None
        if isinstance(self.head_, Numbers):
            self.answers_ = numbers = KnownNumbers(self.head_)
            numbers.fit(graph, labels, earlier)
            if known is not None and not self.one_graph_:
                values = self.head_.outputs(self._logits(graph, "target").numpy())[:, 0]
                numbers.residuals.fit(numbers.residuals_of(graph, values))
            return
        if known is None or self.one_graph_:
            self.answers_ = KnownLabels()
        else:
            self.answers_ = KnownLabels(self._spreading(graph, known))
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
