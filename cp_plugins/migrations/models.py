"""A model: its ``header``, and its tensors by name as ``state``."""

import re
from typing import Any

import torch

from cp_plugins.migrations import configs
from cp_plugins.migrations.labels import as_values

Model = dict[str, Any]

_CANDIDATES = {
    "no edges": "no-edges",
    "Weisfeiler-Lehman": "wl-counts",
    "Weisfeiler-Lehman, deeper": "wl-deep",
    "Weisfeiler-Lehman, present": "wl-present",
    "Weisfeiler-Lehman, trees": "wl-trees",
}
# By the start of a tensor's name. The first that matches counts.
_IN_ENSEMBLE = {
    "jury.panel.": "ensemble.candidates.",
    "jury.pool.": "ensemble.stack.",
    "jury.": "ensemble.accuracy.",
    "told.": "ensemble.",
    "panel.": "ensemble.candidates.models.",
    "pool.": "ensemble.stack.",
}
_KEPT = "_extra_state"
_IN_BLEND = {
    "ensemble.candidates.models.": "ensemble.models.",
    "ensemble.candidates.prior": "ensemble.prior",
    "ensemble.candidates.": "ensemble.shares.",
    "ensemble.stack.sharpness": "ensemble.blend.scales",
    "ensemble.stack.": "ensemble.blend.",
}
_OF_ENSEMBLE = {
    **dict.fromkeys(("shares", "target", "novel", "estimated"), "shares.target"),
    **dict.fromkeys(("weights", "scales", "bias", "smoothing", "last_bias", "residuals"), "blend"),
}
_CANDIDATE = re.compile(r"ensemble\.candidates\.models\.([^.]+)\.")


def to_2(model: Model) -> Model:
    """It may have a head's state, a summary of its source, and parents. The first had none."""
    return model | {"header": {"head": {}, "reference": False, "parents": []} | model["header"]}


def name_in_ensemble(name: str) -> str | None:
    """What version 3 calls this tensor, if it belongs to an ensemble."""
    for old, new in _IN_ENSEMBLE.items():
        if name.startswith(old):
            parts = (new + name.removeprefix(old)).split(".")
            return ".".join(_CANDIDATES.get(part, part) for part in parts)
    return None


def to_3(model: Model) -> Model:
    """``auto`` has a network and one ensemble, and lists its candidates."""
    header = model["header"]
    state = {}
    for key, tensor in model["state"].items():
        owner, colon, name = key.rpartition(":")
        if owner == "reference":
            name = name_in_ensemble(name) or name
        elif not owner and header["config"]["method"] == "auto":
            name = name_in_ensemble(name) or f"network.{name}"
        state[owner + colon + name] = tensor
    candidates = dict.fromkeys(found[1] for key in state if (found := _CANDIDATE.match(key)))
    later = {"candidates": list(candidates), "one_graph": False, "node_type": None}
    return model | {"header": header | later, "state": state}


def _renamed_in_4(name: str, on_one_graph: bool) -> str:
    if on_one_graph and name.startswith("adaptation."):
        return f"ensemble.{name}"
    for old, new in _IN_BLEND.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    field = name.removeprefix("ensemble.").removesuffix(_KEPT)
    if name.startswith("ensemble.") and field in _OF_ENSEMBLE:
        return f"ensemble.{_OF_ENSEMBLE[field]}.{field}{_KEPT}"
    return name


def _as_blend(state: dict[str, Any], owner: str, on_one_graph: bool) -> None:
    """Each of the four earlier stacks is a weighted sum and a smoothing step."""

    def key(name: str) -> str:
        return f"{owner}ensemble.{name}{_KEPT}"

    if (weights := state.get(key("blend.weights"))) is None:
        return
    state.pop(key("blend.prior"), None)
    if (near := state.pop(key("blend.residuals"), None)) is not None:
        state[key("blend.smoothing")] = torch.stack([1 - near, near]).double()
    elif on_one_graph and key("blend.scales") in state:  # its weights included its scales
        state[key("blend.weights")] = weights / state[key("blend.scales")].clamp(min=1e-9)
    usual = {"scales": [1.0] * len(weights), "bias": [0.0], "last_bias": [0.0]}
    for name, value in (usual | {"smoothing": [1.0, 0.0], "trust": 0.0}).items():
        state.setdefault(
            key(f"blend.{name}"), torch.tensor(value, dtype=torch.float64, device="cpu")
        )

    if (offsets := state.get(key("adaptation.offsets"))) is None:
        return
    if offsets.ndim == 1:
        state[key("adaptation.offsets")] = torch.stack([0 * offsets, offsets])
        state[key("adaptation.shares")] = state[key("prior")]
        state[key("adaptation.sharpness")] = offsets.new_ones(())
    else:
        first = weights[1:].sum() * offsets[0] + offsets[1]
        state[key("adaptation.offsets")] = torch.stack([first, offsets[2]])


def _tensors_in_4(header: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    on_one_graph = header.get("one_graph", False) and header["config"]["method"] == "auto"
    state = {}
    for key, tensor in tensors.items():
        owner, colon, name = key.rpartition(":")
        if name.endswith(f"uses_labels{_KEPT}") and name.startswith("ensemble.models."):
            if key.replace("uses_labels", "base") not in tensors:  # then it is no tree's
                state[key] = tensor
            elif tensor:
                state[key.replace("uses_labels", "prior")] = tensor.new_ones(1, dtype=torch.float64)
            continue
        if key == f"answers:labels{_KEPT}" and "centre" in header["head"]:
            tensor = torch.from_numpy(as_values(tensor.cpu().numpy()))
        if owner in ("", "reference"):
            name = _renamed_in_4(name, on_one_graph)
        state[owner + colon + name] = tensor
    for owner in ("", "reference:"):
        _as_blend(state, owner, on_one_graph)
    return state


def to_4(model: Model) -> Model:
    """The config is whole, every ensemble is one blend, and numbers are held as they are.

    The options say by which rules the tables were read.
    """
    header = model["header"]
    metadata = header["metadata"]
    if "schema" in metadata:
        options = {"revised": False} | metadata.get("read_options", {})
        metadata = metadata | {"read_options": options}
    changed = {"config": configs.spelt_out(header["config"]), "metadata": metadata}
    return model | {"header": header | changed, "state": _tensors_in_4(header, model["state"])}
