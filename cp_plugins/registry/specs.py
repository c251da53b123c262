"""What a plugin declares. Validation, listings and search spaces all derive from these."""

import inspect
import json
import math
import numbers
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cp_plugins.errors import BrokenPluginError, ConfigError
from cp_plugins.registry.items import ITEM_KINDS, ItemKind

Value = bool | int | float | str
ORACLE = "oracle"
ITEMS = tuple(ITEM_KINDS)
"""What a head can classify."""
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_WORDS = {bool: "true or false", int: "a whole number", float: "a finite number"}


@dataclass(frozen=True)
class Range:
    """An interval to search, both ends included."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Param:
    """A setting. Its type is that of its default.

    ``low``, ``high`` and ``choices`` say what is valid, ``search`` what TPE explores, and
    ``grid`` what the grid sampler covers.
    """

    name: str
    default: Value
    help: str = ""
    low: float | None = None
    high: float | None = None
    choices: Sequence[Value] | None = None
    search: Range | Sequence[Value] | None = None
    grid: Sequence[Value] | None = None
    added: bool = False
    """Set by a plugin for a later parameter whose default is its earlier behaviour. At that
    default it is left out of stored configs, so stored runs keep their keys."""

    def __post_init__(self) -> None:
        self.parse(self.default)

    def parse(self, raw: object) -> Value:
        """Convert a value or its text to this parameter's type, and check its range."""
        value = self._convert(raw)
        if self.choices is not None and value not in self.choices:
            listed = ", ".join(map(str, self.choices))
            raise ConfigError(f"{self.name} must be one of {listed}, not {raw!r}")
        if not isinstance(value, str):
            if self.low is not None and value < self.low:
                raise ConfigError(f"{self.name} must be at least {self.low}, not {raw}")
            if self.high is not None and value > self.high:
                raise ConfigError(f"{self.name} must be at most {self.high}, not {raw}")
        return value

    def _convert(self, raw: object) -> Value:
        kind = type(self.default)
        if kind is str and isinstance(raw, list | tuple):
            return ",".join(map(str, raw))
        if kind is str:
            pairs = raw.items() if isinstance(raw, Mapping) else None
            return str(raw) if pairs is None else json.dumps({str(k): str(v) for k, v in pairs})
        if kind is bool:
            if str(raw).lower() in _TRUTH:
                return _TRUTH[str(raw).lower()]
        elif isinstance(raw, str | numbers.Real) and not isinstance(raw, bool):
            try:
                number = float(raw)
            except ValueError:
                number = math.nan
            if math.isfinite(number) and (kind is float or number.is_integer()):
                return number if kind is float else int(number)
        raise ConfigError(f"{self.name} must be {_TYPE_WORDS[kind]}, not {raw!r}")


@dataclass(frozen=True)
class Spec:
    """A name, a factory (a callable, or ``"module:attribute"`` to import late) and parameters."""

    name: str
    factory: str | Callable[..., Any]
    summary: str = ""
    params: Sequence[Param] = ()
    revision: int = field(default=0, kw_only=True)
    """Raise it when the same settings give other results. It is part of a run's key."""

    def load(self) -> Callable[..., Any]:
        if not isinstance(self.factory, str):
            return self.factory
        try:
            return pkgutil.resolve_name(self.factory)
        except Exception as error:
            raise BrokenPluginError(
                f"plugin {self.name!r} is broken: cannot load {self.factory}: {error}"
            ) from error

    def build(self, *args: Any, offered: Mapping[str, Any] | None = None, **params: Any) -> Any:
        """Call the factory. It gets those of the ``offered`` keywords that it names."""
        factory = self.load()
        wanted = inspect.signature(factory).parameters
        extra = {key: value for key, value in (offered or {}).items() if key in wanted}
        defaults = {param.name: param.default for param in self.params}
        return factory(*args, **{**extra, **defaults, **params})


@dataclass(frozen=True)
class BackboneSpec(Spec):
    """A propagation scheme. Its factory may ask for ``width``."""

    unfolded: bool = True
    """Whether it descends a lower-level objective, which CP needs."""
    hops: str = ""
    """The parameter that counts its hops, if that may be lowered on graphs that mix fast."""


@dataclass(frozen=True)
class TransformSpec(Spec):
    """Backbone to backbone. Its factory gets the inner backbone first."""


@dataclass(frozen=True)
class AlignmentSpec(Spec):
    """A loss between the domains. Its factory may ask for ``width`` and ``classes``."""

    weight: float = 1.0
    """Default of ``NAME.weight``, which multiplies ``xi`` for this loss."""
    exclusive: bool = False
    """Whether it needs classes that exclude each other."""
    reads_edges: bool = False
    """Set if it needs the edges among its rows. Batches are then subgraphs, which have many."""


@dataclass(frozen=True)
class EncodingSpec(Spec):
    """Fitted input features, chosen by ``features``. Its factory gets the original width."""


@dataclass(frozen=True)
class HeadSpec(Spec):
    """What is classified, and how: labels, read-out, loss and metrics."""

    items: str = "nodes"
    """One of ``ITEMS``. It tells the readers where the labels are."""
    native: bool = False
    """Set if it changes nothing, so that a method keeps its own loss and training steps."""
    defaults: Mapping[str, Value] = field(default_factory=dict)
    """For parameters that others declare. They replace the method's, which are for nodes."""
    unused: Sequence[str] = ("balance",)
    """A method's parameters that have no effect under it, since it brings its own loss."""
    numeric: bool = False
    """Set if each row has a number."""

    def __post_init__(self) -> None:
        if self.items not in ITEM_KINDS:
            raise ValueError(f"items must be one of {', '.join(ITEMS)}, not {self.items!r}")

    @property
    def kind(self) -> ItemKind:
        kind = ITEM_KINDS[self.items]
        return kind.with_numbers if self.numeric else kind

    @property
    def exclusive(self) -> bool:
        return self.kind.exclusive


@dataclass(frozen=True)
class MethodSpec(Spec):
    """A whole model. Its factory gets ``Parts`` first."""

    backbone: str | None = None
    """The default backbone; None if the method has a propagation of its own."""
    align: Sequence[str] = ()
    """The default losses."""
    no_backbone: str = ""
    """Why no backbone fits this method; empty if any does."""
    no_align: str = ""
    """Why no alignment loss fits this method; empty if any does."""
    defaults: Mapping[str, Value] = field(default_factory=dict)
    """Defaults for parameters that others declare, such as ``lr``."""
    align_defaults: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    """More defaults, for whenever these losses (``"mmd"``, ``"mmd,cmd"``) are in use."""
    backbone_defaults: Mapping[str, Value] = field(default_factory=dict)
    """More defaults, for when a backbone replaces the method's own propagation."""
    shallow_defaults: Mapping[str, Value] = field(default_factory=dict)
    """More defaults, for when ``defaults`` is ``graph`` and the graphs bear little smoothing."""
    arrays: int = 6
    """How many nodes × hidden arrays training holds per graph, for the memory estimate."""
    cascade: int = 1
    """The default number of extra passes, with an unfolded backbone."""
    no_known: str = ""
    """Why it cannot train on known target labels; empty if it can."""
    no_sources: str = ""
    """Why it cannot train on several sources; empty if it can."""
    no_batches: str = ""
    """Why it cannot train on samples of a graph; empty if it can."""
    no_head: str = ""
    """Why it takes only the node head or, if ``items`` lists some, only heads for those."""
    items: Sequence[str] = ()
    own_head: bool = False
    """Set if the factory applies ``Parts.head`` itself. Otherwise a head wraps what it builds."""
    unused: Sequence[str] = ()
    """The shared parameters that have no effect on it, and so are not searched."""
    source_free: bool = False
    """Set if it adapts the trained models in ``Parts.parents``, and never sees a source."""
    directed: bool = False
    """Set if it reads ``graph.flow``, so that the edges' direction is part of a run's key."""
    pools: bool = False
    """Set if it pools ``Recipe.candidates``, which its ``candidates`` and ``without`` choose."""
    no_split: str = ""
    """Why the source and the target cannot be rows of one graph; empty if they can."""
    one_graph_defaults: Mapping[str, Value] = field(default_factory=dict)
    """More defaults, for when they are."""
    no_numbers: str = ""
    """Why it needs classes; empty if it can predict numbers."""
    only_numbers: bool = False

    def refusal(self, head: HeadSpec) -> str:
        """Why it cannot take this head; empty if it can."""
        if head.numeric and self.no_numbers:
            return self.no_numbers
        if self.only_numbers and not head.numeric:
            return "it predicts numbers"
        suits = head.items in self.items if self.items else head.native
        return "" if suits else self.no_head

    def takes(self, head: HeadSpec) -> bool:
        return not self.refusal(head)


@dataclass(frozen=True)
class CandidateSpec(Spec):
    """A model for ``auto`` to pool. Its factory may ask for ``seed`` and ``on_nodes``."""

    title: str = ""
    """What tables call it, if not its name."""
    items: Sequence[str] = ITEMS
    """The kinds of item that it can score."""
    most_labels: int | None = None
    """Unless it is asked for by name, it is left out where a node can have more labels."""
    needs_labels: bool = False
    """Set if it goes by the labels around a row, which only a target within the source has."""
    numeric: bool | None = False
    """True if it predicts numbers, and not classes; None if it does either."""

    def takes(self, head: HeadSpec) -> bool:
        return head.items in self.items and self.numeric in (head.numeric, None)


@dataclass(frozen=True)
class ColumnSpec(Spec):
    """A kind of column in a table. Its factory gives a ``cp_benchmark.Column``."""

    def __post_init__(self) -> None:
        if self.params:
            raise ValueError("a kind of column has no parameters: it fits what it needs")


@dataclass(frozen=True)
class RuleSpec(Spec):
    """A selection rule. Its factory maps ``Evidence`` to a score; higher is better."""

    needs_target: bool = True
    after_study: bool = False
    """If set, the factory maps all trials' target probabilities to a score for each."""
    needs_validation: bool = False
    """Whether it reads the held-out source labels."""
    needs_target_labels: bool = False
    """If set, the factory gets ``target_labels``, and every output is marked as an oracle's."""
    fallback: str | None = None
    """The rule that chooses the epoch if no label is held out. Without one, that is an error."""
    compares_trials: bool = True
    """Whether its scores mean the same from one fit to the next."""
    exclusive: bool = False
    """Whether it needs classes that exclude each other."""
    after_rule: str | None = None
    """With ``after_study``, the rule that chooses the epochs and orders the trials, best first."""

    def __post_init__(self) -> None:
        if self.needs_target_labels and self.name != ORACLE:
            raise ValueError(f"only the rule {ORACLE} may read target labels")


@dataclass(frozen=True)
class DatasetSpec(Spec):
    """A named graph. Its factory returns a PyG ``Data`` or a ``cp_benchmark`` dataset.

    Its parameters are set in its name, as ``NAME[KEY=VALUE,...]``.
    """


@dataclass(frozen=True)
class MetricSpec(Spec):
    """A final score. Its factory maps the scored rows' labels and probabilities to a percentage.

    Higher is better. It may ask for ``label_sets``: all the labels of each row, as 0 and 1.
    """

    title: str = ""
    """What heads its tables, if not its name."""


@dataclass(frozen=True)
class CallbackSpec(Spec):
    """Watches a fit, where it is asked for by name. Its factory returns a function of ``Epoch``."""
