"""The three classes that ``auto`` was."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from cp_plugins._released.ensemble import renamed
from cp_plugins.ensemble.ensemble import Ensemble, SharePolicy
from cp_plugins.ensemble.stated import SOURCE
from cp_plugins.graph import Graph
from cp_plugins.graph.domain import Domain, Role
from cp_plugins.methods import auto
from cp_plugins.methods.base import Method, Parts
from cp_plugins.methods.headed import Headed
from cp_plugins.methods.plus import Plus
from cp_plugins.registry import pooling


class _Upgrading(auto.Auto):
    """A pickle of the release has the network's attributes, beside the ensemble's parts."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        modules = state["_modules"]
        if "ensemble" in modules:
            super().__setstate__(state)
            return
        native = "read_out" not in modules
        if "jury" in modules:
            policy = SharePolicy(state["mode"], state["stated"], only_if_stated=not native)
            ensemble = modules.pop("jury").upgraded(policy)
            ensemble.restore(modules.pop("told").kept)
        else:
            ensemble = Ensemble(renamed(modules.pop("panel")), exclusive=False)
            ensemble.stack.restore(modules.pop("pool").kept)
        network = nn.Module.__new__(Plus if native else Headed)
        network.__setstate__(state)
        nn.Module.__init__(self)
        self.network = network
        self.ensemble = ensemble
        self.native = native
        self.titles = {name: name for name in (pooling.NETWORK, *ensemble.candidates.models)}
        self.estimates = ensemble.exclusive
        self._forget()

    def posterior(self, graph: Graph, domain: Role = "target") -> np.ndarray:
        if domain == "target":
            return self._shifted(graph)[0]
        network = self._network_logits(graph, domain)
        return self.ensemble.pooled(network, Domain.of(graph.plainest, role=domain))


class Auto(_Upgrading):
    def __init__(self, parts: Parts, **network: Any) -> None:
        super().__init__(parts, network.pop("shares", SOURCE), **network)


class AutoItems(_Upgrading):
    def __init__(self, parts: Parts, shares: str, **network: Any) -> None:
        super().__init__(parts, shares, **network)

    def move(self, graph: Graph) -> float:
        return self.ensemble.shift_strength(Domain.of(graph.plainest))


class AutoLabels(_Upgrading):
    def __init__(self, parts: Parts, build: Callable[[Parts], Method], gate: float) -> None:
        super().__init__(parts, SOURCE, rectified=0.0, balance=0.0, gate=gate)
        self.network = Headed(parts, build)


def method(parts: Parts, shares: str, **network: Any) -> Method:
    return auto.Auto(parts, shares, **network)
