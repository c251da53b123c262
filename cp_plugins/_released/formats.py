"""Brings saved models, checkpoints and pickles of earlier releases up to date."""

import pkgutil
from collections.abc import Mapping
from typing import Any

CANDIDATE_NAMES = {
    "no edges": "no-edges",
    "Weisfeiler-Lehman": "wl-counts",
    "Weisfeiler-Lehman, deeper": "wl-deep",
    "Weisfeiler-Lehman, present": "wl-present",
    "Weisfeiler-Lehman, trees": "wl-trees",
}
# Up to version 2 of the model, by the start of a tensor's name. The first that matches counts.
_IN_ENSEMBLE = {
    "jury.panel.": "ensemble.candidates.",
    "jury.pool.": "ensemble.stack.",
    "jury.": "ensemble.accuracy.",
    "told.": "ensemble.",
    "panel.": "ensemble.candidates.models.",
    "pool.": "ensemble.stack.",
}
_FREQUENCIES = {"frequencies": "cp_plugins.encodings.scalings:Frequencies"}
_DEPTH = {"depth": "cp_plugins.graph.mixing:Depth"}
_FROZEN_SINCE = {
    "cp_baselines.methods.a2gnn:A2GNN": _DEPTH,
    "cp_plugins.encodings.scalings:Tfidf": _FREQUENCIES,
    "cp_plugins.encodings.shared_basis:Shared": _FREQUENCIES,
    "cp_plugins.encodings.tamed:Basis": {"centre": "cp_plugins.encodings.tamed:Centre"},
    "cp_plugins.methods.free.correction:Correction": {
        "scale": "cp_plugins.methods.free.correction:Scale"
    },
    "cp_plugins.methods.plus:Plus": _DEPTH,
}


def released_candidates(head: Any) -> list[str]:
    """Those that ``auto`` pooled until version 3 of the model, which lists its own."""
    subtrees = ["wl-counts", "wl-deep", "wl-present", "wl-trees"] * (head.items == "graphs")
    return [*["no-edges"] * head.kind.on_nodes, "logistic", "trees", *subtrees]


def _within_owner(key: str, has_network: bool) -> str:
    for old, new in _IN_ENSEMBLE.items():
        if key.startswith(old):
            parts = (new + key.removeprefix(old)).split(".")
            return ".".join(CANDIDATE_NAMES.get(part, part) for part in parts)
    return f"network.{key}" if has_network else key


def upgraded_tensors(tensors: Mapping[str, Any], module: Any, version: int) -> dict[str, Any]:
    """Until version 3, ``auto`` was its own network, and its ensemble was in several parts."""
    tensors = dict(tensors)
    if version >= 3:
        return tensors
    for path, owner in module.named_modules():
        if "ensemble" in owner._modules:
            prefix = f"{path}." if path else ""
            own = [key for key in tensors if key.startswith(prefix)]
            has_network = "network" in owner._modules
            tensors |= {
                prefix + _within_owner(key.removeprefix(prefix), has_network): value
                for key, value in [(key, tensors.pop(key)) for key in own]
            }
    return tensors


def upgraded_checkpoint(saved: dict[str, Any], model: Any) -> dict[str, Any]:
    """Version 1 names its tensors as version 2 of the model does."""
    if saved["format_version"] > 1:
        return saved
    weights, *rest = saved["best"]
    best = upgraded_tensors(weights, model, 2), *rest
    tensors = upgraded_tensors(saved["model"], model, 2)
    # The candidates have just been fitted again, and may be others than they were.
    fresh = {key: value for key, value in model.state_dict().items() if key.startswith("ensemble.")}
    trained = {key: value for key, value in tensors.items() if not key.startswith("ensemble.")}
    return saved | {"model": trained | fresh, "best": best}


def _add_later_parts(root: Any) -> None:
    """They stay unfitted, so the model goes on adapting to each graph."""
    from cp_plugins.analysis.columns import ColumnChecks
    from cp_plugins.nn.frozen import Frozen

    for module in [] if root is None else list(root.modules()):
        for base in type(module).__mro__:
            name = f"{base.__module__}:{base.__name__}"
            for attribute, kind in _FROZEN_SINCE.get(name, {}).items():
                if attribute not in module._modules:
                    setattr(module, attribute, Frozen(pkgutil.resolve_name(kind)))
            if name == "cp_plugins.analysis.reference:Reference":
                module.columns = ColumnChecks()


def upgraded_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's attributes, with those that its release lacked."""
    from cp_plugins.adapter.state import TargetState
    from cp_plugins.analysis.known import KnownLabels
    from cp_plugins.analysis.trained import TrainedRows
    from cp_plugins.heads.base import Head
    from cp_plugins.nn.frozen import Frozen
    from cp_plugins.nn.latest import Latest
    from cp_plugins.registry import make_registry
    from cp_plugins.registry.builtin import DEFAULT_HEAD
    from cp_plugins.training.trainer import History

    state = {"head": DEFAULT_HEAD} | state
    if "model_" not in state:
        return state
    later: dict[str, Any] = {"answers_": KnownLabels(), "_reference": None, "_source": None}
    state = later | {"head_": Head(), "parents_": [], "_latest": Latest()} | state
    state["history_"] = History(**vars(state["history_"]))  # which fills in later fields
    if "candidates_" not in state:
        ensemble = getattr(state["model_"], "ensemble", None)
        state["candidates_"] = [] if ensemble is None else list(ensemble.candidates.models)
    if state["encoding_"] is None:  # the first release scaled within the method
        spec = make_registry().get("encoding", vars(state["model_"]).pop("scaling"))
        state["encoding_"] = spec.build(state["n_features_in_"])
    if "target_" not in state:
        state["target_"] = Frozen(TargetState)
        state["trained_"] = TrainedRows()
        for name in ("model_", "encoding_", "_reference"):
            _add_later_parts(state[name])
    return state
