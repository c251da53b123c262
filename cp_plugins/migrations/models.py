"""A model: its ``header``, and its tensors by name as ``state``."""

import re
from typing import Any

from cp_plugins.migrations import configs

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


def to_4(model: Model) -> Model:
    """The config is whole, and the options say by which rules the tables were read."""
    header = model["header"]
    metadata = header["metadata"]
    if "schema" in metadata:
        options = {"revised": False} | metadata.get("read_options", {})
        metadata = metadata | {"read_options": options}
    changed = {"config": configs.spelt_out(header["config"]), "metadata": metadata}
    return model | {"header": header | changed}
