"""The choices and the fitted state: predicting, saving and loading."""

import copy
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from cp_plugins import storage
from cp_plugins.adapter import saving
from cp_plugins.adapter.state import FittedState, blank_reference
from cp_plugins.analysis.reference import Reference, Trained
from cp_plugins.analysis.trained import TrainedRows
from cp_plugins.ensemble.decision import tilted
from cp_plugins.ensemble.stated import stated_shares
from cp_plugins.errors import (
    ConfigError,
    DivergedError,
    InputError,
    InputWarning,
)
from cp_plugins.graph import Graph
from cp_plugins.graph.items import behind
from cp_plugins.graph.kinds import flattened, has_kinds
from cp_plugins.graph.labels import labelled
from cp_plugins.graph.large import is_large
from cp_plugins.heads.base import Head
from cp_plugins.heads.labels.numbers import Numbers
from cp_plugins.methods.base import Role
from cp_plugins.nn.frozen import thawed
from cp_plugins.nn.latest import Latest
from cp_plugins.registry import make_registry
from cp_plugins.registry.builtin import DEFAULT_HEAD, DEFAULT_RULE
from cp_plugins.registry.config import AUTO, Config, Recipe
from cp_plugins.registry.files import homes_of, revived
from cp_plugins.training.devices import resolve_device, seeded, within_memory
from cp_plugins.training.problem import check_width


class Predictor(BaseEstimator):
    _reference: Reference | None
    parents_: list[Any]
    """The estimators that a source-free method started from."""
    metadata_: dict[str, Any]
    """JSON data that is saved with the model, such as the names of features and classes."""
    answers_: Any
    """The labels that it knows, by id."""
    _source: Trained | None
    one_graph_ = False
    """Whether its source and its target were rows of one graph."""
    node_type_: str | None = None
    """In a ``HeteroData`` with several types of node, the one that it labels."""
    validated_: tuple[np.ndarray, np.ndarray] | None = None
    """The held-out rows and their logits. They are not saved."""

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

    def recipe(self, one_graph: bool | None = None) -> Recipe:
        """Check the choices and fill in the defaults."""
        choices = {key: getattr(self, key) for key in Config.__dataclass_fields__}
        config = Config(**{**choices, "params": self.params or {}})
        if one_graph is not None or not hasattr(self, "_parts"):
            return Recipe(config, make_registry(self.plugins), one_graph)
        registry = self._parts.recipe.registry  # the fit's, since finding plugins is slow
        return Recipe(config, registry, self.one_graph_ or None)

    def _check_fitted(self) -> None:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    @property
    def n_known_(self) -> int:
        """The number of target labels that were handed over, or that the source had too."""
        return self.answers_.count

    def _stated(self) -> np.ndarray | None:
        return stated_shares(self.recipe().shares, list(map(str, self.classes_)))

    def reference(self) -> Reference | None:
        """What is remembered of the source; None in a model of format version 1.

        It is fitted on first use, so that a fit that is never assessed or saved does not pay.
        """
        self._check_fitted()
        if self._source is not None:
            reference = blank_reference(self._parts, self.model_)
            reference.fit(self._source, lambda graph, role: self._logits(graph, role).numpy())
            self._reference, self._source = reference, None
        return self._reference

    def forget_source(self) -> None:
        """Let go of the training graphs without summarising them. Nothing can then be assessed."""
        self._source = None

    def _needs_reference(self, purpose: str) -> Reference:
        if (reference := self.reference()) is None:
            raise InputError(f"this model was saved without what {purpose} need: train it again")
        return reference

    def _adopt(self, state: FittedState) -> None:
        parts = self._parts = state.parts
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
        self.one_graph_ = parts.one_graph
        self.seed_ = parts.seed
        self.target_ = state.target
        self.answers_ = state.answers
        self.trained_: TrainedRows = state.trained
        self.metadata_ = state.metadata
        self._reference = state.reference
        self._source = None
        self._latest = Latest()
        self._follow_close_calls()

    def _follow_close_calls(self) -> None:
        """Stated shares settle them instead."""
        self.head_ = copy.copy(self.head_)
        self.head_.close_calls = self.model_.close_calls() if self._stated() is None else None

    def __copy__(self) -> Self:
        """A twin that shares the fitted parts, the summary of the source among them."""
        if hasattr(self, "model_"):
            self.reference()
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The choices, and what ``save`` would write. So a pickle names no inner class."""
        state = {k: v for k, v in vars(self).items() if "_" not in (k[0], k[-1])}
        state["plugins"] = self.plugins and homes_of(self.plugins)
        if not hasattr(self, "model_"):
            return {"choices": state}
        header, tensors = saving.dump(self)
        arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
        return {"choices": state, "header": json.dumps(header), "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "choices" not in state:
            raise InputError(
                "this pickle is from cpgda 0.2 or earlier. In a clone of cpgda, turn it into a "
                "model file with: python -m cp_plugins.migrations.pickles FILE"
            )
        choices = state["choices"]
        plugins = choices["plugins"] and revived(choices["plugins"])
        if "header" in state:
            tensors = {name: torch.tensor(a, device="cpu") for name, a in state["arrays"].items()}
            header = json.loads(state["header"])
            self.__dict__.update(vars(saving.restore(type(self), header, tensors, plugins=plugins)))
        self.__dict__.update(choices, plugins=plugins)

    def _flat(self, data: Any) -> Any:
        return flattened(data, self.node_type_) if self.node_type_ and has_kinds(data) else data

    def _asked(self, data: Any) -> slice:
        """The rows that an answer about this graph has."""
        return slice(data[self.node_type_].num_nodes if has_kinds(data) else None)

    def items(self, graph: Any) -> Graph:
        """The graph whose rows are classified. For edges and links, see its ``base.pairs``."""
        self._check_fitted()
        if isinstance(graph, Graph) and not graph.rows_are_nodes:
            return graph
        graph = self.head_.graph(self._flat(graph), "graph")
        check_width(graph, self.n_features_in_, "the graph", "the model was trained on")
        if self.target_.fitted:
            graph = graph.with_direction(self.target_.state.directed)
        return self.head_.items(graph)

    def model_input(self, graph: Any, domain: Role = "target") -> Graph:
        """The graph as ``model_`` takes it: on the device, and encoded.

        A source is encoded by its own statistics, as in training, and not by the target's.
        """
        graph = self._with_visible(self.items(graph)).to(resolve_device(self.device))
        encoding = thawed(self.encoding_) if domain == "source" else self.encoding_
        encoded = encoding.encoded(graph)
        return encoded if graph.visible is None else encoded.seeing(graph.visible)

    def _with_visible(self, graph: Graph) -> Graph:
        """With the labels that it knows, for a method that answers by them."""
        if not (self.one_graph_ and self.model_.reads_labels) or graph.visible is not None:
            return graph
        return graph.seeing(self.answers_.of(graph))

    @within_memory()
    @torch.no_grad()
    def _apply(self, graph: Any, domain: Role, embed: bool = False) -> torch.Tensor:
        if domain not in ("source", "target"):
            raise ConfigError(f"domain must be 'source' or 'target', not {domain!r}")
        graph = self.model_input(graph, domain)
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
            logits = self._latest(
                self._with_visible(graph), lambda: self._apply(graph, domain)
            ).clone()
        else:
            logits = self._apply(graph, domain)
        if (offsets := behind(graph).offsets) is not None:
            logits = logits + torch.from_numpy(offsets).to(logits.dtype)
        tilts = self.target_.state.tilts if self.target_.fitted and domain == "target" else None
        if tilts is None:
            return logits
        return torch.from_numpy(tilted(logits.double().log_softmax(1).numpy(), tilts)).to(
            logits.dtype
        )

    def decision_function(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """As ``predict``, but logits for each of ``classes_``; for numbers, one column."""
        items = self.items(graph)
        logits = self.head_.outputs(self._logits(items, domain).numpy())
        return (self.answers_(items, logits) if domain == "target" else logits)[self._asked(graph)]

    def predict_proba(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """As ``predict``, but a probability for each of ``classes_``."""
        logits = torch.from_numpy(self.decision_function(graph, domain))
        return self.head_.probabilities(logits).numpy()

    def predict(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """A label for each row or, for several labels, a 0 or 1 for each of ``classes_``.

        Args:
            graph: Any graph with the features of training.
            domain: ``source`` answers as the method does on its source, which differs in A2GNN.
        """
        p = self.predict_proba(graph, domain)
        return self.head_.named(self.head_.decode(p), self.classes_)

    def score(self, graph: Any, domain: Role = "target") -> float:
        """The accuracy of ``predict``, from 0 to 1, on the labels in ``y`` that were not known.

        With several labels it is the mean of the nodes' F1, and for numbers it is R².
        """
        self._check_fitted()
        graph, own, labels = self.head_.parse(self._flat(graph), "the graph")
        items = self.items(graph)
        if not labelled(labels).any():
            raise InputError("the graph has no labels (y) to score")
        if (scored := labelled(labels) & ~labelled(self.answers_.of(items))).any():
            logits = torch.from_numpy(self.decision_function(items, domain))
        else:
            message = (
                "all of these labels were trained on, so the score says only how well they fit"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
            scored = labelled(labels)
            logits = torch.from_numpy(self.head_.outputs(self._logits(items, domain).numpy()))
        if isinstance(self.head_, Numbers):
            return self.head_.metrics(labels[scored], logits.numpy()[scored])["r2"]
        truth = torch.from_numpy(self.head_.translate(labels, own, self.classes_))
        return float(
            self.head_.correct(torch.from_numpy(self.head_.decided(logits.numpy())), truth)
            .double()
            .numpy()[scored]
            .mean()
        )

    def embed(self, graph: Any, domain: Role = "target") -> np.ndarray:
        """As ``predict``, but the network's embedding of each row."""
        return self._apply(graph, domain, embed=True).numpy()[self._asked(graph)].copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write settings and weights to ``path``. The file holds no graph and no code."""
        storage.write_model(path, *saving.dump(self))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str = AUTO,
        plugins: Sequence[object] | None = None,
    ) -> Self:
        """Read a saved model.

        Args:
            path: The file that ``save`` wrote.
            device: ``auto``, ``cpu`` or ``cuda[:N]``.
            plugins: Those that it uses, unless they are installed.
        """
        try:
            with storage.whole(path):
                self = saving.restore(
                    cls, *storage.read_model(path), device=device, plugins=plugins
                )
        except RuntimeError as error:
            raise InputError(f"{path} does not match the installed plugins: {error}") from None
        with within_memory():
            self.model_.to(resolve_device(device))
        return self
