"""Turns a choice of names and parameters into a complete, checked recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cp_plugins.errors import ConfigError, unknown
from cp_plugins.registry import Registry, builtin, pooling
from cp_plugins.registry.params import GRAPH, shared_params
from cp_plugins.registry.specs import ORACLE as ORACLE
from cp_plugins.registry.specs import (
    AlignmentSpec,
    BackboneSpec,
    HeadSpec,
    MethodSpec,
    Param,
    RuleSpec,
    Spec,
    Value,
)

AUTO = "auto"
NO_VALIDATION = "needs held-out source labels, and there are none: raise validation"
_CASCADE = Param("cascade", 1, low=0)


@dataclass(frozen=True)
class Config:
    """What the user chose. ``"auto"`` leaves a choice to the method."""

    method: str = "plain"
    backbone: str | None = AUTO
    cascade: int | str | None = AUTO
    align: str | Sequence[str] | None = AUTO
    transform: str | Sequence[str] | None = None
    select: str = AUTO
    params: Mapping[str, Any] = field(default_factory=dict)
    head: str = builtin.DEFAULT_HEAD

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        for key in values:
            if key not in cls.__dataclass_fields__:
                raise ConfigError(unknown("config key", key, cls.__dataclass_fields__))
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _names(choice: str | Sequence[str] | None) -> list[str]:
    if not isinstance(choice, str | Sequence | None):
        raise ConfigError(f"expected a plugin's name or a list of names, not {choice!r}")
    parts = choice.split(",") if isinstance(choice, str) else choice or ()
    names = [str(part).strip() for part in parts]
    if len(set(names)) < len(names):
        raise ConfigError(f"a name is listed twice in {choice!r}")
    return [] if names == ["none"] else names


class Recipe:
    """A config resolved against a registry: every spec found and every parameter set.

    A parameter's key is its bare name. Those of losses, transforms, encodings, heads and rules,
    and a backbone's whose name is taken, are ``OWNER.NAME``; the bare name serves if unambiguous.
    """

    def __init__(self, config: Config, registry: Registry, one_graph: bool | None = None) -> None:
        """``one_graph`` says whether the source and the target share a graph, if that is known."""
        self.registry = registry
        self.one_graph = one_graph
        self.method: MethodSpec = registry.get("method", config.method)
        self.head = self._choose_head(config)
        if one_graph:
            self._check_one_graph()
        self.backbone = self._choose_backbone(config)
        self.cascade = self._choose_cascade(config)
        self.transforms: list[Spec] = [
            registry.get("transform", name) for name in _names(config.transform)
        ]
        if self.transforms and self.backbone is None:
            raise ConfigError(f"a transform wraps a backbone, and {config.method} has none")
        if any(spec.name == "cascade" for spec in self.transforms):
            self._choose_cascade(replace(config, cascade=1))  # which refuses it as it does CP
        self.alignments = self._choose_alignments(config)
        self.rule: RuleSpec = registry.get(
            "rule", builtin.DEFAULT_RULE if config.select == AUTO else config.select
        )
        self._check_exclusive("selection rule", self.rule)
        self.declared = {param.name: param for param in shared_params(bool(self.alignments))}
        encodings = tuple(registry.names("encoding"))
        self.declared["features"] = replace(self.declared["features"], choices=encodings)
        self.encoding = self._choose_encoding(config)
        self.pooling = self._choose_pooling(config)
        self._keys: dict[int, dict[str, str]] = {}
        self._declare_parts()
        self._check_defaults()
        self._unchosen = self._fill({})
        self.values = self._fill(config.params)
        self.open = self._left_open(config)
        """The settings that the graphs have yet to decide. ``values`` has the paper's for them."""
        if self.no_batches and self.values["sampling"] not in (AUTO, "full"):
            raise ConfigError(f"{self.method.name} cannot train in batches: {self.no_batches}")

    def _check_one_graph(self) -> None:
        if not self.head.kind.on_one_graph:
            raise ConfigError(f"the head {self.head.name} needs a source and a separate target")
        if self.method.no_split:
            raise ConfigError(f"{self.method.name} needs two graphs: {self.method.no_split}")

    @property
    def follows_graph(self) -> bool:
        """Whether its defaults depend on the graphs."""
        return self.values["defaults"] == GRAPH and self.backbone is not None

    @property
    def hops(self) -> str | None:
        """The key of the parameter that counts the backbone's hops, if it names one."""
        return self._keys[id(self.backbone)].get(self.backbone.hops) if self.backbone else None

    def _left_open(self, config: Config) -> set[str]:
        if self.backbone is None or not self.follows_graph:
            return set()
        names = {"own_channels", "xi", *self.method.shallow_defaults} - {*self.head.defaults}
        names |= {self.hops} if self.hops else set()
        keys = {key for name in names for key in self._matches(name)}
        keys -= {*map(self.key, config.params), *self.unused}
        if self.cascade and config.cascade in (AUTO, None):
            keys.add("cascade")
        return keys

    def deciding(self, chosen: Mapping[str, Value]) -> "Recipe":
        """With nothing left open: what was open is as ``chosen``, or else as in the paper."""
        decided = {key: self.values.get(key, self.cascade) for key in self.open}
        decided |= {k: v for name, v in chosen.items() for k in self._matches(name) if k in decided}
        cascade = chosen.get("cascade", self.cascade) if "cascade" in self.open else self.cascade
        decided.pop("cascade", None)
        config = replace(
            self.config, cascade=int(cascade), params={**self.config.params, **decided}
        )
        return Recipe(config, self.registry, self.one_graph)

    @property
    def no_batches(self) -> str:
        """Why training cannot be on samples of nodes; empty if it can."""
        if self.head.kind.on_nodes or self.head.kind.on_pairs:
            return self.method.no_batches
        return f"the head {self.head.name} is not on nodes or their pairs"

    @property
    def shares(self) -> str:
        """What the user said of the target's class shares, if the method takes that."""
        return self.values["shares"] if self.declared.get("shares") == builtin.SHARES else "source"

    @property
    def unused(self) -> set[str]:
        """The keys of the parameters that have no effect with this method and head."""
        names = [*self.method.unused, *self.head.unused]
        if self.backbone is None:
            names += ["defaults", "own_channels"]
        return {key for name in names for key in self._matches(name)}

    @property
    def ignored(self) -> list[str]:
        """Those of them that were given another value than their default."""
        return sorted(key for key in self.unused if self.values[key] != self._unchosen[key])

    @property
    def reads_direction(self) -> bool:
        """Whether the edges' direction can change the result. An outside plugin may read it."""
        estimates_shares = self.shares == "estimate"  # by trees, among others
        own = self.method.directed or self.head.kind.directed or estimates_shares
        return own or bool(self.plugins) or self.method.source_free

    def _choose_head(self, config: Config) -> HeadSpec:
        head, method = self.registry.get("head", config.head), self.method
        if not method.takes(head):
            raise ConfigError(
                f"{method.name} cannot take the head {head.name}: {method.refusal(head)}"
            )
        return head

    def _check_exclusive(self, kind: str, spec: AlignmentSpec | RuleSpec) -> None:
        if spec.exclusive and not self.head.exclusive:
            raise ConfigError(
                f"the {kind} {spec.name} needs classes that exclude each other, and the head "
                f"{self.head.name} has none: choose another"
            )

    def _choose_backbone(self, config: Config) -> BackboneSpec | None:
        if config.backbone in (AUTO, None) or (
            config.backbone == "none" and not self.method.backbone
        ):
            name = self.method.backbone
        elif self.method.no_backbone:
            raise ConfigError(f"{config.method} takes no backbone: {self.method.no_backbone}")
        else:
            name = config.backbone
        return None if name is None else self.registry.get("backbone", name)

    def _choose_cascade(self, config: Config) -> int:
        unfolded = self.backbone is not None and self.backbone.unfolded
        if config.cascade is None or config.cascade == AUTO:
            return self.method.cascade if unfolded else 0
        passes = int(_CASCADE.parse(config.cascade))
        if passes and not unfolded:
            way_out = "" if self.method.no_backbone else ", or choose an unfolded backbone"
            raise ConfigError(
                f"{(self.backbone or self.method).name} is not an unfolded model: it has no "
                f"lower-level problem for CP to solve again. Set cascade to 0{way_out}"
            )
        return passes

    def _choose_alignments(self, config: Config) -> list[AlignmentSpec]:
        names = self.method.align if config.align == AUTO else _names(config.align)
        if names and self.method.no_align:
            raise ConfigError(f"{config.method} takes no alignment loss: {self.method.no_align}")
        losses = [self.registry.get("alignment", name) for name in names]
        if config.align == AUTO:
            return [loss for loss in losses if self.head.exclusive or not loss.exclusive]
        for loss in losses:
            self._check_exclusive("loss", loss)
        return losses

    def _choose_encoding(self, config: Config) -> Spec:
        if not isinstance(config.params, Mapping):
            raise ConfigError(f"params must map names to values, not {config.params!r}")
        param = self.declared["features"]
        name = {**self._defaults, **config.params}.get(param.name, param.default)
        return self.registry.get("encoding", str(param.parse(name)))

    def _choose_pooling(self, config: Config) -> pooling.Pooling:
        given = {**self._defaults, **config.params} if self.method.pools else {}
        added = _names(given.get("candidates") or None)
        without = _names(given.get("without") or None)
        return pooling.choose(added, without, self.head, self.registry, self.one_graph)

    @property
    def _defaults(self) -> dict[str, Value]:
        """Where losses' defaults disagree, the longer list's win, and then the method's own."""
        used, method = {spec.name for spec in self.alignments}, self.method
        lists = [
            key
            for key in method.align_defaults
            if (set(_names(key)) <= used if _names(key) else not used)
        ]
        lists.sort(key=lambda key: (len(_names(key)), set(_names(key)) <= set(method.align)))
        return {
            **method.defaults,
            **{name: v for key in lists for name, v in method.align_defaults[key].items()},
            **(method.backbone_defaults if self.backbone else {}),
            **(method.one_graph_defaults if self.one_graph else {}),
            **self.head.defaults,
        }

    def _check_defaults(self) -> None:
        """A default may be for a part that is not in use, but some plugin must declare it."""
        method, registry = self.method, self.registry
        known = {param.name for param in (*shared_params(aligning=True), *method.params)}
        known |= {"weight", *(f"{name}.weight" for name in registry.names("alignment"))}
        for kind in ("backbone", "transform", "alignment", "encoding", "head", "rule", "candidate"):
            for name in registry.names(kind):
                for param in registry.get(kind, name).params:
                    known |= {param.name, f"{name}.{param.name}"}
        groups = [method.defaults, method.backbone_defaults, method.one_graph_defaults]
        groups += [method.shallow_defaults, *method.align_defaults.values()]
        for what, names, valid in (
            ("parameter", [key for group in groups for key in group], known | {*self.declared}),
            (
                "loss",
                [n for key in method.align_defaults for n in _names(key)],
                registry.names("alignment"),
            ),
        ):
            if wrong := [name for name in names if name not in valid]:
                raise ConfigError(
                    f"the defaults of {method.name} have an {unknown(what, wrong[0], valid)}"
                )

    def _declare_parts(self) -> None:
        self._declare(self.method, qualify=False)
        if self.backbone:
            self._declare(self.backbone, qualify=False)
        for spec in (*self.transforms, *self.alignments, self.encoding, self.head, self.rule):
            self._declare(spec, qualify=True)
        for spec in self.pooling.added:
            self._declare(spec, qualify=True)
        for loss in self.alignments:
            weight = Param("weight", float(loss.weight), "multiplies xi for this loss", low=0)
            self.declared[f"{loss.name}.weight"] = weight

    def _declare(self, spec: Spec, qualify: bool) -> None:
        keys = self._keys[id(spec)] = {}
        for param in spec.params:
            bare = not qualify and param.name not in self.declared
            keys[param.name] = param.name if bare else f"{spec.name}.{param.name}"
            self.declared[keys[param.name]] = param

    def _matches(self, name: str) -> list[str]:
        return (
            [name]
            if name in self.declared
            else [k for k in self.declared if k.endswith(f".{name}")]
        )

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def key(self, name: str) -> str:
        """The full key for a parameter as the user typed it."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise ConfigError(f"parameter {name!r} is ambiguous: use {' or '.join(matches)}")
        if not matches:
            raise ConfigError(unknown("parameter", name, self.declared))
        return matches[0]

    def _fill(self, given: Mapping[str, Any]) -> dict[str, Any]:
        chosen = {key: v for name, v in self._defaults.items() for key in self._matches(name)}
        chosen |= {self.key(name): value for name, value in given.items()}
        return {key: p.parse(chosen.get(key, p.default)) for key, p in self.declared.items()}

    def params_of(self, spec: Spec) -> dict[str, Any]:
        """The keyword arguments for one spec's factory."""
        return {name: self.values[key] for name, key in self._keys.get(id(spec), {}).items()}

    @property
    def plugins(self) -> dict[str, dict[str, str | None]]:
        """The version and source hash of each outside plugin in use."""
        parts = self.method, self.backbone, self.encoding, self.head, self.rule
        methods = self.registry.names("method")
        pooled = [
            self.registry.get("method", spec.name) if spec.name in methods else None
            for spec in self.pooling.added
        ]
        lists = *self.transforms, *self.alignments, *self.pooling.candidates, *pooled
        return self.registry.records([*parts, *lists])

    @property
    def revision(self) -> int:
        """It rises whenever the code of any part in use changes its results."""
        parts = [self.method, self.backbone, self.encoding, self.head, self.rule]
        parts += [*self.transforms, *self.alignments]
        if self.method.pools:
            parts += self.pooling.candidates
        total = sum(spec.revision for spec in parts if spec is not None)
        if self.method.source_free:
            method, _, backbone = self.values["base"].partition(":")
            total += Recipe(Config(method, backbone or AUTO), self.registry).revision
        return total

    @property
    def oracle(self) -> bool:
        """Whether target labels choose the epoch."""
        return self.rule.needs_target_labels

    def epoch_rule(self, has_target: bool, can_validate: bool) -> RuleSpec:
        """The rule that chooses the epoch, once what each rule needs has been checked."""
        rule = self.rule
        if rule.needs_target and not has_target:
            raise ConfigError(f"selection rule {rule.name} needs a target graph")
        if rule.after_study:
            rule = self.registry.get("rule", rule.after_rule or builtin.DEFAULT_RULE)
        if can_validate or not rule.needs_validation:
            return rule
        if rule.fallback is None:
            raise ConfigError(f"selection rule {rule.name} {NO_VALIDATION}")
        return self.registry.get("rule", rule.fallback)

    @property
    def warmup(self) -> int:
        """Epochs until the losses reach full weight: at most half of the run."""
        return min(self.values.get("warmup", 0), self.values["epochs"] // 2)

    @property
    def config(self) -> Config:
        """The same choices with all stated that can be, so that no later default changes them."""
        values = {
            key: self.values[key]
            for key, param in self.declared.items()
            if key not in self.open
            and not (param.added and self.values[key] == self._unchosen[key] == param.default)
        }
        return Config(
            method=self.method.name,
            backbone=self.backbone.name if self.backbone else "none",
            cascade=AUTO if "cascade" in self.open else self.cascade,
            align=",".join(spec.name for spec in self.alignments) or "none",
            transform=",".join(spec.name for spec in self.transforms) or "none",
            select=self.rule.name,
            params=values,
            head=self.head.name,
        )
