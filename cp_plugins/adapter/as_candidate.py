"""Any registered method as a candidate of ``auto``."""

import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cp_plugins.adapter import saving
from cp_plugins.adapter.graph_adapter import GraphAdapter
from cp_plugins.candidates.base import ABSENT, Candidate
from cp_plugins.errors import AdaptationWarning
from cp_plugins.graph import LabelledGraph
from cp_plugins.graph.domain import Domain
from cp_plugins.graph.items import behind
from cp_plugins.graph.labels import UNLABELLED, renumber
from cp_plugins.graph.split import Split
from cp_plugins.registry.files import homes_of, revived


@dataclass(frozen=True)
class SavedMethod:
    header: str
    tensors: bytes


class MethodCandidate(Candidate):
    """It trains with the method's own defaults, on the device that the graphs are on."""

    state: SavedMethod
    several_labels = True

    def __init__(
        self,
        method: str,
        head: str,
        plugins: Sequence[object],
        seed: int,
        params: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.choices: dict[str, Any] = {"method": method, "head": head, "seed": seed}
        self.homes = homes_of(plugins)
        recipe = GraphAdapter(**self.choices, plugins=plugins).recipe()
        self.adapts = bool(recipe.alignments) or recipe.method.source_free
        self.numeric = recipe.head.numeric
        self.takes_known = not recipe.method.no_known
        # A method's defaults may override its parameters' own, so only changed values are passed.
        usual = {param.name: param.default for param in recipe.method.params} | {"epochs": 0}
        self.choices["params"] = {k: v for k, v in params.items() if v != usual[k]}
        self._estimator: GraphAdapter | None = None

    def fit(self, domains: Sequence[Domain], classes: int) -> None:
        source, *others = domains
        target: Any = behind(others[0].graph) if others else None
        if not source.in_play.all():
            target = Split(others[0].in_play, source.times, source.groups)
        known = None
        if others and self.takes_known and len(rows := others[0].training_rows):
            known = dict(zip(rows.tolist(), others[0].labels[rows].tolist(), strict=True))
        device = str(source.graph.device)
        estimator = GraphAdapter(**self.choices, device=device, plugins=revived(self.homes))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AdaptationWarning)  # its weight will say as much
            estimator.fit(LabelledGraph(behind(source.graph), source.codes), target, known=known)
        estimator.forget_source()
        header, tensors = saving.dump(estimator)
        header["all_classes"] = classes
        torch.save({key: value.cpu() for key, value in tensors.items()}, file := io.BytesIO())
        self.state = SavedMethod(json.dumps(header), file.getvalue())
        self._estimator = estimator

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        before = vars(self).get("state")
        super().restore(arrays)
        if vars(self).get("state") != before:
            self._estimator = None

    def score(self, domain: Domain) -> np.ndarray:
        header = json.loads(self.state.header)
        if self._estimator is None:
            tensors = torch.load(io.BytesIO(self.state.tensors), "cpu", weights_only=True)
            self._estimator = saving.restore(
                GraphAdapter, header, tensors, plugins=revived(self.homes)
            )
        self._estimator.device = str(domain.graph.device)
        graph = self._estimator.items(behind(domain.graph))
        classes, labels = self._estimator.classes_, domain.codes
        if self._estimator.one_graph_:  # it sees the domain's labels, and not those it remembers
            graph = graph.seeing(
                labels if self.numeric else renumber(labels, classes).clip(UNLABELLED)
            )
        own = self._estimator.decision_function(graph, domain.role)
        if self.numeric:
            return own
        logits = np.full((len(own), header["all_classes"]), ABSENT) + own.min(1, keepdims=True)
        logits[:, classes] = own
        return logits
