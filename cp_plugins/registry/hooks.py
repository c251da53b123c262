"""The registration hooks. Each returns a list of specs; there are no other hooks."""

from collections.abc import Iterable

import pluggy

from cp_plugins.registry import specs

PROJECT = "cp_plugins"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

KINDS: dict[str, type[specs.Spec]] = {
    "method": specs.MethodSpec,
    "candidate": specs.CandidateSpec,
    "backbone": specs.BackboneSpec,
    "transform": specs.TransformSpec,
    "alignment": specs.AlignmentSpec,
    "encoding": specs.EncodingSpec,
    "head": specs.HeadSpec,
    "rule": specs.RuleSpec,
    "column": specs.ColumnSpec,
    "dataset": specs.DatasetSpec,
    "metric": specs.MetricSpec,
    "callback": specs.CallbackSpec,
}


@hookspec
def cp_methods() -> Iterable[specs.MethodSpec] | None:
    """Offer whole models, chosen with ``--method``."""


@hookspec
def cp_candidates() -> Iterable[specs.CandidateSpec] | None:
    """Offer models for ``auto`` to pool, chosen with ``--candidate``."""


@hookspec
def cp_backbones() -> Iterable[specs.BackboneSpec] | None:
    """Offer propagation schemes, chosen with ``--backbone``."""


@hookspec
def cp_transforms() -> Iterable[specs.TransformSpec] | None:
    """Offer wrappers for backbones, chosen with ``--transform``."""


@hookspec
def cp_alignments() -> Iterable[specs.AlignmentSpec] | None:
    """Offer losses, chosen with ``--align``."""


@hookspec
def cp_encodings() -> Iterable[specs.EncodingSpec] | None:
    """Offer fitted input features, chosen with ``--set features=NAME``."""


@hookspec
def cp_heads() -> Iterable[specs.HeadSpec] | None:
    """Offer things to classify, and losses to do it with, chosen with ``--head``."""


@hookspec
def cp_rules() -> Iterable[specs.RuleSpec] | None:
    """Offer selection rules, chosen with ``--select``."""


@hookspec
def cp_columns() -> Iterable[specs.ColumnSpec] | None:
    """Offer kinds of column. Each is asked about every column, before the built-in kinds."""


@hookspec
def cp_datasets() -> Iterable[specs.DatasetSpec] | None:
    """Offer named graphs, chosen with ``--source`` and ``--target``."""


@hookspec
def cp_metrics() -> Iterable[specs.MetricSpec] | None:
    """Offer scores, chosen with a suite's ``metrics``."""


@hookspec
def cp_callbacks() -> Iterable[specs.CallbackSpec] | None:
    """Offer watchers of training, chosen with ``--callback``."""
