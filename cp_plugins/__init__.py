"""Graph domain adaptation with unfolded GNNs, cascaded propagation and pluggable losses.

Names load on first use, so that declaring a plugin does not import torch.
"""

import os
import sys
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# In a conda environment, a pip wheel imported before torch would load the system's C++ runtime,
# which can be too old for conda's torch. Whichever is loaded first serves both.
_RUNTIME = os.path.join(sys.prefix, "lib", "libstdc++.so.6")
if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) and os.path.exists(_RUNTIME):
    import_module("ctypes").CDLL(_RUNTIME)

_EXPORTS = {
    "adapter": ["GraphAdapter"],
    "alignments.base": ["Alignment", "Context"],
    "backbones.base": ["Backbone"],
    "config": ["Config"],
    "encoding": ["Encoding"],
    "errors": [
        "AdaptationWarning",
        "ConfigError",
        "CpgdaError",
        "DivergedError",
        "InputError",
        "TooLargeError",
    ],
    "graph": ["Graph", "LabelledGraph"],
    "hooks": ["hookimpl"],
    "method": ["Method", "Output", "Parts", "Step"],
    "operators": ["Operator"],
    "registry": ["Registry", "make_registry"],
    "selection": ["Evidence"],
    "specs": [
        "AlignmentSpec",
        "BackboneSpec",
        "DatasetSpec",
        "EncodingSpec",
        "MethodSpec",
        "Param",
        "Range",
        "RuleSpec",
        "TransformSpec",
    ],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
