"""Graph domain adaptation with unfolded GNNs, cascaded propagation and pluggable losses.

Names load on first use, so that declaring a plugin does not import torch.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# In a conda environment, a pip wheel imported before torch would load the system's C++ runtime,
# which can be too old for conda's torch. Whichever is loaded first serves both.
_RUNTIME = os.path.join(sys.prefix, "lib", "libstdc++.so.6")
if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) and os.path.exists(_RUNTIME):
    import_module("ctypes").CDLL(_RUNTIME)

if TYPE_CHECKING:
    from cp_plugins.adapter import GraphAdapter as GraphAdapter
    from cp_plugins.alignments.base import Alignment as Alignment
    from cp_plugins.alignments.base import Context as Context
    from cp_plugins.alignments.mmd import MMD as MMD
    from cp_plugins.backbones.appnp import APPNP as APPNP
    from cp_plugins.backbones.base import Backbone as Backbone
    from cp_plugins.backbones.base import FromPyG as FromPyG
    from cp_plugins.backbones.cascade import Cascade as Cascade
    from cp_plugins.backbones.elastic import Elastic as Elastic
    from cp_plugins.backbones.gprgnn import GPRGNN as GPRGNN
    from cp_plugins.candidates.base import Candidate as Candidate
    from cp_plugins.encodings.base import Encoding as Encoding
    from cp_plugins.errors import AdaptationWarning as AdaptationWarning
    from cp_plugins.errors import ConfigError as ConfigError
    from cp_plugins.errors import CpgdaError as CpgdaError
    from cp_plugins.errors import DivergedError as DivergedError
    from cp_plugins.errors import InputError as InputError
    from cp_plugins.errors import InputWarning as InputWarning
    from cp_plugins.errors import TooLargeError as TooLargeError
    from cp_plugins.findings import Finding as Finding
    from cp_plugins.graph import Graph as Graph
    from cp_plugins.graph import LabelledGraph as LabelledGraph
    from cp_plugins.graph.domain import Domain as Domain
    from cp_plugins.graph.operators import Operator as Operator
    from cp_plugins.graph.split import Split as Split
    from cp_plugins.graph.step import Step as Step
    from cp_plugins.heads.base import Head as Head
    from cp_plugins.heads.labels.base import LabelType as LabelType
    from cp_plugins.heads.units.base import ReadOut as ReadOut
    from cp_plugins.heads.units.base import Unit as Unit
    from cp_plugins.methods.base import Method as Method
    from cp_plugins.methods.base import Output as Output
    from cp_plugins.methods.base import Parts as Parts
    from cp_plugins.nn.layers import Linear as Linear
    from cp_plugins.registry import Registry as Registry
    from cp_plugins.registry import make_registry as make_registry
    from cp_plugins.registry.config import Config as Config
    from cp_plugins.registry.hooks import hookimpl as hookimpl
    from cp_plugins.registry.specs import AlignmentSpec as AlignmentSpec
    from cp_plugins.registry.specs import BackboneSpec as BackboneSpec
    from cp_plugins.registry.specs import CallbackSpec as CallbackSpec
    from cp_plugins.registry.specs import CandidateSpec as CandidateSpec
    from cp_plugins.registry.specs import ColumnSpec as ColumnSpec
    from cp_plugins.registry.specs import DatasetSpec as DatasetSpec
    from cp_plugins.registry.specs import EncodingSpec as EncodingSpec
    from cp_plugins.registry.specs import HeadSpec as HeadSpec
    from cp_plugins.registry.specs import MethodSpec as MethodSpec
    from cp_plugins.registry.specs import MetricSpec as MetricSpec
    from cp_plugins.registry.specs import Param as Param
    from cp_plugins.registry.specs import Range as Range
    from cp_plugins.registry.specs import RuleSpec as RuleSpec
    from cp_plugins.registry.specs import TransformSpec as TransformSpec
    from cp_plugins.selection import Evidence as Evidence
    from cp_plugins.training.trainer import Epoch as Epoch

_EXPORTS = {
    "adapter": ["GraphAdapter"],
    "alignments.base": ["Alignment", "Context"],
    "alignments.mmd": ["MMD"],
    "backbones.appnp": ["APPNP"],
    "backbones.base": ["Backbone", "FromPyG"],
    "backbones.cascade": ["Cascade"],
    "backbones.elastic": ["Elastic"],
    "backbones.gprgnn": ["GPRGNN"],
    "candidates.base": ["Candidate"],
    "encodings.base": ["Encoding"],
    "errors": [
        "AdaptationWarning",
        "ConfigError",
        "CpgdaError",
        "DivergedError",
        "InputError",
        "InputWarning",
        "TooLargeError",
    ],
    "findings": ["Finding"],
    "graph": ["Graph", "LabelledGraph"],
    "graph.domain": ["Domain"],
    "graph.operators": ["Operator"],
    "graph.split": ["Split"],
    "graph.step": ["Step"],
    "heads.base": ["Head"],
    "heads.labels.base": ["LabelType"],
    "heads.units.base": ["ReadOut", "Unit"],
    "methods.base": ["Method", "Output", "Parts"],
    "nn.layers": ["Linear"],
    "registry": ["Registry", "make_registry"],
    "registry.config": ["Config"],
    "registry.hooks": ["hookimpl"],
    "registry.specs": [
        "AlignmentSpec",
        "BackboneSpec",
        "CallbackSpec",
        "CandidateSpec",
        "ColumnSpec",
        "DatasetSpec",
        "EncodingSpec",
        "HeadSpec",
        "MethodSpec",
        "MetricSpec",
        "Param",
        "Range",
        "RuleSpec",
        "TransformSpec",
    ],
    "selection": ["Evidence"],
    "training.trainer": ["Epoch"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
